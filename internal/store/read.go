package store

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Get returns a copy of the value at key.
//
// Reads see a batch once it is written, which is after Update returns and may be before it is synced. Never read
// inside Update, and let nothing that was read leave the process ahead of its AfterSync.
func (s *Store) Get(key []byte) (value []byte, found bool, err error) {
	v, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, s.readError(err)
	}
	return bytes.Clone(v), true, closer.Close()
}

// Scan visits the keys in [start, end) in order, until visit returns false or an error. It sees what Get sees.
// The key and the value are valid only during the visit.
func (s *Store) Scan(start, end []byte, visit func(key, value []byte) (more bool, err error)) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return s.readError(err)
	}
	for more := it.First(); more && err == nil; more = more && it.Next() {
		value, readErr := it.ValueAndErr()
		if readErr != nil {
			break // Close reports it.
		}
		more, err = visit(it.Key(), value)
	}
	if closeErr := it.Close(); closeErr != nil {
		return s.readError(closeErr)
	}
	return err
}

// ScanPrefix is Scan over the keys that start with prefix.
func (s *Store) ScanPrefix(prefix []byte, visit func(key, value []byte) (more bool, err error)) error {
	return s.Scan(prefix, PrefixEnd(prefix), visit)
}

// DB is the database itself, for iterators, snapshots and checkpoints. Write only through Update.
func (s *Store) DB() *pebble.DB { return s.db }

func (s *Store) readError(err error) error {
	if pebble.IsCorruptionError(err) {
		return Damaged(s.dir, err)
	}
	return fmt.Errorf("cannot read %s: %w", s.dir, err)
}
