package asset

// Containment. A packed asset always has the holder and the location of its container, and no offer, lease or waiting
// update. When the container moves, each asset in it gets a new version and an event, so its history, receipts and
// indexes need no knowledge of containers. The limits on a container's load bound the work of that.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// ContentChange is the next version of an asset that a step on its container changes, with the name of its event.
type ContentChange struct {
	Event op.Name
	After *op.Asset
}

// Containers lists the assets that a is packed in, from the innermost to the outermost.
func Containers(w World, a *op.Asset) (containers []*op.Asset) {
	for a.Parent != "" {
		if a = w.Asset(a.Parent); a == nil {
			break // Only a store that has failed loses an asset.
		}
		containers = append(containers, a)
	}
	return containers
}

// Outermost is the last of the Containers of a, or a itself if there are none.
func Outermost(w World, a *op.Asset) *op.Asset {
	if containers := Containers(w, a); len(containers) > 0 {
		return containers[len(containers)-1]
	}
	return a
}

// AllContents lists the assets in a container at all levels, the outer levels first, and counts those levels.
func AllContents(w World, container *op.Asset) (all []*op.Asset, levels int) {
	all = w.Contents(container)
	for next := 0; next < len(all); levels++ {
		for end := len(all); next < end; next++ {
			all = append(all, w.Contents(all[next])...)
		}
	}
	return all, levels
}

// Pack puts assets into this one.
func Pack(s *Step, a *op.Asset) *op.Refusal {
	chain, refusal := s.checkMayRepack(a)
	if refusal != nil {
		return refusal
	}
	outermost := chain[len(chain)-1]
	for _, id := range s.Assets {
		if slices.ContainsFunc(chain, func(c *op.Asset) bool { return c.Asset == id }) {
			return op.Refuse(op.Cycle, "%s cannot go into %s, because it would contain itself", canon.Quote(id), canon.Quote(a.Asset))
		}
		item := s.World.Asset(id)
		if refusal := checkPackable(item, a); refusal != nil {
			return withAssetID(id, refusal)
		}
		s.addLoad(chain, s.loadWith(item))
		if refusal := s.checkLoad(outermost); refusal != nil {
			return refusal
		}
		inside, levels := AllContents(s.World, item)
		if len(chain)+1+levels > op.MaxNesting {
			return op.Refuse(op.TooLarge, "packing %s would nest assets more than %d levels deep", canon.Quote(id), op.MaxNesting)
		}
		if outermost.Lease != nil {
			if refusal := s.checkLeasable(append(inside, item)); refusal != nil {
				return refusal
			}
		}
		packed := s.changeContent(op.Packed, item)
		packed.Parent, packed.Location = a.Asset, a.Location
		if !samePlace(item.Location, a.Location) {
			s.carry(packed)
		}
	}
	a.Contains += uint64(len(s.Assets))
	return nil
}

func checkPackable(item, container *op.Asset) *op.Refusal {
	switch {
	case item == nil:
		return op.Refuse(op.NotFound, "there is no such asset: create it first")
	case item.Closed:
		return op.Refuse(op.Closed, "the asset is closed, and that is final")
	case item.Export != nil:
		return exported(item)
	case item.Holder != container.Holder:
		return op.Refuse(op.NotHolder, "%s holds it, and %s the container: both must have the same holder", item.Holder, container.Holder)
	case item.Lease != nil:
		return op.Refuse(op.Leased, "it is held on a lease, and may have to return to %s on its own", item.Lease.From)
	}
	return cmp.Or(notPacked(item), noOpenOffer(item), notPending(item))
}

// Unpack takes assets out of this one. They stay with its holder, at its location.
func Unpack(s *Step, a *op.Asset) *op.Refusal {
	if _, refusal := s.checkMayRepack(a); refusal != nil {
		return refusal
	}
	items := make([]*op.Asset, len(s.Assets))
	for i, id := range s.Assets {
		switch items[i] = s.World.Asset(id); {
		case items[i] == nil:
			return op.Refuse(op.NotFound, "there is no asset %s", canon.Quote(id))
		case items[i].Parent != a.Asset:
			return op.Refuse(op.NotPacked, "%s is not packed directly in %s", canon.Quote(id), canon.Quote(a.Asset))
		}
	}
	s.takeOut(a, items)
	return nil
}

