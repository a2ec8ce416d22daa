package asset

// How an asset passes from one holder to the next, and what happens when time runs out.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Offer asks others to take the asset over.
func Offer(s *Step, a *op.Asset) *op.Refusal {
	if refusal := cmp.Or(notPacked(a), s.checkMayChange(a), noOpenOffer(a)); refusal != nil {
		return refusal
	}
	if refusal := s.checkOffer(a); refusal != nil {
		return refusal
	}
	a.Lease = nil
	a.Offer = &op.OpenOffer{To: s.To, Expires: after(s.Now, s.Expires), For: s.Expires, Lease: s.Lease, Seq: s.Seq}
	return nil
}

// Accept takes an open offer.
func Accept(s *Step, a *op.Asset) *op.Refusal {
	if refusal := cmp.Or(notPending(a), s.checkAsked(a)); refusal != nil {
		return refusal
	}
	holder, refusal := s.newHolder()
	if refusal != nil {
		return refusal
	}
	if offer := a.Offer; offer.Lease != 0 {
		a.Lease = &op.Lease{Expires: s.Now.Add(offer.Lease), Duration: offer.Lease, From: a.Holder, To: offer.To, OfferFor: offer.For}
		if s.modelOf(a).GovernsCustody() {
			a.Lease.State = a.State
		}
	}
	a.Offer = nil
	return s.handOverAll(a, holder)
}

// Decline drops out of an offer, or ends a waiting update.
func Decline(s *Step, a *op.Asset) *op.Refusal {
	if refusal := s.checkAsked(a); refusal != nil {
		return refusal
	}
	offer := a.Offer
	a.Offer, a.Pending = nil, nil
	if offer != nil {
		rest := *offer
		if rest.To = slices.DeleteFunc(slices.Clone(offer.To), s.is); len(rest.To) > 0 {
			a.Offer = &rest
		}
	}
	return nil
}

func (s *Step) checkAsked(a *op.Asset) *op.Refusal {
	asked, _ := a.Asks()
	switch {
	case a.Parent != "":
		return notPacked(a)
	case asked == nil:
		return op.Refuse(op.NoOffer, "no offer is open; %s holds the asset", a.Holder)
	case !s.isAmong(asked):
		return op.Refuse(op.NotAddressee, "%s is not among those asked: %v", s.Actor, asked[:min(len(asked), 4)])
	}
	return nil
}

// Withdraw ends the holder's offer or waiting update.
func Withdraw(s *Step, a *op.Asset) *op.Refusal {
	switch {
	case a.Parent != "":
		return notPacked(a)
	case !s.holds(a):
		return s.notHolder(a)
	case a.Offer == nil && a.Pending == nil:
		return op.Refuse(op.NoOffer, "no offer is open and no update waits")
	}
	a.Offer, a.Pending = nil, nil
	return nil
}

// Reassign lets an admin free a stranded asset.
func Reassign(s *Step, a *op.Asset) *op.Refusal {
	member, to := a.Holder.Member(), op.Actor(s.To[0])
	if s.World.Expelled(member) {
		member = s.Creator
	}
	switch {
	case a.Parent != "":
		return notPacked(a)
	case !s.Admin || s.Actor.Member() != member:
		return op.Refuse(op.Forbidden, "only an admin of %s may reassign this asset", member)
	case to.Member() != member:
		return op.Refuse(op.Forbidden, "reassign stays within %s: offer the asset to pass it to another member", member)
	}
	a.Holder, a.Offer, a.Lease, a.Pending = to, nil, nil, nil
	return nil
}

// Deadline is when the ledger must next act on the asset, or 0. It also names the event that it would write.
func Deadline(a *op.Asset) (at op.Time, event op.Name) {
	consider := func(t op.Time, name op.Name) {
		if t != 0 && (at == 0 || t < at) {
			at, event = t, name
		}
	}
	if a == nil {
		return 0, ""
	}
	if a.Lease != nil {
		consider(a.Lease.Expires, op.LeaseExpired)
	}
	if a.Offer != nil {
		consider(a.Offer.Expires, op.OfferExpired)
	}
	if a.Pending != nil {
		consider(a.Pending.Expires, op.ConfirmExpired)
	}
	return at, event
}

// Expire returns the asset after its Deadline, with the body of the event that says so.
func (s *Step) Expire(before *op.Asset) (*op.Asset, []byte) {
	a := *before
	body := canon.Value{Kind: canon.Object}
	_, event := Deadline(&a)
	a.Version, a.Updated, a.Offer, a.Pending = a.Version+1, s.Now, nil, nil
	if lease := a.Lease; event == op.LeaseExpired {
		body = body.With("lost_by", string(a.Holder))
		a.Holder, a.State, a.Lease = lease.From, cmp.Or(lease.State, a.State), nil
		a.Offer = &op.OpenOffer{To: lease.To, Expires: after(s.Now, lease.OfferFor), For: lease.OfferFor, Lease: lease.Duration, Seq: s.Seq}
		s.carry(&a)
	}
	s.answerOrigin(&a)
	return &a, body.JSON()
}
