package state

// Putting an imported state in the place of the present one. Pebble ingests table files atomically, so a crash leaves
// one state or the other, and reads that have begun keep theirs.

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/store"
)

// tableFileBytes is about the size of each file that is ingested.
const tableFileBytes = 64 << 20

func (s *Store) fs() vfs.FS {
	if s.opt.FS == nil {
		return vfs.Default
	}
	return s.opt.FS
}

func (s *Store) stagingDir() string { return s.dir + ".import" }

func (s *Store) removeStaging() error { return s.fs().RemoveAll(s.stagingDir()) }

func (s *Store) openStaging() (*store.Store, error) {
	if s.db.Replicated() {
		// Ingested files bypass the replicated log, so the other replicas would keep the old state.
		return nil, errors.New("a replicated node cannot start from a snapshot: remove its other replicas, and add them again once it has caught up")
	}
	if err := s.removeStaging(); err != nil {
		return nil, err
	}
	return store.Open(s.stagingDir(), s.opt)
}

// replaceWith takes all tables from staging, but for this node's results. The store's own keys, which begin with a
// zero byte, stay too.
func (s *Store) replaceWith(staging *store.Store) error {
	r := &reader{source: staging.DB()}
	state, err := machine.Load(r, s.machine.Genesis())
	if err != nil {
		return err
	}
	tally, _ := machine.Tally(r, state)
	if r.err != nil {
		return r.err
	}
	var paths []string
	for _, span := range [][2]row.Key{{{1}, row.Results.Key()}, {store.PrefixEnd(row.Results.Key()), {0xff}}} {
		for start := span[0]; start != nil; {
			path := s.fs().PathJoin(s.stagingDir(), fmt.Sprintf("rows-%d", len(paths)))
			if start, err = s.writeTableFile(path, staging.DB(), start, span[1]); err != nil {
				return err
			}
			paths = append(paths, path)
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = s.db.DB().Ingest(context.Background(), paths)
	}
	if s.err == nil {
		s.pruned.Store(state.Commitment.Seq)
		s.publish(state, tally, dirtyPages{})
	}
	return s.err
}

// writeTableFile writes rows from start on, with a deletion of all older rows in their range. It returns where the next
// file must start, or nil if this one reaches end.
func (s *Store) writeTableFile(path string, from *pebble.DB, start, end []byte) (next []byte, err error) {
	it, err := from.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	file, err := s.fs().Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(file), sstable.WriterOptions{
		TableFormat: s.db.DB().TableFormat(), FilterPolicy: bloom.FilterPolicy(10),
	})
	defer func() { err = errors.Join(err, w.Close()) }()
	size := 0
	for more := it.First(); more; more = it.Next() {
		if size >= tableFileBytes {
			next = row.Key{}.Bytes(it.Key())
			end = next
			break
		}
		value, err := it.ValueAndErr()
		if err == nil {
			err = w.Set(it.Key(), value)
		}
		if err != nil {
			return nil, err
		}
		size += len(it.Key()) + len(value)
	}
	return next, w.DeleteRange(start, end)
}
