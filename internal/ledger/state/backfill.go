package state

// The first release did not index assets by their holder's member, by their level or by whether they are closed, nor
// events by their op. This file adds the events that it committed to those indexes.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// backfillEvents is how many events one batch indexes. A crash loses at most that batch.
const backfillEvents = 1 << 16

func (b *Batch) setIndexed(seq uint64) { b.Set(row.Indexed.Key(), row.Key{}.Number(seq)) }

func (s *Store) backfillIndexes() error {
	for {
		b := newBatch(s.db, 0)
		indexed, count := row.Number(b.Get(row.Indexed.Key())), 0
		b.Scan(row.Events.Key(), row.Key{}.Number(indexed+1), func(seq, value []byte) bool {
			record, err := row.DecodeRecord(row.Number(seq), value)
			if err != nil {
				b.Fail(row.Events.Key().Bytes(seq), err)
				return false
			}
			b.backfill(&record)
			indexed, count = record.Seq, count+1
			return count < backfillEvents
		})
		if count == 0 || b.err != nil {
			return b.err
		}
		b.setIndexed(indexed)
		if err := s.commit(b); err != nil {
			return err
		}
	}
}

func (b *Batch) backfill(r *row.Record) {
	name := r.Op()
	b.write(opKey(name, r.Seq), []byte{})
	if r.Location != nil && row.Number(b.Get(row.Assets.Key().Text(r.Asset))) == r.Seq {
		b.moveTerms(r.Asset, nil, []Term{LevelTerm(r.Location.Level)})
	}
	if name != op.Create && name != op.Close && !row.HandsOver(name) {
		return
	}
	var before []Term
	if name != op.Create {
		previous := row.PreviousSummary(b, r)
		before = custodyTerms(previous.Holder, previous.Closed)
	}
	now := row.ReadSummary(b, r)
	b.moveTerms(r.Asset, before, custodyTerms(now.Holder, now.Closed))
}
