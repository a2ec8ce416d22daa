package store

// This file copies a whole store, out and in.

import (
	"context"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// fillBytes is how much Fill stages for one sync.
const fillBytes = 4 << 20

// Rows passes keys and their values to visit, in order, until that fails. Both are valid only during the visit.
type Rows func(visit func(key, value []byte) error) error

// Snapshot is a store as one batch left it. Until it is closed, the files that it reads stay on disk.
type Snapshot struct {
	store *Store
	it    *pebble.Iterator
}

// Snapshot does not wait. Close it before the store.
func (s *Store) Snapshot() (*Snapshot, error) {
	it, err := s.db.NewIter(nil)
	if err != nil {
		return nil, s.readError(err)
	}
	return &Snapshot{s, it}, nil
}

// Rows waits until everything in the snapshot is synced, and then visits it.
func (s *Snapshot) Rows(visit func(key, value []byte) error) error {
	if err := s.store.Sync(context.Background()); err != nil {
		return err
	}
	for more := s.it.First(); more; more = s.it.Next() {
		value, err := s.it.ValueAndErr()
		if err != nil {
			return s.store.readError(err)
		}
		if err := visit(s.it.Key(), value); err != nil {
			return err
		}
	}
	if err := s.it.Error(); err != nil {
		return s.store.readError(err)
	}
	return nil
}

// Close releases the files.
func (s *Snapshot) Close() error { return s.it.Close() }

// Fill makes a store in dir from the rows of a Snapshot, and then stages last, unless that is nil.
func Fill(dir string, opt Options, rows Rows, last func(*Batch)) error {
	s, err := Open(dir, opt)
	if err != nil {
		return err
	}
	unsynced := 0
	err = rows(func(key, value []byte) error {
		s.Update(func(batch *Batch) { batch.Set(key, value) })
		unsynced += len(key) + len(value)
		if unsynced < fillBytes {
			return nil
		}
		unsynced = 0
		return s.Sync(context.Background())
	})
	if err == nil && last != nil {
		s.Update(last)
	}
	return errors.Join(err, s.Close())
}

// Lock keeps other processes from opening a store in dir, which it makes if there is none.
func Lock(dir string) (io.Closer, error) { return lockDir(vfs.Default, dir) }

// Inspect reads the store in dir, which no process has open, and changes nothing in it.
func Inspect(dir string, read func(pebble.Reader) error) error {
	db, err := openReadOnly(dir, nil, Options{}.withDefaults())
	if err != nil {
		return cannotOpen(dir, err)
	}
	return errors.Join(read(db), db.Close())
}
