package machine

// Loading assets, writing their events, and their deadlines.

import (
	"encoding/json"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// maxExpiries is how many deadlines one block acts on unasked. Their events bring about the next block.
const maxExpiries = 1000

// held is an asset that this block has looked at. asset is nil if there is none.
type held struct {
	asset   *op.Asset
	creator string // a member
}

func (r *run) load(id string) held {
	h, found := r.assets[id]
	if found {
		return h
	}
	key := row.Assets.Key().Text(id)
	if value := r.w.Get(key); len(value) > 8 {
		state := row.GetRecord(r.w, row.Number(value)).State
		r.work += len(state)
		h.creator = string(value[8:])
		if err := json.Unmarshal(state, &h.asset); err != nil {
			r.w.Fail(key, err)
		}
		r.assets[id] = h
	}
	return h
}

func (r *run) changeAsset(node *op.Node, q *Request, body []byte) (seq uint64, refusal *op.Refusal) {
	h := r.expire(q.Asset)
	step := asset.Step{
		Op: q.Op, Actor: q.Actor, Place: q.entry.Location, Creator: h.creator, Now: r.State.Time, Seq: r.State.Commitment.Seq + 1, World: r,
		Admin: q.entry.Admin && q.Actor == op.Actor(node.Member+"/"+q.entry.User),
	}
	after, refusal := step.Apply(h.asset)
	if refusal != nil {
		if h.asset != nil {
			r.work += len(h.asset.Data) // it may have been merged before it was refused
		}
		return 0, refusal
	}
	event := op.Event{Op: q.Op.Op, OpID: q.OpID, Actor: q.Actor, SignedBy: op.SignedByActor, Body: body}
	if q.signed == nil {
		event.SignedBy = op.SignedByNode + node.Name
	}
	if h.asset == nil {
		h.creator = q.Actor.Member()
	}
	r.emit(event, h, after)
	return step.Seq, nil
}

// emit completes an event and stores it, with the asset as it leaves it.
func (r *run) emit(event op.Event, before held, after *op.Asset) {
	s, id := r.State, after.Asset
	s.Commitment.Seq++
	event.Seq, event.Height, event.Time, event.Asset, event.Version = s.Commitment.Seq, s.Height, s.Time, id, after.Version
	record := row.Record{
		Version: after.Version, Time: s.Time, Asset: id, Type: after.Type, Location: after.Location,
		Event: row.SealEvent(&event, r.genesis.Network), State: row.AssetJSON(after),
	}
	if asked, seq := after.Asks(); seq == event.Seq {
		record.Asks = asked
	}
	value := record.Encode()
	r.work += len(value)
	r.w.Set(row.Events.Key().Number(event.Seq), value)
	r.w.Set(row.Assets.Key().Text(id), row.Key{}.Number(event.Seq).Text(before.creator))
	r.moveDeadline(before.asset, after)

	leaf := receipt.LeafOf(receipt.AssetKey(id), record.State)
	r.leaves[leaf.Key] = leaf
	r.assets[id] = held{after, before.creator}
	r.events = append(r.events, record.Event)
	r.Changes = append(r.Changes, Change{Event: event, Before: before.asset, After: after})
}

func (r *run) moveDeadline(before, after *op.Asset) {
	old, _ := asset.Deadline(before)
	due, _ := asset.Deadline(after)
	if old != 0 {
		r.w.Delete(row.Deadlines.Key().Number(uint64(old)).Text(after.Asset))
	}
	if due != 0 {
		r.w.Set(row.Deadlines.Key().Number(uint64(due)).Text(after.Asset), []byte{})
		if r.State.Due == 0 || due < r.State.Due {
			r.State.Due = due
		}
	}
}

// expire acts on an asset's deadlines that have passed, and returns it.
func (r *run) expire(id string) held {
	for {
		h := r.load(id)
		due, name := asset.Deadline(h.asset)
		if due == 0 || due > r.State.Time {
			return h
		}
		after, body := asset.Expire(*h.asset, r.State.Time, r.State.Commitment.Seq+1)
		r.emit(op.Event{Op: name, Actor: op.SignedByLedger, SignedBy: op.SignedByLedger, Body: body}, h, after)
	}
}

// expireDue acts on the deadlines that have passed, and finds the next.
func (r *run) expireDue() {
	s := r.State
	if s.Due == 0 {
		return
	}
	from := row.Key{}.Number(uint64(s.Due))
	s.Due = 0
	r.w.Scan(row.Deadlines.Key(), from, func(rest, _ []byte) bool {
		due := op.Time(row.Number(rest))
		if due <= s.Time && len(r.events) < maxExpiries && r.work < maxBlockWork/2 {
			r.expire(string(rest[8:]))
			return true
		}
		if s.Due == 0 || due < s.Due {
			s.Due = due
		}
		return false
	})
}
