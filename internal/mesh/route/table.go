package route

// This file holds what peers have announced.

import (
	"errors"
	"fmt"
	"slices"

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
	peer  *Peer
	fact  *fact
	group *group
	filed *geo.Entry[*entry]
}

// bucket holds the interests in one filter.
type bucket struct {
	fenced *geo.Index[*entry] // nil if it would be empty
	shared list[*entry]       // those of the others that are shared
	plain  []crowd            // the rest
}

// crowd is one peer's plain interests in a filter. The first that passes settles it.
type crowd struct {
	peer    *Peer
	entries list[*entry]
}

// Apply takes in a change that a peer announced. It changes nothing if it returns an error.
func (r *Router) Apply(p *Peer, c Change) error {
	f, e := c.fact, p.facts[c.fact.id]
	if c.Gone {
		if e != nil {
			r.remove(e)
		}
		return nil
	}
	bytes := p.bytes + f.cost()
	if e != nil {
		bytes -= e.fact.cost()
	}
	if bytes > r.config.Limit {
		return fmt.Errorf("%w: its interests would take over %d bytes", ErrTooMuch, r.config.Limit)
	}
	switch p.bytes = bytes; {
	case e == nil:
		e = &entry{peer: p, fact: f}
		p.facts[f.id] = e
		r.file(e)
	case c.Kind() == KindCell: // There is nothing about it that can change.
	case e.filed != nil && f.fence != nil && e.fact.filter == f.filter && e.fact.group == f.group:
		e.fact = f
		r.interests.Get(f.filter).fenced.Move(e.filed, f.fence)
	default:
		r.unfile(e)
		e.fact = f
		r.file(e)
	}
	return nil
}

// Forget drops all that a peer has announced. Its mode and area still count until it announces others.
func (r *Router) Forget(p *Peer) {
	for _, e := range p.facts {
		r.remove(e)
	}
}

func (r *Router) remove(e *entry) {
	r.unfile(e)
	delete(e.peer.facts, e.fact.id)
	e.peer.bytes -= e.fact.cost()
}

func (r *Router) file(e *entry) {
	switch p, f := e.peer, e.fact; f.id.kind() {
	case KindNode:
		same := fenceOf(f.area) != nil && fenceOf(f.area).Equal(fenceOf(p.coverage.area))
		if p.mode, p.coverage.area, p.doors = f.mode, f.area, f.doors; !same {
			r.review(p, nil)
		}
	case KindCell:
		circle, was := around(f.id.cell(), 0), p.coverage.everywhere()
		p.coverage.cells[f.id.cell()] = circle
		r.reviewCell(p, circle, was)
		r.tell(p, Change{fact: &fact{id: cellID(KindEcho, f.id.cell())}})
	case KindFallback:
		r.fallbacks.Ensure(f.filter).add(e)
	case KindInterest:
		p.interests++
		e.group = p.member.join(f.group)
		r.interests.Ensure(f.filter).add(e)
	case KindLocation, KindEcho: // These are looked up by their ids.
	}
}

func (r *Router) unfile(e *entry) {
	switch p, f := e.peer, e.fact; f.id.kind() {
	case KindCell:
		r.tell(p, Change{fact: &fact{id: cellID(KindEcho, f.id.cell())}, Gone: true})
		circle, was := p.coverage.cells[f.id.cell()], p.coverage.everywhere()
		delete(p.coverage.cells, f.id.cell())
		r.reviewCell(p, circle, was)
	case KindFallback:
		entries := r.fallbacks.Get(f.filter)
		if entries.remove(e); len(*entries) == 0 {
			r.fallbacks.Delete(f.filter)
		}
	case KindInterest:
		p.interests--
		b := r.interests.Get(f.filter)
		if b.remove(e); b.fenced == nil && len(b.shared) == 0 && len(b.plain) == 0 {
			r.interests.Delete(f.filter)
		}
		p.member.leave(e.group)
	case KindNode, KindLocation, KindEcho:
	}
}

// reviewCell follows a cell's coming or going.
func (r *Router) reviewCell(p *Peer, circle *geo.Fence, wasEverywhere bool) {
	switch {
	case wasEverywhere != p.coverage.everywhere():
		r.review(p, nil)
	case !wasEverywhere:
		r.review(p, circle)
	}
}

func (b *bucket) add(e *entry) {
	switch {
	case e.fact.fence != nil:
		if b.fenced == nil {
			b.fenced = new(geo.Index[*entry])
		}
		e.filed = b.fenced.Add(e.fact.fence, e)
	case e.group != nil:
		b.shared.add(e)
	default:
		i := b.crowdOf(e.peer)
		if i < 0 {
			i, b.plain = len(b.plain), append(b.plain, crowd{peer: e.peer})
		}
		b.plain[i].entries.add(e)
	}
}

func (b *bucket) remove(e *entry) {
	switch {
	case e.filed != nil:
		if b.fenced.Remove(e.filed); b.fenced.Len() == 0 {
			b.fenced = nil
		}
		e.filed = nil
	case e.group != nil:
		b.shared.remove(e)
	default:
		i := b.crowdOf(e.peer)
		if b.plain[i].entries.remove(e); len(b.plain[i].entries) == 0 {
			b.plain = slices.Delete(b.plain, i, i+1)
		}
	}
}

func (b *bucket) crowdOf(p *Peer) int {
	return slices.IndexFunc(b.plain, func(c crowd) bool { return c.peer == p })
}
