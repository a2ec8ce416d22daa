package machine

// Loading assets, writing their events, and their deadlines.

import (
	"encoding/json"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
)

// loadedAsset is an asset that this block has looked at. asset is nil if there is none.
type loadedAsset struct {
	asset   *op.Asset
	creator string // a member
}

func (r *run) load(id string) loadedAsset {
	h, found := r.assets[id]
	if found {
		return h
	}
	if current, exists := row.GetCurrent(r.w, id); exists {
		r.work += len(current.State)
		h.creator = current.Creator
		if err := json.Unmarshal(current.State, &h.asset); err != nil {
			r.w.Fail(row.Assets.Key().Text(id), err)
		}
		r.assets[id] = h
	}
	return h
}

// isUnused reports whether no asset has that id. The tree answers far sooner than the store does, from pages that a create
// needs anyway. It lacks what this block has done, which is in the leaves of the run, and of the one that it is part of.
func (r *run) isUnused(id string) bool {
	key := receipt.AssetKey(id)
	for part := r; part != nil; part = part.outer {
		if _, changed := part.leaves[key]; changed {
			return false
		}
	}
	return !tree.Has(r.w, key)
}

func (r *run) changeAsset(node *op.Node, q *Request, body []byte, change asset.Change) (seq uint64, refusal *op.Refusal) {
	if q.Op.Op == op.Create && r.isUnused(q.Asset) {
		if refusal := r.checkOwnID(q.Asset); refusal != nil {
			return 0, refusal
		}
		r.assets[q.Asset] = loadedAsset{}
	}
	r.expireOutermost(q.Asset)
	h := r.expire(q.Asset)
	r.opStart = r.work
	step := asset.Step{
		Op: q.Op, Actor: q.Actor, Place: q.entry.Location, Creator: h.creator, Now: r.State.Time, Seq: r.State.Commitment.Seq + 1, World: r,
		Admin: q.entry.Admin && q.Actor == op.Actor(node.Member+"/"+q.entry.User), MaxDataBytes: r.rules.limits.dataBytes,
	}
	after, refusal := step.Apply(change, h.asset)
	if refusal != nil {
		if h.asset != nil {
			r.work += len(h.asset.Data) // it may have been merged before it was refused
		}
		return 0, refusal
	}
	event := op.Event{Op: q.Op.Op, OpID: q.OpID, Actor: q.Actor, SignedBy: op.SignedByActor, Body: body}
	if q.signed == nil {
		event.SignedBy = op.SignedByNode + node.Name
	} else if r.rules.fullEvents {
		event.Signature, event.Key = q.signed.Token(), r.actor(q.Actor).Key
	}
	if h.asset == nil {
		h.creator = q.Actor.Member()
	}
	r.recordPrivate(&step, h.asset, after, &event)
	r.emit(event, h, after)
	cause := op.Cause{Asset: q.Asset, Op: q.Op.Op, Seq: step.Seq}
	if cause.Op == op.Export {
		cause.Network = q.Network
	}
	r.emitContents(&step, cause)
	r.sendFor(&step)
	return step.Seq, nil
}

// emit completes an event and stores it, with the asset as it leaves it.
func (r *run) emit(event op.Event, before loadedAsset, after *op.Asset) {
	s, id := r.State, after.Asset
	s.Commitment.Seq++
	event.Seq, event.Height, event.Time, event.Asset, event.Version = s.Commitment.Seq, s.Height, s.Time, id, after.Version
	if r.rules.fullEvents {
		event.Type, event.State, event.Holder = after.Type, after.State, after.Holder
		if before.asset != nil && before.asset.Holder != after.Holder {
			event.PreviousHolder = before.asset.Holder
		}
	}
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
	r.w.Set(row.Assets.Key().Text(id), row.CurrentAt(event.Seq, before.creator))
	r.moveDeadline(before.asset, after)
	r.moveParent(before.asset, after)
	if r.rules.hashesAllState {
		r.moveRequest(before.asset, after, record.Event)
		if before.asset == nil {
			r.creators = row.AppendCreator(r.creators, id, before.creator)
		}
	}

	leaf := receipt.LeafOf(receipt.AssetKey(id), record.State)
	r.leaves[leaf.Key] = leaf
	r.assets[id] = loadedAsset{after, before.creator}
	r.events = append(r.events, record.Event)
	r.Changes = append(r.Changes, Change{Event: event, Before: before.asset, After: after})
}

// moveRequest keeps the event that asks someone to act for as long as it does, since history may be pruned.
func (r *run) moveRequest(before, after *op.Asset, event []byte) {
	var old uint64
	if before != nil {
		_, old = before.Asks()
	}
	_, seq := after.Asks()
	if old != 0 && old != seq {
		r.w.Delete(row.Requests.Key().Number(old))
	}
	if seq != 0 && old != seq {
		r.w.Set(row.Requests.Key().Number(seq), event)
	}
}

func (r *run) moveDeadline(before, after *op.Asset) {
	old, _ := asset.Deadline(before)
	due, _ := asset.Deadline(after)
	if old != 0 {
		r.w.Delete(row.DeadlineKey(old, after.Asset))
	}
	if due != 0 {
		key := row.DeadlineKey(due, after.Asset)
		r.w.Set(key, []byte{})
		r.opened = append(r.opened, key)
		if r.State.Due == 0 || due < r.State.Due {
			r.State.Due = due
		}
	}
}

// expire acts on an asset's deadlines that have passed, and returns it.
func (r *run) expire(id string) loadedAsset {
	for {
		h := r.load(id)
		due, name := asset.Deadline(h.asset)
		if due == 0 || due > r.State.Time {
			return h
		}
		step := asset.Step{Actor: op.SignedByLedger, Now: r.State.Time, Seq: r.State.Commitment.Seq + 1, World: r}
		after, body := step.Expire(h.asset)
		r.emit(op.Event{Op: name, Actor: step.Actor, SignedBy: op.SignedByLedger, Body: body}, h, after)
		r.emitContents(&step, op.Cause{Asset: id, Op: name, Seq: step.Seq})
		r.sendFor(&step)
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
		if due <= s.Time && len(r.events) < r.rules.limits.expiries && r.work < r.rules.limits.blockWork/2 {
			r.expire(string(rest[8:]))
			return true
		}
		if s.Due == 0 || due < s.Due {
			s.Due = due
		}
		return false
	})
}

// earliestDeadline is exact, where State.Due may be that of an offer which this block has ended. Were that left for
// the next block to find out, its app hash would change and ask for a third.
func (r *run) earliestDeadline() (earliest op.Time) {
	if r.State.Due == 0 {
		return 0
	}
	isStillDue := func(key row.Key) bool {
		if r.w.Get(key) == nil {
			return false
		}
		if due := op.Time(row.Number(key[1:])); earliest == 0 || due < earliest {
			earliest = due
		}
		return true
	}
	for _, key := range r.opened {
		isStillDue(key)
	}
	r.w.Scan(row.Deadlines.Key(), row.Key{}.Number(uint64(r.State.Due)), func(rest, _ []byte) bool {
		return !isStillDue(row.Deadlines.Key().Bytes(rest))
	})
	return earliest
}
