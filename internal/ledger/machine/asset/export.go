package asset

// An asset that leaves for another network. Package link describes the protocol.

import (
	"cmp"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/link"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// Outgoing is a packet for a linked network.
type Outgoing struct {
	Network string
	link.Packet
}

func networkHolder(network string) op.Actor { return op.Actor(op.NetworkPrefix + network) }

// Export locks an asset and its contents, and offers them to another network.
func Export(s *Step, a *op.Asset) *op.Refusal {
	if refusal := cmp.Or(notPacked(a), s.checkMayChange(a), noOpenOffer(a), s.World.CheckLink(s.Network)); refusal != nil {
		return refusal
	}
	lock := op.OpenExport{Network: s.Network, Expires: s.Now.Add(cmp.Or(s.Expires, op.Duration(op.DefaultExportTime))), Seq: s.Seq}
	offer, indexes := link.Offer{To: s.To, Message: s.Message}, map[string]uint64{}
	inside, _ := AllContents(s.World, a)
	to := op.Addressee(networkHolder(s.Network))
	for i, item := range append([]*op.Asset{a}, inside...) {
		if _, refusal := s.findHandover(item, to, func(allowed op.Addressee) bool { return allowed == to }); refusal != nil {
			return refusal
		}
		offer.Items, indexes[item.Asset] = append(offer.Items, itemOf(item, indexes[item.Parent])), uint64(i)
	}
	body := offer.Encode()
	if len(body) > link.MaxOfferBytes {
		return op.Refuse(op.TooLarge, "the asset and its contents have %d bytes and the limit is %d: unpack some", len(body), link.MaxOfferBytes)
	}
	for _, item := range inside {
		s.changeContent(op.Carried, item).Export = new(lock)
	}
	lock.To = s.To
	a.Export, a.Lease = &lock, nil
	s.Outgoing = &Outgoing{s.Network, link.Packet{Kind: link.Export, Asset: a.Asset, Seq: s.Seq, Deadline: lock.Expires, Body: body}}
	return nil
}

// itemOf is an asset with the version that the export gives it.
func itemOf(a *op.Asset, parent uint64) link.Item {
	item := link.Item{
		ID: a.Asset, Type: a.Type, State: a.State, Version: a.Version + 1, Holder: a.Holder, Data: a.Data, Location: a.Location,
		Parent: parent, Private: a.Private, Files: a.Files,
	}
	if a.Origin != nil {
		item.Crossings, item.Route = a.Origin.Crossings, a.Origin.Route
	}
	return item
}

// checkNotCrossing refuses ops on an exported asset, which changes in neither network until the destination has decided.
func (s *Step) checkNotCrossing(a *op.Asset) *op.Refusal {
	switch name := s.Op.Op; {
	case name == op.Erase:
		return nil
	case a.Export != nil:
		return exported(a)
	case !a.Arriving() || name == op.Decline:
		return nil
	case name == op.Accept:
		return s.World.CheckLink(a.Origin.Network)
	}
	return op.Refuse(op.Exported, "the asset is offered by the network %s, and nobody holds it here: accept it first", a.Origin.Network)
}

func exported(a *op.Asset) *op.Refusal {
	return op.Refuse(op.Exported, "the asset is offered to the network %s, and is locked until that accepts or declines it, or proves that %s has passed",
		a.Export.Network, a.Export.Expires)
}

// IsLockedBy reports whether an asset, which may be nil, is the one that the event with this seq exported to a network.
func IsLockedBy(a *op.Asset, network string, seq uint64) bool {
	return a != nil && a.Export != nil && a.Export.Network == network && a.Export.Seq == seq && a.Parent == ""
}

// EndExport returns an exported asset once the other network has decided: closed if that accepted it, and otherwise free.
func (s *Step) EndExport(before *op.Asset, accepted bool) *op.Asset {
	a, network := *before, before.Export.Network
	a.Version, a.Updated = a.Version+1, s.Now
	for _, item := range s.withContents(&a) {
		item.Export = nil
		if accepted {
			_ = s.handOver(item, networkHolder(network)) // The export was checked against the model, and nothing can undo the accept.
			s.closeAsMoved(item, network)
		}
	}
	return &a
}

// withContents lists an asset and the next versions of all that is in it, for the caller to change.
func (s *Step) withContents(a *op.Asset) []*op.Asset {
	all := []*op.Asset{a}
	inside, _ := AllContents(s.World, a)
	for _, item := range inside {
		all = append(all, s.changeContent(op.Carried, item))
	}
	return all
}

// closeAsMoved takes an asset out of all containment, since it may come back alone or with other contents.
func (s *Step) closeAsMoved(a *op.Asset, network string) {
	if a.Contains > 0 {
		s.setLoad(a.Asset, row.Load{})
	}
	a.Closed, a.MovedTo, a.Parent, a.Contains = true, network, "", 0
}

func (s *Step) setLoad(id string, load row.Load) {
	if s.Loads == nil {
		s.Loads = map[string]row.Load{}
	}
	s.Loads[id] = load
}