// checkMayRepack checks that the actor may change what a contains, and returns a with the assets that it is packed in.
// Nothing goes in or out while an offer is open, so that whoever accepts gets what was offered.
func (s *Step) checkMayRepack(a *op.Asset) ([]*op.Asset, *op.Refusal) {
	if refusal := s.checkMayChange(a); refusal != nil {
		return nil, refusal
	}
	chain := append([]*op.Asset{a}, Containers(s.World, a)...)
	outermost := chain[len(chain)-1]
	return chain, withAssetID(outermost.Asset, noOpenOffer(outermost))
}

func (s *Step) takeOut(a *op.Asset, items []*op.Asset) {
	if len(items) == 0 {
		return
	}
	var change row.Load
	for _, item := range items {
		change = change.Minus(s.loadWith(item))
		s.changeContent(op.Unpacked, item).Parent = ""
	}
	s.addLoad(append(Containers(s.World, a), a), change)
	a.Contains -= uint64(len(items))
}

// updateContainment runs after every op. It moves the contents with the asset, and adds its growth to the loads of its containers.
func (s *Step) updateContainment(before, a *op.Asset) *op.Refusal {
	if before == nil {
		return nil
	}
	// An op that has set ContentChanges has dealt with the contents itself.
	if len(s.ContentChanges) == 0 && (a.Holder != before.Holder || !samePlace(a.Location, before.Location)) {
		s.carry(a)
	}
	growth := dataBytes(a) - dataBytes(before)
	if a.Parent == "" || growth == 0 {
		return nil
	}
	s.addLoad(Containers(s.World, a), row.Load{Bytes: growth})
	return s.checkLoad(Outermost(s.World, a))
}

// carry gives everything in a container the container's holder and location.
func (s *Step) carry(container *op.Asset) {
	inside, _ := AllContents(s.World, container)
	for _, item := range inside {
		carried := s.changeContent(op.Carried, item)
		carried.Holder, carried.Location = container.Holder, container.Location
	}
}

// changeContent returns the next version of an asset in a container, for the caller to change.
func (s *Step) changeContent(event op.Name, item *op.Asset) *op.Asset {
	next := *item
	next.Version, next.Updated = item.Version+1, s.Now
	s.ContentChanges = append(s.ContentChanges, ContentChange{Event: event, After: &next})
	return &next
}

// dataBytes is the size of the part of an asset that has no small limit of its own.
func dataBytes(a *op.Asset) int { return len(a.Data) + privateBytes(a.Private) + privateBytes(a.Files) }

// loadWith is what an asset adds to its containers' loads: itself and its contents.
func (s *Step) loadWith(item *op.Asset) row.Load {
	own := row.Load{Assets: 1, Bytes: dataBytes(item)}
	if item.Contains == 0 {
		return own
	}
	return own.Plus(s.World.Load(item.Asset))
}

func (s *Step) addLoad(containers []*op.Asset, change row.Load) {
	for _, container := range containers {
		load, changed := s.Loads[container.Asset]
		if !changed {
			load = s.World.Load(container.Asset)
		}
		s.setLoad(container.Asset, load.Plus(change))
	}
}

func (s *Step) checkLoad(container *op.Asset) *op.Refusal {
	if load := s.Loads[container.Asset]; load.Assets > op.MaxContents || load.Bytes > op.MaxContentsBytes {
		return op.Refuse(op.TooLarge, "%s would hold more than %d assets or %d bytes of their data, at all levels: use a second container",
			canon.Quote(container.Asset), op.MaxContents, op.MaxContentsBytes)
	}
	return nil
}

func notPacked(a *op.Asset) *op.Refusal {
	if a.Parent != "" {
		return op.Refuse(op.InContainer, "the asset is packed in %s: act on that, or unpack it first", canon.Quote(a.Parent))
	}
	return nil
}

// withAssetID names the asset that a refusal, which may be nil, concerns.
func withAssetID(id string, refusal *op.Refusal) *op.Refusal {
	if refusal == nil {
		return nil
	}
	return op.Refuse(refusal.Code, "%s: %s", canon.Quote(id), refusal.Detail)
}

func samePlace(a, b *op.Location) bool { return a == b || a != nil && b != nil && *a == *b }
