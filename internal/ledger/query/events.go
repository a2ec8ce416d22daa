package query

// This file lists events, and the open requests to act.

import (
	"bytes"
	"encoding/json"
	"errors"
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
	Asset, Type  string
	Op           op.Name
	AfterVersion uint64 // counts only with an Asset
	Span
}

// Events lists events in order. The cursors are decimal seqs. Without a cursor or a Since the list starts at the oldest
// event that this node has. With one, it is refused as op.Pruned rather than leave any out.
func Events(v state.View, f EventFilter, page Page) (List, error) {
	after, err := strconv.ParseUint(page.After, 10, 64)
	if page.After != "" && err != nil {
		return List{}, op.Refuse(op.Invalid, "after must be a whole number, not %s", canon.Quote(page.After))
	}
	pruned, prunedTime := row.LastPruned(v)
	if after < pruned && f.Since <= prunedTime && missesEvents(v, f, after, page.After != "" || f.Since != 0) {
		return List{}, op.Refuse(op.Pruned, "this node no longer has the events up to seq %d: go on after that, or %s", pruned, askElsewhere)
	}
	after = max(pruned, min(after, v.Commitment.Seq))
	if f.Since != 0 {
		after = max(after, count(v.Commitment.Seq, func(seq uint64) bool { return seq <= pruned || row.GetRecord(v, seq).Time < f.Since }))
	}
	p := newPager(page)
	offer := func(r Record) bool {
		matches := (f.Type == "" || r.Type == f.Type) && (f.Op == "" || r.Op() == f.Op)
		return (f.Until == 0 || r.Time <= f.Until) && p.offer(r, strconv.FormatUint(r.Seq, 10), matches)
	}
	switch {
	case f.Asset != "":
		last, err := Asset(v, f.Asset)
		if err != nil {
			return List{}, nil // An asset that is yet to be created has no events so far.
		}
		seen := count(last.Version, func(version uint64) bool { return seqOf(v, f.Asset, version) <= after })
		v.Scan(row.Versions.Key().Name(f.Asset), row.Key{}.Number(max(seen, min(f.AfterVersion, last.Version))+1), func(_, seq []byte) bool {
			return offer(row.GetRecord(v, row.Number(seq)))
		})
	case f.Op != "" || f.Type != "":
		index := row.TypeEvents.Key().Name(f.Type)
		if f.Op != "" {
			index = row.OpEvents.Key().Name(string(f.Op))
		}
		v.Scan(index, row.Key{}.Number(after+1), func(seq, _ []byte) bool {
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
	return List{Items: withFullEvents(v, p.Items), Next: p.Next}, nil
}

// missesEvents reports whether a list that would begin among the pruned events must be refused.
func missesEvents(v state.View, f EventFilter, after uint64, hasStart bool) bool {
	if f.Asset == "" {
		return hasStart
	}
	last, exists := row.GetCurrent(v, f.Asset)
	switch {
	case !exists || seqOf(v, f.Asset, 1) != 0:
		return false
	case last.Event == nil:
		return last.Time >= f.Since && (last.Seq == 0 || last.Seq > after)
	}
	return hasStart
}

// count is how many of the numbers from 1 to n pass a test that holds up to some number and not after it.
func count(n uint64, passes func(uint64) bool) uint64 {
	return uint64(sort.Search(int(n), func(i int) bool { return !passes(uint64(i) + 1) }))
}

// OpenAsks lists, in order, the events that still ask an addressee to act, or anyone if it is empty.
func OpenAsks(v state.View, to op.Addressee, after uint64, limit int) []Record {
	p := newPager(Page{Limit: limit})
	v.Scan(row.Asks.Key().Name(string(to)), row.Key{}.Number(min(after, v.Commitment.Seq)+1), func(seq, _ []byte) bool {
		return p.offer(request(v, row.Number(seq)), "", true)
	})
	return withFullEvents(v, p.Items)
}

func withFullEvents(v state.View, records []Record) []Record {
	for i := range records {
		records[i].Event = row.FullEvent(v, &records[i])
	}
	return records
}

// request is the record of an event that still asks someone to act. If that has been pruned, it is the event with the
// asset as it is now.
func request(v state.View, seq uint64) Record {
	if r, found := row.FindRecord(v, seq); found {
		return r
	}
	key := row.Requests.Key().Number(seq)
	text := v.Get(key)
	var event op.Event
	var asset op.Asset
	err := json.Unmarshal(text, &event)
	current, _ := row.GetCurrent(v, event.Asset)
	if err := errors.Join(err, json.Unmarshal(current.State, &asset)); err != nil {
		v.Fail(key, err)
	}
	r := current.Record
	r.Seq, r.Version, r.Time, r.Event = seq, event.Version, event.Time, text
	r.Asks, _ = asset.Asks()
	return r
}
