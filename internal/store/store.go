// Package store keeps a Pebble database behind one lock and one group commit.
//
// Callers stage changes in Update. A single goroutine writes all that was staged as one atomic, synced batch, and
// then runs the AfterSync callbacks of that batch. Staging goes on meanwhile, so a slow disk makes batches larger,
// not callers slower.
//
// The same lock guards the memory that mirrors the store, so that a change to both is one step. Locked takes it alone.
// A function that needs the lock says so; it takes a *Batch only if it writes.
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

	progress   progressWriter
	replicator atomic.Pointer[Replicator] // nil on a node without replicas
	unsynced   bool                       // the committer has written a replicated batch since it last synced

	writeBuffer int64

	mu      sync.RWMutex // guards the fields of this paragraph, and whatever callers touch inside Update and Locked
	batch   Batch
	onSync  []func()
	closing bool
	room    sync.Cond // signalled when the committer takes the open batch, or stops

	afterUnlock    []func() // guarded by batch.mu
	hasAfterUnlock atomic.Bool

	behind   atomic.Bool
	synced   atomic.Uint64
	nextSync atomic.Pointer[chan struct{}] // closed and replaced when synced rises
	wake     chan struct{}
	stopped  chan struct{} // closed when the committer has returned
	failure  *failure
}

// OnSync runs f after every commit from now on, as Batch.AfterSync does after one.
func (s *Store) OnSync(f func()) { s.Locked(func() { s.onSync = append(s.onSync, f) }) }

// UpdateSync is Update, and then waits until all that was staged so far is on disk.
func (s *Store) UpdateSync(ctx context.Context, stage func(*Batch)) error {
	done := make(chan struct{})
	s.Update(func(batch *Batch) {
		stage(batch)
		batch.AfterSync(func() { close(done) })
	})
	return s.await(ctx, done)
}

// Sync waits until all that was staged so far is on disk.
func (s *Store) Sync(ctx context.Context) error { return s.UpdateSync(ctx, func(*Batch) {}) }

// WaitSynced waits until a commit from Batch.Barrier is on disk. For 0 it returns at once.
func (s *Store) WaitSynced(ctx context.Context, commit uint64) error {
	for s.Synced() < commit {
		next := *s.nextSync.Load()
		if s.Synced() >= commit { // It came before the channel was read.
			break
		}
		if err := s.await(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// await waits until the committer closes done.
func (s *Store) await(ctx context.Context, done <-chan struct{}) error {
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

// Behind reports whether Throttle would wait.
func (s *Store) Behind() bool { return s.behind.Load() }

// Throttle waits while the disk is far behind. Whoever stages work from the network calls it between Updates,
// which bounds the memory of the open batch.
func (s *Store) Throttle() {
	if !s.behind.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.behind.Load() && !s.closing {
		s.room.Wait()
	}
}

// Synced is the durable watermark: every commit up to this number is on disk. See Batch.Number.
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
	case <-s.Failed():
		if s.failure.fatal() { // The committer may be blocked in Pebble.
			return errors.Join(s.Err(), s.lock.Close())
		}
		<-s.stopped
	}
	return errors.Join(s.closeDatabase(), s.lock.Close())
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
