package store

// This file connects a store to the other replicas of its node. See package replica.
//
// A batch is replicated before it is written here. So the database never holds anything that a failover could undo,
// and even a reader that does not wait for the sync sees only what a majority has. The replicated log is what makes the
// batch durable, so the database itself is synced only a few times a second.

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
)

// ErrNotActive is the failure of a store whose replica has stopped serving. Nothing is wrong with the database.
var ErrNotActive = errors.New("this replica is not the active one")

// Replicator copies one database's batches to the other replicas. One goroutine at a time calls it.
type Replicator interface {
	// Replicate returns nil once a majority of the replicas have the batch on disk. For an empty batch it only makes
	// sure that no other replica can be active. After ErrNotActive the batch may or may not take effect.
	Replicate(batch []byte) error
	// Synced says that all the batches replicated so far are on disk in the database itself.
	Synced()
}

// Replicated reports whether the store has a Replicator. Every acknowledgement must then wait for a Barrier, even if
// nothing was staged for it, because only a commit shows that this replica is still the active one.
func (s *Store) Replicated() bool { return s.replicator.Load() != nil }

// Apply stages the writes of a batch that a Replicator was given.
func (b *Batch) Apply(replicated []byte) error {
	var other pebble.Batch
	if err := other.SetRepr(replicated); err != nil {
		return err
	}
	return b.writes.Apply(&other, nil)
}

// MarksForPurge reports whether MarkForPurge was called on a batch that a Replicator was given.
func MarksForPurge(replicated []byte) bool {
	prefix := purgeMarkPrefix()
	if !bytes.Contains(replicated, prefix[1:]) { // The first byte is too common to search for.
		return false
	}
	for entries := batchrepr.Read(replicated); ; {
		kind, key, _, more, err := entries.Next()
		if !more || err != nil {
			return false
		}
		if kind == pebble.InternalKeyKindSet && bytes.HasPrefix(key, prefix) {
			return true
		}
	}
}

func (s *Store) writeReplicated(r Replicator, batch *pebble.Batch) error {
	if batch.Empty() {
		return cmp.Or(r.Replicate(nil), s.Err(), batch.Close())
	}
	if err := r.Replicate(batch.Repr()); err != nil {
		return err
	}
	s.progress.numberBatch(batch)
	if err := batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	s.unsynced = true
	s.progress.batches++
	s.countWritten(batch.Len())
	return cmp.Or(s.Err(), batch.Close())
}

// recordProgress first syncs what was written without a sync, because the progress file must never lead.
func (s *Store) recordProgress() {
	if s.unsynced {
		if err := s.db.LogData(nil, pebble.Sync); err != nil {
			s.failure.set(err)
			return
		}
		s.reportSynced()
	}
	s.progress.record()
}

func (s *Store) reportSynced() {
	if s.unsynced && s.Err() == nil {
		(*s.replicator.Load()).Synced()
	}
	s.unsynced = false
}

// closeDatabase follows the committer's return.
func (s *Store) closeDatabase() error {
	if err := s.closePebble(); err != nil {
		return err
	}
	s.reportSynced()
	s.progress.close()
	return nil
}

// StartFlush begins to move what is in memory to a table, so that the next Open has no write-ahead log to replay for it.
func (s *Store) StartFlush() error {
	return s.runUntilFailure(func() error {
		_, err := s.db.AsyncFlush()
		return err
	})
}
