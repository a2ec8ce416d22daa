// Package store keeps a Pebble database behind one lock and one group commit.
//
// Callers stage changes in Update. A single goroutine writes all that was staged as one atomic, synced batch, and
// then runs the AfterSync callbacks of that batch. Staging goes on meanwhile, so a slow disk makes batches larger,
// not callers slower.
//
// The lock that Update holds also guards the memory that mirrors the store. A function that takes a *Tx may
// therefore rely on running alone.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// ErrClosed is returned by a wait for a commit that will never happen.
var ErrClosed = errors.New("the store is closed")

// maxStagedBytes is how much may wait for the disk before Throttle holds its callers back.
const maxStagedBytes = 32 << 20

// Store is one open database. Its methods are safe for concurrent use.
type Store struct {
	db   *pebble.DB
	lock *pebble.Lock
	dir  string
	log  *slog.Logger
	disk diskWatch

	progress progressWriter

	writeBuffer int64

	mu      sync.Mutex // guards tx and closing, and whatever callers touch inside Update
	tx      Tx
	closing bool
	room    sync.Cond // signalled when the committer takes the open batch, or stops

	crowded atomic.Bool
	synced  atomic.Uint64
	wake    chan struct{}
	stopped chan struct{} // closed when the committer has returned
	failure *failure
}

// Update runs stage under the store's lock. All that it stages reaches the disk together or not at all.
// stage must not wait or do I/O, and cannot be undone: validate first. Update does not wait for the disk.
func (s *Store) Update(stage func(*Tx)) {
	var buf [4]func()
	for _, f := range s.stage(stage, buf[:0]) {
		f()
	}
}

func (s *Store) stage(stage func(*Tx), unlocked []func()) []func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := &s.tx
	stage(tx)
	if !tx.announced && tx.hasWork() {
		tx.announced = true
		s.wakeCommitter()
	}
	if tx.Staged() > maxStagedBytes {
		s.crowded.Store(true)
	}
	unlocked = append(unlocked, tx.afterUpdate...)
	tx.afterUpdate = reset(tx.afterUpdate)
	return unlocked
}

// UpdateSync is Update, and then waits until all that was staged so far is on disk.
func (s *Store) UpdateSync(ctx context.Context, stage func(*Tx)) error {
	done := make(chan struct{})
	s.Update(func(tx *Tx) {
		stage(tx)
		tx.AfterSync(func() { close(done) })
	})
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.stopped:
	case <-s.Failed():
	}
	select {
	case <-done:
		return nil
	default:
		return errors.Join(ErrClosed, s.Err())
	}
}

// Throttle waits while the disk is far behind. Whoever stages work from the network calls it between Updates,
// which bounds the memory of the open batch.
func (s *Store) Throttle() {
	if !s.crowded.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.crowded.Load() && !s.closing {
		s.room.Wait()
	}
}

// Synced is the durable watermark: every commit up to this number is on disk. See Tx.Commit.
func (s *Store) Synced() uint64 { return s.synced.Load() }

// Failed is closed when a write has failed. Nothing is acknowledged after that, and the node must stop.
func (s *Store) Failed() <-chan struct{} { return s.failure.done() }

// Err is the cause of the failure, or nil while there is none.
func (s *Store) Err() error { return s.failure.err() }

// Close commits what is staged and closes the database. All readers must have finished.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.wakeCommitter()
	select {
	case <-s.stopped:
	case <-s.Failed(): // The committer may be blocked in Pebble.
		return errors.Join(s.Err(), s.lock.Close())
	}
	err := s.closeDB()
	s.progress.close()
	return errors.Join(err, s.lock.Close())
}

func (s *Store) wakeCommitter() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// reset empties a slice for reuse, without keeping its elements alive.
func reset[T any](s []T) []T {
	clear(s)
	return s[:0]
}
