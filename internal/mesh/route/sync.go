package route

// This file announces to each peer the offers that it has a use for.

import (
	"bytes"
	"slices"
)

// needs reports whether one of the peer's clients could publish for a fact. A shared subscription goes to every peer,
// since a fallback cannot stand in for it.
func (p *Peer) needs(f *fact) bool {
	if f.catchAll {
		return p.auto.events
	}
	return f.group != "" || p.coverage.meets(f.fence)
}

// announce sends a change to a peer, unless the peer is not synced yet or its link defers the change.
func (r *Router) announce(p *Peer, c Change) {
	if !p.synced || r.isAutoInterest(c.fact) && r.deferChange(p, c) {
		return
	}
	r.config.Announce(p, r.withLinkMode(p, c))
}

// isAutoInterest reports whether a fact is an ordinary interest of a node in the mode Auto.
func (r *Router) isAutoInterest(f *fact) bool {
	return r.config.Mode == Auto && f.id.kind() == KindInterest && f.group == "" && !f.catchAll
}

// withLinkMode replaces Auto, which is never sent, by the mode of the peer's link.
func (r *Router) withLinkMode(p *Peer, c Change) Change {
	if c.fact.mode == Auto {
		node := *c.fact
		node.mode = r.RequestedMode(p)
		c.fact = &node
	}
	return c
}

// announceOffer announces an offer to a peer, after the location that it needs.
func (r *Router) announceOffer(o *offer, p *Peer) {
	if c := o.client; c != nil && !o.announcedTo.has(p) {
		if c.announcedTo == nil {
			c.announcedTo = map[*Peer]int{}
		}
		c.announcedTo[p]++
		if c.announcedTo[p] == 1 {
			r.announce(p, Change{fact: c.location})
		}
	}
	o.announcedTo.add(p)
	r.announce(p, Change{fact: o.fact})
}

// withdraw undoes announceOffer, if there is anything to undo.
func (r *Router) withdraw(o *offer, p *Peer) {
	if !o.announcedTo.has(p) {
		return
	}
	o.announcedTo.remove(p)
	r.announce(p, Change{fact: o.fact, Gone: true})
	if c := o.client; c != nil {
		c.announcedTo[p]--
		if c.announcedTo[p] == 0 {
			delete(c.announcedTo, p)
			r.announce(p, Change{fact: &fact{id: o.fact.subscriber}, Gone: true})
		}
	}
}

// Snapshot is all the facts that a peer should hold of this node, in an order in which they can be applied.
func (r *Router) Snapshot(p *Peer) []Change {
	var changes []Change
	for _, o := range p.member.offerList {
		if _, deferred := p.auto.deferred[o.fact.id]; o.announcedTo.has(p) && !deferred {
			changes = append(changes, r.withLinkMode(p, Change{fact: o.fact}))
		}
	}
	for _, c := range p.auto.deferred {
		if c.Gone {
			changes = append(changes, Change{fact: c.fact})
		}
	}
	for _, c := range r.clients {
		if c.announcedTo[p] > 0 {
			changes = append(changes, Change{fact: c.location})
		}
	}
	for cell := range p.coverage.cells {
		if !p.rescan.unechoed[cell] {
			changes = append(changes, Change{fact: &fact{id: cellID(KindEcho, cell)}})
		}
	}
	return sortChanges(changes)
}

// Sync starts to announce changes to a peer. First it announces how the Snapshot differs from the changes that an
// earlier run has sent.
func (r *Router) Sync(p *Peer, sent []Change) {
	for r.Advance(p) {
	}
	p.synced = true
	stale := make(map[id]Change, len(sent))
	for _, c := range sent {
		stale[c.fact.id] = c
		if c.Gone {
			delete(stale, c.fact.id)
		}
	}
	var added, gone []Change
	for _, c := range r.Snapshot(p) {
		if old, ok := stale[c.fact.id]; !ok || !bytes.Equal(old.Append(nil), c.Append(nil)) {
			added = append(added, c)
		}
		delete(stale, c.fact.id)
	}
	for _, c := range stale {
		gone = append(gone, Change{fact: c.fact, Gone: true})
	}
	slices.Reverse(sortChanges(gone))
	for _, c := range slices.Concat(added, gone) {
		r.config.Announce(p, c)
	}
}
