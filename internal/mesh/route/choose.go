package route

// This file is on the path of every message. It allocates nothing once its scratch has grown.

import (
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Target is a peer that gets a message.
type Target struct {
	Peer *Peer
	// Groups are the shared subscriptions for which this peer, and no other node of its member, takes the message.
	Groups []string
}

// choice is the scratch of one call to Choose.
type choice struct {
	turn    uint64 // counts the calls
	message *mqtt.Message
	allowed func(*Peer) bool
	targets []Target
	buckets []*bucket
	found   []*entry
	matched []*group
}

// decision is what is known about a peer and the message in hand.
type decision struct {
	turn             uint64 // the other fields hold only in this turn
	covered, allowed answer
	target           int // its position in the targets, counting from 1
}

type answer byte

const (
	unasked answer = iota
	yes
	no
)

func answerOf(b bool) answer {
	if b {
		return yes
	}
	return no
}

// Choose returns the peers that get a message from a client of this node. The result holds until the next call.
//
// local are this node's shared subscriptions that match; it marks those that a peer takes instead. allowed applies the
// sharing rules, and nil allows all. It is asked at most once for each peer, and only if the peer wants the message.
// Every peer wants a retained message.
func (r *Router) Choose(m *mqtt.Message, local []mqtt.GroupRoute, allowed func(*Peer) bool) []Target {
	r.turn++
	r.message, r.allowed, r.targets, r.matched = m, allowed, r.targets[:0], r.matched[:0]
	if m.Retain {
		for _, p := range r.peers {
			r.send(p)
		}
	}
	r.buckets = r.interests.Match(m.Topic, r.buckets[:0])
	for _, b := range r.buckets {
		r.search(b)
	}
	if r.outside(m.Place) {
		r.fallBack()
	}
	if len(r.matched) > 0 {
		r.pick(local)
	}
	r.message, r.allowed = nil, nil
	return r.targets
}

func (r *Router) search(b *bucket) {
	for _, c := range b.plain {
		for _, e := range c.entries {
			if r.reaches(e) {
				r.send(c.peer)
				break
			}
		}
	}
	for _, e := range b.shared {
		r.consider(e)
	}
	if b.fenced != nil {
		r.found = b.fenced.Search(r.message.Place, r.found[:0])
		for _, e := range r.found {
			r.consider(e)
		}
	}
}

// consider takes an interest whose filter and fence the message has passed.
func (r *Router) consider(e *entry) {
	switch {
	case e.group != nil:
		if r.reaches(e) && r.allows(e.peer) {
			r.nominate(e)
		}
	case r.decisionFor(e.peer).target == 0 && r.reaches(e):
		r.send(e.peer)
	}
}

// reaches reports whether a subscriber behind the entry can be inside the message's fence.
func (r *Router) reaches(e *entry) bool {
	fence := r.message.Fence
	if fence == nil {
		return true
	}
	if e.fact.exact {
		location := e.peer.lookup(e.fact.subscriber)
		return location != nil && fence.Contains(location.fact.place)
	}
	v := r.decisionFor(e.peer)
	if v.covered == unasked {
		v.covered = answerOf(e.peer.coverage.meets(fence))
	}
	return v.covered == yes
}

// fallBack serves a publisher outside our area. Until a peer has echoed the publisher's cell, we may lack its
// interests for that place, so it gets whatever its coverage admits.
func (r *Router) fallBack() {
	var echo id
	if c := r.clients[r.message.From]; c != nil && c.cell != 0 && c.circle.Contains(r.message.Place) {
		echo = cellID(KindEcho, c.cell)
	}
	for _, entries := range r.fallbacks.Match(r.message.Topic, make([]*list[*entry], 0, 4)) {
		for _, e := range *entries {
			if e.peer.lookup(echo) == nil {
				r.consider(e)
			}
		}
	}
}

func (r *Router) decisionFor(p *Peer) *decision {
	if p.turn != r.turn {
		p.decision = decision{turn: r.turn}
	}
	return &p.decision
}

func (r *Router) allows(p *Peer) bool {
	v := r.decisionFor(p)
	if v.allowed == unasked {
		v.allowed = answerOf(r.allowed == nil || r.allowed(p))
	}
	return v.allowed == yes
}

// send makes a peer a target, if the rules allow it.
func (r *Router) send(p *Peer) {
	if !r.allows(p) || p.target != 0 {
		return
	}
	n := len(r.targets)
	if n == cap(r.targets) {
		r.targets = append(r.targets, Target{})
	}
	r.targets, p.target = r.targets[:n+1], n+1
	r.targets[n] = Target{Peer: p, Groups: r.targets[n].Groups[:0]}
}
