package asset

// This file checks handovers against the custody rules of models. A container passes only if every asset in it may, so packing
// an asset is no way around its model.

import (
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// workPerMatch is the work of comparing one addressee of a custody rule with a holder.
const workPerMatch = 4

// checkOffer refuses an offer that some addressee could never accept.
func (s *Step) checkOffer(a *op.Asset) *op.Refusal {
	inside, _ := AllContents(s.World, a)
	for _, item := range append([]*op.Asset{a}, inside...) {
		if refusal := s.CheckHandover(item, s.To); refusal != nil {
			return refusal
		}
	}
	if s.Lease != 0 {
		return s.checkLeasable(inside)
	}
	return nil
}

// CheckHandover refuses unless the model of one asset lets it pass to at least some actors of each addressee.
func (s *Step) CheckHandover(a *op.Asset, addressees []op.Addressee) *op.Refusal {
	for _, to := range addressees {
		rule, refusal := s.findHandover(a, to, func(allowed op.Addressee) bool { return s.covers(allowed, to) || s.covers(to, allowed) })
		if rule == nil {
			return refusal
		}
		if member, _, _ := to.Parts(); !s.World.IsMember(member) {
			return op.Refuse(op.NotFound, "the network has no member %s", canon.Quote(member))
		}
	}
	return nil
}

// checkLeasable refuses contents whose models govern custody. A lease that ran out would take them back against those.
func (s *Step) checkLeasable(contents []*op.Asset) *op.Refusal {
	for _, item := range contents {
		if s.modelOf(item).GovernsCustody() {
			return op.Refuse(op.ModelViolation, "the model of %s governs its custody, so it cannot travel in a container that is leased", canon.Quote(item.Asset))
		}
		if refusal := s.World.Spend(workPerMatch); refusal != nil {
			return refusal
		}
	}
	return nil
}

// handOverAll passes an asset and its contents to a new holder.
func (s *Step) handOverAll(a *op.Asset, holder op.Actor) *op.Refusal {
	if refusal := s.handOver(a, holder); refusal != nil {
		return refusal
	}
	inside, _ := AllContents(s.World, a)
	for _, item := range inside {
		if refusal := s.handOver(s.changeContent(op.Carried, item), holder); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (s *Step) handOver(a *op.Asset, holder op.Actor) *op.Refusal {
	to := op.Addressee(holder)
	rule, refusal := s.findHandover(a, to, func(allowed op.Addressee) bool { return s.covers(allowed, to) })
	if rule != nil && rule.Sets != "" {
		a.State = rule.Sets
	}
	a.Holder = holder
	return refusal
}

// findHandover returns the first custody rule for the asset as it is whose "to" has an addressee that matches.
// It returns neither a rule nor a refusal if the asset's model does not govern custody.
func (s *Step) findHandover(a *op.Asset, to op.Addressee, matches func(allowed op.Addressee) bool) (*op.Handover, *op.Refusal) {
	m := s.modelOf(a)
	if refusal := s.World.Spend(workPerMatch * m.CustodySize()); refusal != nil || !m.GovernsCustody() {
		return nil, refusal
	}
	isHolder := func(from op.Addressee) bool { return s.covers(from, op.Addressee(a.Holder)) }
	for i, rule := range m.Custody {
		if (rule.State == "" || rule.State == a.State) && slices.ContainsFunc(rule.From, isHolder) && slices.ContainsFunc(rule.To, matches) {
			return &m.Custody[i], nil
		}
	}
	return nil, op.Refuse(op.ModelViolation, "the model of %s has no handover from %s to %s in the state %s, which %s is in",
		a.Type, a.Holder, to, canon.Quote(a.State), canon.Quote(a.Asset))
}

// covers reports whether every actor of inner is one of outer.
func (s *Step) covers(outer, inner op.Addressee) bool {
	member, user, _ := inner.Parts()
	return outer == inner || outer == op.Addressee(member) || user != "" && s.World.Is(op.Actor(inner), outer)
}
