package roaming

// This file moves a session's state from its old node to its new one.

import (
	"cmp"
	"errors"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// handover is addressed to the epoch of the claim that it answers.
type handover struct {
	address
	Used        uint64 `json:"used"` // see residence
	AfreshSince uint64 `json:"afresh_since,omitempty"`
}

func byFirstEpoch(a, b *residence) int { return cmp.Compare(a.First, b.First) }

// handOver sends an offline session to the sibling that the directory names. If the node stops before that is done, the
// directory still names the sibling at the next start.
func (r *Roaming) handOver(tx *broker.Txn, res *residence) {
	if res.reading {
		return
	}
	res.reading = true
	r.broker.ExportSession(tx, res.session, func(tx *broker.Txn, state []byte, err error) {
		res.reading = false
		owner := r.owners[res.key]
		switch {
		case r.live[res.key] != res || owner == nil || owner.Epoch <= res.Epoch:
		case errors.Is(err, broker.ErrSessionChanged):
			r.schedule(res)
		case err != nil:
			r.warn(tx, "cannot hand a session over", res.id, err)
		default:
			r.sendOnceIDs(tx.Batch)
			h := &handover{address: *res.address(owner.Epoch), Used: res.Used, AfreshSince: res.AfreshSince}
			r.send(tx, owner.Node, &parcel{Handover: h}, state)
			r.broadcast(tx.Batch, &parcel{Presence: &presence{address: *res.address(res.Epoch), Left: true}}, nil)
			res.session.ForgetInFlight(tx)
			r.leave(tx, res, owner.Node, owner.Epoch)
			r.counters.MovedOut++
		}
	})
}

// leave turns a live residence into a remainder.
func (r *Roaming) leave(tx *broker.Txn, res *residence, next string, epoch uint64) {
	r.remove(res)
	remainder := r.add(r.broker.LeaveRemainder(tx, res.session, epoch), &residence{
		First: res.First, Epoch: res.Epoch, Waiting: res.Waiting, Cuts: res.Cuts, Next: next, NextEpoch: epoch,
	})
	for _, source := range r.sources() {
		remainder.cut(source)
	}
	r.save(tx, remainder)
}

// receiveHandover installs a session, merges it into a later one, or passes it on to where its client has gone since.
func (r *Roaming) receiveHandover(tx *broker.Txn, h *handover, state []byte) {
	key := h.key()
	res, owner, claim := r.resident(h.ID), r.owners[key], r.claims[key]
	epoch := h.Epoch
	if claim != nil && claim.User == h.User {
		epoch = max(epoch, claim.Epoch)
	}
	var err error
	switch {
	case res == nil && owner != nil && owner.Epoch > epoch && owner.User == h.User:
		h.Epoch = owner.Epoch
		r.send(tx, owner.Node, &parcel{Handover: h}, state)
	case res == nil && r.broker.Session(h.ID) != nil, res != nil && res.user() != h.User:
		err = errors.New("its client id is in use by another user")
	case res != nil && (res.Used >= h.Used || res.session.Online()):
		err = r.broker.MergeSession(tx, res.session, state)
		res.Epoch, res.AfreshSince = max(res.Epoch, h.Epoch), 0
		r.beginCuts(tx, res, nil)
	default:
		if res != nil { // The client has used the other since, so this one's queue follows that.
			epoch = r.newEpoch(max(epoch, res.Epoch))
			r.leave(tx, res, r.opt.Name, epoch)
		}
		err = r.install(tx, h, epoch, state)
	}
	if err != nil {
		r.warn(tx, "cannot take a session that a sibling handed over", h.ID, err)
	}
}

func (r *Roaming) install(tx *broker.Txn, h *handover, epoch uint64, state []byte) error {
	spec := broker.SessionSpec{ClientID: h.ID}
	claim := r.claims[h.key()]
	if claim != nil && claim.User == h.User {
		spec.Principal = claim.who
	}
	s, err := r.broker.ImportSession(tx, &spec, state)
	if err != nil {
		return err
	}
	res := r.add(s, &residence{First: epoch, Epoch: epoch, Used: h.Used, AfreshSince: h.AfreshSince, Waiting: true})
	if owner := r.owners[res.key]; owner != nil && owner.Epoch <= epoch {
		r.setOwner(tx.Batch, res.key, nil)
	}
	r.beginCuts(tx, res, res.filters())
	r.announce(tx, res, false)
	r.counters.MovedIn++
	if claim != nil {
		claim.notify()
	}
	return nil
}

// addressee returns the residence here that follows the sender of a parcel, or nil.
func (r *Roaming) addressee(to *address) *residence {
	for _, res := range r.residences(to.key()) {
		if res.Epoch >= to.Epoch && res.user() == to.User && !res.Obsolete {
			return res
		}
	}
	return nil
}

// receiveQueue adds part of the old queue to its session, or passes it on.
func (r *Roaming) receiveQueue(tx *broker.Txn, to *address, entries []byte) {
	res, owner := r.addressee(to), r.owners[to.key()]
	var err error
	switch {
	case res != nil:
		res.heard = time.Now()
		err = r.broker.AppendEntries(tx, res.session, entries)
		r.watch(res)
	case owner != nil && owner.Epoch > to.Epoch && owner.User == to.User:
		r.send(tx, owner.Node, &parcel{Queue: &owner.address}, entries)
	default:
		r.broker.DiscardEntries(tx, mqtt.Client{ID: to.ID, User: to.User}, entries)
	}
	if err != nil {
		r.warn(tx, "cannot read the queue that a sibling handed over", to.ID, err)
	}
}

func (r *Roaming) receiveCaughtUp(tx *broker.Txn, to *address) {
	if res := r.addressee(to); res != nil && res.Waiting {
		res.Waiting = false
		r.save(tx, res)
	}
}

// releaseHeld moves the messages that were held back to the session's queue, once the old queue has come or stalled.
func (r *Roaming) releaseHeld(tx *broker.Txn, res *residence) {
	if res.Waiting && time.Since(res.heard) > holdTimeout {
		res.Waiting = false
		r.save(tx, res)
	}
	if !res.Waiting {
		res.session.ReleaseHeld(tx, func() { r.schedule(res) })
	}
}
