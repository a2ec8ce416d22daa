package state

// Deleting old events. The app hash does not depend on which a node has, so each node prunes as it likes.

import (
	"bytes"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
)

// One call of Prune holds up blocks, so it stops at either of these.
const (
	maxPrunedEvents = 1024
	maxPrunedBytes  = 8 << 20
)

// PrunedTo is the seq up to which the store has no events. It never waits.
func (s *Store) PrunedTo() uint64 { return s.pruned.Load() }

// Prune deletes some of the oldest events that are before a time and not after a seq, and returns how many. Call it
// until that is 0. It deletes nothing under rules 1, whose migration needs the events.
func (s *Store) Prune(before op.Time, lastSeq uint64) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.Head().HashesAllState() {
		return 0, nil
	}
	b := newBatch(s.db, 0)
	from, _ := row.LastPruned(b)
	var last row.Record
	pruned, size := 0, 0
	b.Scan(row.Events.Key(), row.Key{}.Number(from+1), func(seq, value []byte) bool {
		record, err := row.DecodeRecord(row.Number(seq), bytes.Clone(value))
		if err != nil {
			b.Fail(row.Events.Key().Bytes(seq), err)
		}
		if err != nil || record.Time >= before || record.Seq > lastSeq {
			return false
		}
		b.prune(record)
		last, pruned, size = record, pruned+1, size+len(value)
		return pruned < maxPrunedEvents && size < maxPrunedBytes
	})
	if pruned > 0 {
		tree.PruneLog(b, from, last.Seq)
		row.SetPruned(b, last.Seq, last.Time)
	}
	if pruned == 0 || b.err != nil {
		return 0, b.err
	}
	if err := s.commit(b); err != nil {
		return 0, err
	}
	s.pruned.Store(last.Seq)
	return pruned, nil
}

// prune deletes an event and its indexes, in a way that Get does not see. An asset that it left keeps its state.
func (b *Batch) prune(r row.Record) {
	key := row.Events.Key().Number(r.Seq)
	hash, err := row.HashOfEvent(r.Event)
	if err != nil {
		b.Fail(key, err)
	}
	byVersion, byHash, byType := historyKeys(r.Seq, hash, r.Asset, r.Type, r.Version)
	for _, key := range []row.Key{key, byVersion, byHash, byType, opKey(r.Op(), r.Seq)} {
		if key != nil {
			b.write(key, nil)
		}
	}
	asset := row.Assets.Key().Text(r.Asset)
	if pointer := b.Get(asset); row.Number(pointer) == r.Seq {
		b.write(asset, row.Current{Record: r, Creator: row.CreatorOf(pointer)}.Detached())
	}
}
