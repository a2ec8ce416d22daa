package query

import (
	"bytes"
	"sort"
	"strconv"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// Span bounds time, inclusively. Zero is no bound.
type Span struct{ Since, Until op.Time }

// EventFilter picks events. What is empty picks all.
type EventFilter struct {
	Asset, Type string
	Span
}

// Events lists events in order. The cursors are decimal seqs.
func Events(v state.View, f EventFilter, page Page) (List, error) {
	after, err := strconv.ParseUint(page.After, 10, 64)
	if page.After != "" && err != nil {
		return List{}, op.Refuse(op.Invalid, "after must be a whole number, not %s", canon.Quote(page.After))
	}
	after = min(after, v.Commitment.Seq)
	if f.Since != 0 {
		after = max(after, count(v.Commitment.Seq, func(seq uint64) bool { return row.GetRecord(v, seq).Time < f.Since }))
	}
	p := newPager(page)
	offer := func(r Record) bool {
		return (f.Until == 0 || r.Time <= f.Until) && p.offer(r, strconv.FormatUint(r.Seq, 10), f.Type == "" || r.Type == f.Type)
	}
	switch {
	case f.Asset != "":
		last, err := Asset(v, f.Asset)
		if err != nil {
			return List{}, nil //nolint:nilerr // An asset that is yet to be created has no events so far.
		}
		seen := count(last.Version, func(version uint64) bool { return seqOf(v, f.Asset, version) <= after })
		v.Scan(row.Versions.Key().Name(f.Asset), row.Key{}.Number(seen+1), func(_, seq []byte) bool {
			return offer(row.GetRecord(v, row.Number(seq)))
		})
	case f.Type != "":
		v.Scan(row.TypeEvents.Key().Name(f.Type), row.Key{}.Number(after+1), func(seq, _ []byte) bool {
			return offer(row.GetRecord(v, row.Number(seq)))
		})
	default:
		v.Scan(row.Events.Key(), row.Key{}.Number(after+1), func(seq, value []byte) bool {
			r, err := row.DecodeRecord(row.Number(seq), bytes.Clone(value))
			if err != nil {
				v.Fail(row.Events.Key().Bytes(seq), err)
			}
			return offer(r)
		})
	}
	return p.List, nil
}

// count is how many of the numbers from 1 to n pass a test that holds up to some number and not after it.
func count(n uint64, passes func(uint64) bool) uint64 {
	return uint64(sort.Search(int(n), func(i int) bool { return !passes(uint64(i) + 1) }))
}

// OpenAsks lists, in order, the events that still ask an addressee to act, or anyone if it is empty.
func OpenAsks(v state.View, to op.Addressee, after uint64, limit int) []Record {
	p := newPager(Page{Limit: limit})
	v.Scan(row.Asks.Key().Name(string(to)), row.Key{}.Number(min(after, v.Commitment.Seq)+1), func(seq, _ []byte) bool {
		return p.offer(row.GetRecord(v, row.Number(seq)), "", true)
	})
	return p.Items
}
