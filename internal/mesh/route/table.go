package route

// This file holds what peers have announced.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
)

// MaxBytes bounds the memory that one peer's facts can take: about 800,000 plain interests. A node that follows the
// protocol stays below it, however many subscriptions it has.
const MaxBytes = 256 << 20

// ErrTooMuch is the error for a peer that announces more than MaxBytes.
var ErrTooMuch = errors.New("the peer has announced more than a node may")

type table struct {
	interests match.Tree[bucket]
	fallbacks match.Tree[list[*entry]]
}

// entry is one peer's fact.
type entry struct {
	position
	peer    *Peer
	fact    *fact
	group   *group
	indexed *geo.Entry[*entry]
}

// bucket holds the interests in one filter.
type bucket struct {
	fenced *geo.Index[*entry] // nil if it would be empty
	shared list[*entry]       // those of the others that are shared
	plain  []peerInterests    // the rest
}

// peerInterests is one peer's plain interests in a filter. The first that passes settles it.
type peerInterests struct {
	peer    *Peer
	entries list[*entry]
}

// lookup returns the peer's fact with this id, or nil.
func (p *Peer) lookup(i id) *entry {
	if e := p.facts[i]; e != nil {
		return e
	}
	return p.previous[i]
}

// Apply records a change that a peer announced. It changes nothing if it returns an error. After a run of changes,
// call Advance until it reports that it is done.
func (r *Router) Apply(p *Peer, c Change) error {
	f, e := c.fact, p.lookup(c.fact.id)
	if c.Gone {
		if e != nil {
			r.remove(e)
		}
		return nil
	}
	bytes, previousBytes := p.bytes+f.cost(), p.previousBytes
	if e != nil {
		bytes -= e.fact.cost()
	}
	if p.previous[f.id] != nil {
		previousBytes -= e.fact.cost()
	}
	if bytes-previousBytes > r.config.Limit {
		return fmt.Errorf("%w: its interests would take over %d bytes", ErrTooMuch, r.config.Limit)
	}
	p.bytes, p.previousBytes = bytes, previousBytes
	delete(p.previous, f.id)
	switch {
	case e == nil:
		e = &entry{peer: p, fact: f}
		r.index(e)
	case c.Kind() == KindCell: // There is nothing about it that can change.
	case e.indexed != nil && f.fence != nil && e.fact.filter == f.filter && e.fact.group == f.group:
		e.fact = f
		r.interests.Get(f.filter).fenced.Move(e.indexed, f.fence)
	default:
		r.unindex(e)
		e.fact = f
		r.index(e)
	}
	p.facts[f.id] = e
	return nil
}

// forget drops all that a peer has announced.
func (r *Router) forget(p *Peer) {
	for _, e := range p.previous {
		r.remove(e)
	}
	for _, e := range p.facts {
		r.remove(e)
	}
}

func (r *Router) remove(e *entry) {
	r.unindex(e)
	p, f := e.peer, e.fact
	if p.previous[f.id] != nil {
		p.previousBytes -= f.cost()
	}
	delete(p.previous, f.id)
	delete(p.facts, f.id)
	p.bytes -= f.cost()
}

func (r *Router) index(e *entry) {
	p, f := e.peer, e.fact
	switch f.id.kind() {
	case KindNode:
		same := f.area == nil && p.coverage.area == nil || fenceOf(f.area) != nil && fenceOf(f.area).Equal(fenceOf(p.coverage.area))
		p.mode, p.coverage.area, p.listeners = f.mode, f.area, f.listeners
		if !same {
			p.startRescan(nil)
		}
	case KindCell:
		circle, was := around(f.id.cell(), 0), p.coverage.everywhere()
		p.coverage.cells[f.id.cell()] = circle
		p.cellChanged(circle, was)
		if p.rescan.unechoed == nil {
			p.rescan.unechoed = map[s2.CellID]bool{}
		}
		p.rescan.unechoed[f.id.cell()] = true
	case KindFallback:
		r.fallbacks.Ensure(f.filter).add(e)
	case KindInterest:
		p.interests++
		e.group = p.member.join(f.group)
		r.interests.Ensure(f.filter).add(e)
	case KindLocation, KindEcho: // These are looked up by their ids.
	}
}

func (r *Router) unindex(e *entry) {
	p, f := e.peer, e.fact
	switch f.id.kind() {
	case KindCell:
		if !p.rescan.unechoed[f.id.cell()] {
			r.announce(p, Change{fact: &fact{id: cellID(KindEcho, f.id.cell())}, Gone: true})
		}
		delete(p.rescan.unechoed, f.id.cell())
		circle, was := p.coverage.cells[f.id.cell()], p.coverage.everywhere()
		delete(p.coverage.cells, f.id.cell())
		p.cellChanged(circle, was)
	case KindFallback:
		entries := r.fallbacks.Get(f.filter)
		entries.remove(e)
		if len(*entries) == 0 {
			r.fallbacks.Delete(f.filter)
		}
	case KindInterest:
		p.interests--
		b := r.interests.Get(f.filter)
		b.remove(e)
		if b.fenced == nil && len(b.shared) == 0 && len(b.plain) == 0 {
			r.interests.Delete(f.filter)
		}
		p.member.leave(e.group)
	case KindNode, KindLocation, KindEcho:
	}
}

// cellChanged starts the rescan that a cell needs when it is added or removed.
func (p *Peer) cellChanged(circle *geo.Fence, wasEverywhere bool) {
	switch {
	case wasEverywhere != p.coverage.everywhere():
		p.startRescan(nil)
	case !wasEverywhere:
		p.startRescan(circle)
	}
}

func (b *bucket) add(e *entry) {
	switch {
	case e.fact.fence != nil:
		if b.fenced == nil {
			b.fenced = new(geo.Index[*entry])
		}
		e.indexed = b.fenced.Add(e.fact.fence, e)
	case e.group != nil:
		b.shared.add(e)
	default:
		i := b.indexOfPeer(e.peer)
		if i < 0 {
			i, b.plain = len(b.plain), append(b.plain, peerInterests{peer: e.peer})
		}
		b.plain[i].entries.add(e)
	}
}

func (b *bucket) remove(e *entry) {
	switch {
	case e.indexed != nil:
		b.fenced.Remove(e.indexed)
		if b.fenced.Len() == 0 {
			b.fenced = nil
		}
		e.indexed = nil
	case e.group != nil:
		b.shared.remove(e)
	default:
		i := b.indexOfPeer(e.peer)
		b.plain[i].entries.remove(e)
		if len(b.plain[i].entries) == 0 {
			b.plain = slices.Delete(b.plain, i, i+1)
		}
	}
}

func (b *bucket) indexOfPeer(p *Peer) int {
	return slices.IndexFunc(b.plain, func(c peerInterests) bool { return c.peer == p })
}
