package roaming

// This file publishes the wills of a sibling that has fallen silent, and keeps a node that returns from publishing them
// a second time.

import (
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/store"
)

// DefaultSilence is the Options.Silence of a node.
const DefaultSilence = 20 * time.Second

// holdWill takes the will of a stored session away from the broker, until the siblings have said what happened while
// this node was down.
func (r *Roaming) holdWill(tx *broker.Txn, res *residence) {
	if !r.opt.Enabled || res.session.Will == nil || len(r.siblings) == 0 {
		return
	}
	held := r.presenceOf(res)
	r.heldWills[res.key] = held
	tx.Batch.Set(store.Roaming.Key(keyHeldWill, string(res.key)), encodeJSON(held))
	res.announcedWill = nil
	r.broker.DropWill(tx, res.session)
}

func (r *Roaming) dropHeldWill(batch *store.Batch, key digest) {
	if r.heldWills[key] != nil {
		delete(r.heldWills, key)
		batch.Delete(store.Roaming.Key(keyHeldWill, string(key)))
	}
}

// pingSiblings finds out when all has arrived that they sent while this node was down.
func (r *Roaming) pingSiblings(tx *broker.Txn) {
	if len(r.heldWills) > 0 {
		r.broadcast(tx.Batch, &parcel{Ping: r.started.UnixNano()}, nil)
	}
}

func (r *Roaming) publishDueWills(tx *broker.Txn) {
	caughtUp, linked, isFirst, anySilent := true, 1, true, false
	for _, s := range r.siblings {
		caughtUp = caughtUp && s.caughtUp
		anySilent = anySilent || !s.linked && time.Since(s.lastHeard) >= r.opt.Silence
		if s.linked {
			linked++
			isFirst = isFirst && r.opt.Name < s.name
		}
	}
	if uptime := time.Since(r.started); uptime >= r.opt.WillGrace && (caughtUp || uptime >= r.opt.Silence) {
		for key, held := range r.heldWills {
			if uptime >= time.Duration(held.WillDelay)*time.Second {
				r.publishWill(tx, held)
				r.dropHeldWill(tx.Batch, key)
			}
		}
	}
	// Of the nodes that are linked, the first by name speaks. One that is cut off from most of the others does not.
	if anySilent && isFirst && 2*linked >= len(r.siblings)+1 {
		r.publishSiblingsWills(tx)
	}
}

func (r *Roaming) publishSiblingsWills(tx *broker.Txn) {
	for key, owner := range r.owners {
		s := r.siblings[owner.Node]
		if owner.Will == nil || s == nil || s.linked || r.claims[key] != nil {
			continue
		}
		if time.Since(s.lastHeard) >= max(r.opt.Silence, time.Duration(owner.WillDelay)*time.Second) {
			r.publishWill(tx, owner)
			r.counters.WillsPublished++
			r.forgetWill(tx.Batch, owner)
		}
	}
}

// publishWill tells the siblings in the same commit, so that none of them publishes it too.
func (r *Roaming) publishWill(tx *broker.Txn, p *presence) {
	if err := r.broker.PublishExportedWill(tx, p.Will); err != nil {
		r.warn(tx, "cannot read the will of a sibling's client", p.ID, err)
	}
	r.broadcast(tx.Batch, &parcel{WillPublished: &p.address}, nil)
}

func (r *Roaming) forgetWill(batch *store.Batch, owner *presence) {
	key := owner.key()
	owner.Will = nil
	if !owner.Persistent {
		owner = nil
	}
	r.setOwner(batch, key, owner)
}

// receiveWillPublished forgets our copy of a will. A client that is still connected here, as after a partition, is
// disconnected, so that it says again that it is there.
func (r *Roaming) receiveWillPublished(tx *broker.Txn, of *address) {
	key := of.key()
	if owner := r.owners[key]; owner != nil && owner.Epoch == of.Epoch {
		r.forgetWill(tx.Batch, owner)
	}
	if held := r.heldWills[key]; held != nil && held.Epoch == of.Epoch {
		r.dropHeldWill(tx.Batch, key)
	}
	if res := r.live[key]; res != nil && res.Epoch == of.Epoch && res.session.Will != nil {
		r.broker.DropWill(tx, res.session)
		r.broker.Disconnect(tx, res.session, mqtt.Refuse(reason.ServerUnavailable, mqtt.CauseTimeout,
			"this node was cut off, and another has published the client's will; connect again"))
	}
}
