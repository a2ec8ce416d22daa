package aop

import (
	"cmp"
	"slices"
)

const (
	// StallTicks is how long a source may send nothing while some peer has more, before another takes its place.
	StallTicks = 3
	// gapTicks is how long a gap is put off, in case a peer turns up that has the entries.
	gapTicks = 2
	// maxStalls is how often a peer that claims to have the next entry is preferred to one that offers a gap.
	maxStalls = 10
)

// Sources picks the one peer from which a log is received, while the others only offer it. The zero value has no
// peers.
type Sources struct {
	peers   []*source
	current *source
	have    uint64 // our head at the last tick
	idle    int    // ticks for which it has stood still while a peer had more
}

type source struct {
	name       string
	producer   bool
	base, head uint64
	stalls     int
}

// Announce records what a peer offers.
func (s *Sources) Announce(peer string, producer bool, base, head uint64) {
	i := slices.IndexFunc(s.peers, func(p *source) bool { return p.name == peer })
	if i < 0 {
		i, s.peers = len(s.peers), append(s.peers, &source{name: peer, producer: producer})
	}
	s.peers[i].base, s.peers[i].head = base, head
}

// Forget drops a peer that has gone, or has withdrawn its offer.
func (s *Sources) Forget(peer string) {
	s.peers = slices.DeleteFunc(s.peers, func(p *source) bool { return p.name == peer })
	if s.current != nil && s.current.name == peer {
		s.current = nil
	}
}

// Len is the number of peers that offer the log.
func (s *Sources) Len() int { return len(s.peers) }

// Ahead reports whether some peer has more than we have.
func (s *Sources) Ahead(have uint64) bool {
	return slices.ContainsFunc(s.peers, func(p *source) bool { return p.head > have })
}

// Stuck reports whether the peers that claim to have more have long sent none of it.
func (s *Sources) Stuck() bool { return s.idle > StallTicks*maxStalls }

// Tick is called about once a second, with our head.
func (s *Sources) Tick(have uint64) {
	if have != s.have || !s.Ahead(have) {
		s.have, s.idle = have, 0
		return
	}
	s.idle++
	if s.idle%StallTicks == 0 && s.current != nil {
		if s.current.head > have {
			s.current.stalls++
		}
		s.current = nil
	}
}

// Pick returns the peer to take the log from, or "".
func (s *Sources) Pick(have uint64) string {
	if len(s.peers) == 0 {
		return ""
	}
	best := slices.MinFunc(s.peers, func(a, b *source) int {
		return cmp.Or(first(a.head > have, b.head > have), cmp.Compare(a.skip(have), b.skip(have)),
			cmp.Compare(a.stalls, b.stalls), first(a.producer, b.producer), cmp.Compare(b.head, a.head))
	})
	switch {
	case best.base > have && s.idle < gapTicks:
	case s.current == nil, best.producer && best.stalls == 0: // The producer is never behind a relay.
		s.current = best
	}
	if s.current == nil {
		return ""
	}
	return s.current.name
}

// skip is how many entries we would lose by taking the log from this peer.
func (p *source) skip(have uint64) uint64 {
	if p.stalls >= maxStalls {
		return maxNumber
	}
	return max(p.base, have) - have
}

// first orders true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
