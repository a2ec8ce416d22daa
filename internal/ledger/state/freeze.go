package state

// This file serves backups and restores.

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/store"
)

// Freeze commits no block while f runs, which must be brief.
func (s *Store) Freeze(f func(*store.Store, *Head) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.err != nil {
		return s.err
	}
	return f(s.db, s.Head())
}

// Fill makes a state in dir from the rows of another.
func Fill(dir string, rows store.Rows) error {
	return store.Fill(dir, withTableSplits(store.Options{}), rows, nil)
}

// Inspect reads the last state of a stopped node, and changes nothing.
func Inspect(dir string, genesis op.Genesis) (last *machine.State, err error) {
	err = store.Inspect(dir, func(db pebble.Reader) error {
		r := &reader{source: db}
		last, err = machine.Load(r, genesis)
		return errors.Join(err, r.err)
	})
	return last, err
}

// Database is the store itself, for copying it to another replica of the node.
func (s *Store) Database() *store.Store { return s.db }
