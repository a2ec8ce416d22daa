package route

// This file does the work that a peer's changes cause and that grows with the size of a table. It is done in short
// steps, so that the caller can release its lock between them.

import (
	"maps"
	"slices"

	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
)

const (
	// stepSize is the most offers or facts that one call to Advance looks at.
	stepSize = 256
	// simpleAreaBytes is the size of an area that is quick to test. A larger one gets shorter steps.
	simpleAreaBytes = 8 << 10
)

// rescan is a pass over a member's offers, which follows a change to the coverage of one of its peers.
type rescan struct {
	// remaining counts the offers at the start of the list that are still to be checked. The pass runs backwards,
	// because a removal moves the last offer forward, which then is checked twice rather than never.
	remaining int
	within    *geo.Fence         // holds all that has changed; nil is everywhere
	unechoed  map[s2.CellID]bool // the peer's new cells, which are echoed when the pass ends
}

// startRescan records that a peer's coverage has changed within a fence. Any number of changes share one pass.
func (p *Peer) startRescan(within *geo.Fence) {
	if p.rescan.remaining > 0 {
		within = nil
	}
	p.rescan.remaining, p.rescan.within = len(p.member.offerList), within
}

// Advance does one step of the work that Apply and EndSnapshot have left, and reports whether there is more.
func (r *Router) Advance(p *Peer) (more bool) {
	if len(p.previous) > 0 && !p.inSnapshot {
		r.removePrevious(p)
		return true
	}
	scan, offers := &p.rescan, p.member.offerList
	end := min(scan.remaining, len(offers))
	step := max(stepSize/(1+p.Area().Size()/simpleAreaBytes), 1)
	scan.remaining = max(end-step, 0)
	for _, o := range offers[scan.remaining:end] {
		switch {
		case !scan.within.Intersects(o.fact.fence):
		case !p.needs(o.fact):
			r.withdraw(o, p)
		case !o.announcedTo.has(p):
			r.announceOffer(o, p)
		}
	}
	if scan.remaining > 0 || len(scan.unechoed) == 0 {
		return scan.remaining > 0
	}
	for _, cell := range slices.Sorted(maps.Keys(scan.unechoed)) {
		r.announce(p, Change{fact: &fact{id: cellID(KindEcho, cell)}})
	}
	scan.unechoed = nil
	return false
}

// BeginSnapshot starts to replace all of a peer's facts by those that are applied until EndSnapshot. The previous
// ones stay in force meanwhile, so that no message falls between the two sets.
func (r *Router) BeginSnapshot(p *Peer) {
	if len(p.previous) > len(p.facts) { // The last snapshot was given up. Copy the smaller set into the larger.
		p.facts, p.previous = p.previous, p.facts
	}
	maps.Copy(p.facts, p.previous)
	p.previous, p.previousBytes, p.inSnapshot = p.facts, p.bytes, true
	p.facts = map[id]*entry{}
}

// EndSnapshot lets Advance remove the facts that the snapshot did not repeat.
func (r *Router) EndSnapshot(p *Peer) { p.inSnapshot = false }

func (r *Router) removePrevious(p *Peer) {
	removed := 0
	for _, e := range p.previous {
		r.remove(e)
		removed++
		if removed == stepSize {
			return
		}
	}
	p.previous = nil
}

// Tick must be called about once a second.
func (r *Router) Tick() {
	if r.config.Mode != Auto {
		return
	}
	for _, p := range r.peers {
		r.tickAuto(p)
	}
}
