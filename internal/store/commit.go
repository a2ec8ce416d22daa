package store

import (
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// commitLoop is the only writer. It returns after the last commit, or the first that fails.
func (s *Store) commitLoop() {
	defer close(s.stopped)
	ticker := time.NewTicker(diskCheckInterval)
	defer ticker.Stop()
	var callbacks []func()
	for last := false; !last; {
		select {
		case <-ticker.C:
			s.checkDisk()
			s.tally.note()
			continue
		case <-s.wake:
		}
		var batch *pebble.Batch
		batch, callbacks, last = s.takeBatch(reset(callbacks))
		if err := s.write(batch); err != nil {
			s.fail(err)
			return
		}
		s.synced.Add(1)
		for _, f := range callbacks {
			f()
		}
	}
}

// takeBatch completes the open batch and replaces it with an empty one.
func (s *Store) takeBatch(spare []func()) (batch *pebble.Batch, callbacks []func(), last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := &s.tx
	for i := 0; i < len(tx.beforeCommit); i++ { // one may add another
		tx.beforeCommit[i](tx)
	}
	tx.beforeCommit = reset(tx.beforeCommit)
	batch, tx.batch = tx.batch, s.db.NewBatch()
	callbacks, tx.afterSync = tx.afterSync, spare
	tx.commit++
	tx.deferredBytes, tx.announced = 0, false
	s.crowded.Store(false)
	s.room.Broadcast()
	return batch, callbacks, s.closing
}

func (s *Store) write(batch *pebble.Batch) (err error) {
	defer recoverFatal(&err)
	if !batch.Empty() {
		s.tally.add(batch)
		if err := batch.Commit(pebble.Sync); err != nil {
			return err
		}
		s.tally.count++
		s.noteWritten(batch.Len())
	}
	return batch.Close()
}

func (s *Store) fail(cause error) {
	s.err = fmt.Errorf("cannot write to %s: %w; nothing acknowledged is lost: free or repair the disk, then start again",
		s.dir, cause)
	close(s.failed)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	s.room.Broadcast()
}
