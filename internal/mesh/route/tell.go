package route

// This file keeps each peer told of the offers that it has a use for.

import (
	"bytes"
	"slices"

	"github.com/waybill-broker/waybill/internal/geo"
)

// needs reports whether one of the peer's clients could publish for a fact. A shared subscription goes to every peer,
// since a fallback cannot stand in for it.
func (p *Peer) needs(f *fact) bool { return f.group != "" || p.coverage.meets(f.fence) }

func (r *Router) tell(p *Peer, c Change) {
	if p.synced {
		r.config.Tell(p, c)
	}
}

// give tells a peer of an offer, after the location that it needs.
func (r *Router) give(o *offer, p *Peer) {
	if c := o.client; c != nil && !o.told.has(p) {
		if c.told == nil {
			c.told = map[*Peer]int{}
		}
		if c.told[p]++; c.told[p] == 1 {
			r.tell(p, Change{fact: c.location})
		}
	}
	o.told.add(p)
	r.tell(p, Change{fact: o.fact})
}

// withhold undoes give, if there is anything to undo.
func (r *Router) withhold(o *offer, p *Peer) {
	if !o.told.has(p) {
		return
	}
	o.told.remove(p)
	r.tell(p, Change{fact: o.fact, Gone: true})
	if c := o.client; c != nil {
		if c.told[p]--; c.told[p] == 0 {
			delete(c.told, p)
			r.tell(p, Change{fact: &fact{id: o.fact.subscriber}, Gone: true})
		}
	}
}

// review follows a change to a peer's coverage, which lay within a fence.
func (r *Router) review(p *Peer, within *geo.Fence) {
	for _, o := range p.member.offers {
		switch {
		case !within.Intersects(o.fact.fence):
		case !p.needs(o.fact):
			r.withhold(o, p)
		case !o.told.has(p):
			r.give(o, p)
		}
	}
}

// Snapshot is all that a peer is being told, in an order in which it can be applied.
func (r *Router) Snapshot(p *Peer) []Change {
	var changes []Change
	for _, o := range p.member.offers {
		if o.told.has(p) {
			changes = append(changes, Change{fact: o.fact})
		}
	}
	for _, c := range r.clients {
		if c.told[p] > 0 {
			changes = append(changes, Change{fact: c.location})
		}
	}
	for cell := range p.coverage.cells {
		changes = append(changes, Change{fact: &fact{id: cellID(KindEcho, cell)}})
	}
	return sortChanges(changes)
}

// Sync starts to tell a peer of changes. First it tells it how the Snapshot differs from the facts that it was told
// earlier.
func (r *Router) Sync(p *Peer, told []Change) {
	p.synced = true
	stale := make(map[id]Change, len(told))
	for _, c := range told {
		if stale[c.fact.id] = c; c.Gone {
			delete(stale, c.fact.id)
		}
	}
	var news, gone []Change
	for _, c := range r.Snapshot(p) {
		if old, ok := stale[c.fact.id]; !ok || !bytes.Equal(old.Append(nil), c.Append(nil)) {
			news = append(news, c)
		}
		delete(stale, c.fact.id)
	}
	for _, c := range stale {
		gone = append(gone, Change{fact: c.fact, Gone: true})
	}
	slices.Reverse(sortChanges(gone))
	for _, c := range slices.Concat(news, gone) {
		r.tell(p, c)
	}
}
