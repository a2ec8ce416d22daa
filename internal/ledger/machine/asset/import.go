package asset

// An asset that arrives from another network. It stands here as an offer that the other network holds.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/link"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// Import returns the assets of an offer from a network, the outermost first, or the code with which to answer it.
// here is this network's name.
func (s *Step) Import(here, from string, export link.Packet, offer link.Offer) ([]*op.Asset, op.Code) {
	for _, to := range offer.To {
		if member, _, _ := to.Parts(); !s.World.IsMember(member) {
			return nil, op.NotFound
		}
	}
	assets, ids := make([]*op.Asset, len(offer.Items)), map[string]bool{}
	for i, item := range offer.Items {
		a, code := s.arrivingAsset(here, from, item)
		if code != "" {
			return nil, code
		}
		if ids[a.Asset] {
			return nil, op.Invalid
		}
		if refusal := s.CheckHandover(a, offer.To); refusal != nil {
			return nil, refusal.Code
		}
		a.Origin.Seq, assets[i], ids[a.Asset] = export.Seq, a, true
	}
	assets[0].Offer = &op.OpenOffer{To: offer.To, Expires: min(export.Deadline, s.Now.Add(op.Duration(op.MaxDuration))), Seq: s.Seq}
	return assets, s.repack(assets, offer.Items)
}

// arrivingAsset makes the version with which one asset is offered. In a network that it has left before, it has its old id again.
func (s *Step) arrivingAsset(here, from string, item link.Item) (*op.Asset, op.Code) {
	id, route := item.ID+"@"+from, append(slices.Clip(item.Route), op.Stop{Network: from, Asset: item.ID})
	home, back := route[0], slices.IndexFunc(route, func(stop op.Stop) bool { return stop.Network == here })
	if back >= 0 {
		id, route = route[back].Asset, route[:back]
	}
	before := s.World.Asset(id)
	switch {
	case op.CheckID(id) != nil || len(route) > op.MaxRoute:
		return nil, op.TooLarge
	case before == nil && back >= 0:
		return nil, op.NotFound
	case before == nil && parse.HasNonCharacter(id):
		return nil, op.Invalid
	case before != nil && (before.MovedTo == "" || homeOf(before, here) != home || before.Type != item.Type):
		return nil, op.Exists
	}
	a := op.Asset{Asset: id, Type: item.Type, Created: s.Now}
	if before != nil {
		a = *before
	} else if m := s.World.Model(item.Type, 0); m != nil {
		a.Model = m.Revision
	}
	if refusal := s.checkArrivingData(&a, item.Data); refusal != nil {
		return nil, refusal.Code
	}
	a.Version, a.Updated, a.Closed, a.MovedTo = a.Version+1, s.Now, false, ""
	a.State, a.Holder, a.Data, a.Location = item.State, networkHolder(from), item.Data, item.Location
	a.Private, a.Files = s.qualifyMembers(item.Private, a.Private, from), s.qualifyMembers(item.Files, a.Files, from)
	a.Origin = &op.Origin{
		Network: from, Asset: item.ID, Version: item.Version, Holder: item.Holder, Arrived: a.Version,
		Crossings: item.Crossings + 1, Route: route, Offered: true,
	}
	return &a, ""
}

// homeOf is the asset's id in the network that created it.
func homeOf(a *op.Asset, here string) op.Stop {
	if a.Origin != nil && len(a.Origin.Route) > 0 {
		return a.Origin.Route[0]
	}
	return op.Stop{Network: here, Asset: a.Asset}
}

// checkArrivingData checks data against this network's model, so that an export and a return cannot bypass its schema
// or its write_once.
func (s *Step) checkArrivingData(a *op.Asset, data []byte) *op.Refusal {
	m := s.modelOf(a)
	if m != nil && a.Data != nil {
		var edit model.Edit
		edit.Before, _ = canon.Parse(a.Data, op.MaxDepth) // Both have been read by this parser before.
		edit.After, _ = canon.Parse(data, op.MaxDepth)
		if refusal := m.CheckWriteOnce(edit); refusal != nil {
			return refusal
		}
	}
	if refusal := s.World.Validate(m, data); refusal != nil {
		return refusal
	}
	return s.World.Spend(len(a.Data) + len(data))
}

// qualifyMembers names the writers and readers of arriving digests as MEMBER@NETWORK, so that no member here is taken for
// one of them. An entry whose digest this network had when the asset left gets its old writer and readers back.
func (s *Step) qualifyMembers(arriving, own op.PrivateSet, from string) op.PrivateSet {
	qualified := func(member string) string {
		if strings.Contains(member, "@") {
			return member
		}
		return member + "@" + from
	}
	for name, p := range arriving {
		if old, found := own[name]; found && old.Digest == p.Digest {
			arriving[name] = old
			continue
		}
		for i, reader := range p.Readers {
			p.Readers[i] = qualified(reader)
		}
		p.Writer, p.Seq = qualified(p.Writer), s.Seq
		arriving[name] = p
	}
	return arriving
}

// repack puts the arriving assets into each other, within the limits of a container.
func (s *Step) repack(assets []*op.Asset, items []link.Item) op.Code {
	loads, levels := make([]row.Load, len(assets)), make([]int, len(assets))
	for i := len(assets) - 1; i > 0; i-- {
		parent := items[i].Parent
		assets[i].Parent, assets[i].Location = assets[parent].Asset, assets[0].Location
		assets[parent].Contains++
		loads[parent] = loads[parent].Plus(loads[i]).Plus(row.Load{Assets: 1, Bytes: dataBytes(assets[i])})
		levels[parent] = max(levels[parent], levels[i]+1)
	}
	if levels[0] >= op.MaxNesting || loads[0].Bytes > op.MaxContentsBytes {
		return op.TooLarge
	}
	for i, a := range assets {
		if a.Contains > 0 {
			s.setLoad(a.Asset, loads[i])
		}
	}
	return ""
}

// answerOrigin runs after every step. If that has ended the offer of an arriving asset, it tells the asset's network.
func (s *Step) answerOrigin(a *op.Asset) {
	if !a.Arriving() || a.Offer != nil || a.Parent != "" {
		return
	}
	from, result, all := a.Origin, op.ExportResult{Code: op.Expired}, []*op.Asset{a}
	if s.Op.Op == op.Accept {
		result = op.ExportResult{Asset: a.Asset, Holder: a.Holder}
		for _, f := range s.ContentChanges {
			all = append(all, f.After)
		}
	} else {
		all = s.withContents(a)
	}
	if s.Op.Op == op.Decline {
		result.Code = op.Declined
	}
	for _, item := range all {
		item.Origin = new(*item.Origin)
		item.Origin.Offered = false
		if result.Code != "" {
			s.closeAsMoved(item, from.Network)
		}
	}
	s.Outgoing = &Outgoing{from.Network, link.AnswerTo(from.Asset, from.Seq, result)}
}
