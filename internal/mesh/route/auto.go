package route

// This file chooses, in the mode Auto, how each peer routes to this node.
//
// A link starts in Both, where it costs announcements. In Events it costs unwanted messages instead: those that match
// none of our interests. The receiver measures both, so the peer needs to know nothing of Auto.
//
// To enter Events, we announce a catch-all interest, and then defer the changes to ordinary interests. To leave it, we
// send the deferred changes, and then withdraw the catch-all. The peer applies changes in order, so its table covers
// our subscriptions at every step. It sends a message once however many interests match, so none is repeated.

import (
	"maps"
	"math"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	// announcementMargin is by how many messages Both must have cost more than Events before a link leaves it.
	announcementMargin = 48
	// unwantedMargin is the least by which Events must have cost more than Both. See autoLink.leavingCost.
	unwantedMargin = 16
	// bytesPerMessage is how much of an unwanted payload counts as one more message.
	bytesPerMessage = 4 << 10
	// minBothTicks is how long a link that has returned to Both stays there.
	minBothTicks = 60
	// halfLifeTicks is how fast the rate of unwanted messages is discounted in Both, where it cannot be measured.
	halfLifeTicks = 600
	// maxIdleTicks is how long a link stays in Events with no change to defer. Both is the better mode to rest in,
	// because the peer then queues only wanted messages if the link goes down.
	maxIdleTicks = 3600
)

// autoLink is what has been measured of one peer, and the mode that follows from it.
type autoLink struct {
	events bool // the link is in Events, and otherwise in Both
	// excess is how many more messages the link's mode has cost than the other would have, since it was last ahead.
	excess float64

	// These fields are used in Both.
	unwantedRate float64 // for each tick, as last measured in Events
	stayTicks    int     // until the link may change mode again

	// These fields are used in Events.
	unwanted      float64 // since excess was last zero
	unwantedTicks int     // the length of that period
	idleTicks     int
	recentChanges float64       // about how many were deferred in the last minBothTicks
	deferred      map[id]Change // how our interests differ from those that the peer holds
	staleBytes    int           // the cost of the facts whose removal is deferred
}

// RequestedMode is the mode in which a peer is asked to route to this node. It is never Auto.
func (r *Router) RequestedMode(p *Peer) Mode {
	switch {
	case r.config.Mode != Auto:
		return r.config.Mode
	case p.auto.events:
		return Events
	}
	return Both
}

// Received measures a message from a peer, who published it on remoteTopic. Leave out a message for which this node
// was picked for a shared subscription, since every mode sends that.
func (r *Router) Received(p *Peer, remoteTopic string, m *mqtt.Message) {
	link := &p.auto
	if !link.events || m.Retain || p.member.announced.matches(remoteTopic, m.Place) {
		return
	}
	if link.excess == 0 {
		link.unwanted, link.unwantedTicks = 0, 0
	}
	cost := float64(1 + len(m.Payload)/bytesPerMessage)
	link.excess += cost
	link.unwanted += cost
	if link.excess > unwantedMargin+2*link.leavingCost() {
		r.leaveEvents(p)
	}
}

// leavingCost is what a return to Both commits a link to: the deferred changes, and those of its shortest stay.
// Events must have lost twice that, so that neither chance nor a short burst makes the link flap.
func (link *autoLink) leavingCost() float64 { return float64(len(link.deferred)) + link.recentChanges }

// tickAuto lets a second pass on a link.
func (r *Router) tickAuto(p *Peer) {
	link := &p.auto
	if link.events {
		link.unwantedTicks++
		link.idleTicks++
		link.recentChanges *= 1 - 1.0/minBothTicks
		if link.idleTicks > maxIdleTicks {
			r.leaveEvents(p)
		}
		return
	}
	link.stayTicks = max(link.stayTicks-1, 0)
	link.excess = max(link.excess-link.unwantedRate, 0)
	link.unwantedRate *= 1 - math.Ln2/halfLifeTicks
}

// deferChange measures a change to an ordinary interest, and reports whether it is held back from the peer.
func (r *Router) deferChange(p *Peer, c Change) bool {
	link := &p.auto
	if !link.events {
		if !p.Linked { // Nothing can be measured, and the peer would fill its outbox with unwanted messages.
			return false
		}
		link.excess++
		if link.excess <= announcementMargin || link.stayTicks > 0 {
			return false
		}
		r.enterEvents(p)
	}
	link.excess, link.idleTicks = max(link.excess-1, 0), 0
	link.recentChanges++
	// An ordinary interest is only ever added and removed, so a second change undoes the first.
	if earlier, found := link.deferred[c.fact.id]; found {
		delete(link.deferred, c.fact.id)
		if earlier.Gone {
			link.staleBytes -= c.fact.cost()
		}
		return true
	}
	if c.Gone {
		if link.staleBytes+c.fact.cost() > r.config.Limit/8 { // Stale facts count towards the peer's limit.
			return false
		}
		link.staleBytes += c.fact.cost()
	}
	link.deferred[c.fact.id] = c
	return true
}

func (r *Router) enterEvents(p *Peer) {
	p.auto = autoLink{events: true, deferred: map[id]Change{}}
	r.announceMode(p)
}

func (r *Router) leaveEvents(p *Peer) {
	changes := sortChanges(slices.Collect(maps.Values(p.auto.deferred)))
	p.auto = autoLink{unwantedRate: p.auto.unwanted / float64(p.auto.unwantedTicks+1), stayTicks: minBothTicks}
	for _, c := range changes {
		r.config.Announce(p, c)
	}
	r.announceMode(p)
}

// announceMode sends a peer its link's new mode, and adds or withdraws the catch-all interests.
func (r *Router) announceMode(p *Peer) {
	for _, o := range r.standing {
		switch {
		case o.member != p.member:
		case o.fact.catchAll && !p.auto.events:
			r.withdraw(o, p)
		case o.fact.catchAll, o.fact.id.kind() == KindNode:
			r.announceOffer(o, p)
		}
	}
}
