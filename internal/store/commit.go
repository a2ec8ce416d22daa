package store

// This file is the goroutine that writes and syncs the batches.

import (
	"cmp"
	"runtime"

	"github.com/cockroachdb/pebble/v2"

	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// commitLoop is the only writer. It returns after the last commit, or the first that fails.
func (s *Store) commitLoop() {
	defer close(s.stopped)
	tick := clock.NextTick(diskCheckInterval)
	var callbacks []func()
	for last := false; !last; {
		select {
		case <-tick:
			tick = clock.NextTick(diskCheckInterval)
			s.checkDisk()
			s.recordProgress()
			continue
		case <-s.Failed():
			return
		case <-s.wake:
		}
		runtime.Gosched() // Writers that are ready to run join this commit. On one core each would otherwise get its own.
		var batch *pebble.Batch
		batch, callbacks, last = s.takeBatch(reset(callbacks))
		if err := s.write(batch); err != nil {
			s.failure.set(err)
			return
		}
		s.synced.Add(1)
		close(*s.nextSync.Swap(new(make(chan struct{}))))
		for _, f := range callbacks {
			f()
		}
	}
}

// takeBatch completes the open batch and replaces it with an empty one. It returns what is to run after the sync.
func (s *Store) takeBatch(spare []func()) (writes *pebble.Batch, callbacks []func(), last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes, callbacks = s.batch.complete(spare)
	callbacks = append(callbacks, s.onSync...)
	s.behind.Store(false)
	s.room.Broadcast()
	return writes, callbacks, s.closing
}

func (s *Store) write(batch *pebble.Batch) error {
	if r := s.replicator.Load(); r != nil {
		return s.writeReplicated(*r, batch)
	}
	if !batch.Empty() {
		s.progress.numberBatch(batch)
		if err := batch.Commit(pebble.Sync); err != nil {
			return err
		}
		s.progress.batches++
		s.countWritten(batch.Len())
	}
	return cmp.Or(s.Err(), batch.Close())
}

// stopAccepting releases those who wait in Throttle, once the store has failed.
func (s *Store) stopAccepting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	s.room.Broadcast()
}
