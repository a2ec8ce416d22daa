package route

// This file says which facts may be announced to each member. Each function below replaces one owner's offers, and acquires
// the new ones before it releases the old, so that what stays is not announced again and nothing is missed in between.

import (
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// offer is a fact that is announced to the nodes of one member, if they have a use for it.
type offer struct {
	position
	fact        *fact
	member      *member
	client      *client // whose location the fact needs, if any
	refs        int
	announcedTo peerSet
	indexed     *geo.Entry[*offer] // in member.announced, if it has a fence
}

func (r *Router) offerStanding() {
	old := r.standing
	r.standing = nil
	for _, m := range r.members {
		node := &fact{id: id{byte(KindNode)}, mode: r.config.Mode, area: r.config.Area}
		if m.own {
			node.listeners = r.config.Listeners[:min(len(r.config.Listeners), maxListeners)]
		}
		r.standing = append(r.standing, r.acquire(m, node, nil))
		if r.config.Mode == Events {
			r.standing = r.acquireEverything(r.standing, m, KindInterest, false)
		} else {
			r.standing = r.acquireEverything(r.standing, m, KindFallback, false)
		}
		if r.config.Mode == Auto {
			r.standing = r.acquireEverything(r.standing, m, KindInterest, true)
		}
	}
	r.release(old)
}

func (r *Router) offerCell(c *client) {
	old := c.offers
	c.offers = nil
	if c.cell != 0 {
		for _, m := range r.members {
			c.offers = append(c.offers, r.acquire(m, &fact{id: cellID(KindCell, c.cell)}, nil))
		}
	}
	r.release(old)
}

func (r *Router) offerSubscription(s *subscription) {
	old := s.offers
	s.offers = nil
	if fence := s.interest.Fence.Around(s.client.place()); !fence.Empty() {
		for _, m := range r.members {
			r.acquireInterests(s, m, fence)
		}
	}
	r.release(old)
}

func (r *Router) acquireInterests(s *subscription, m *member, fence *geo.Fence) {
	shape := fact{fence: fence, group: s.interest.Group, online: r.online[s.interest.Group], exact: m.own && r.exact(s.interest)}
	var located *client
	switch {
	case shape.exact && s.client.location != nil:
		located, shape.subscriber = s.client, s.client.location.id
	case fence.Moves():
		shape.fence = s.updateCover()
	}
	for _, filter := range r.config.RemoteFilters(m.name, s.interest.Filter) {
		if topic.Reserved(filter) {
			continue
		}
		f := shape
		f.filter = filter
		r.assignID(&f, KindInterest)
		switch {
		case r.fits(m, &f):
			s.offers = append(s.offers, r.acquire(m, &f, located))
		case f.group == "":
			s.offers = r.acquireEverything(s.offers, m, KindInterest, false)
			return
		}
	}
}

// fits keeps what we announce well within what a peer accepts. An ordinary subscription that does not fit asks for
// everything instead, which a shared one cannot, so those get more room.
func (r *Router) fits(m *member, f *fact) bool {
	room := r.config.Limit / 2
	if f.group != "" {
		room += r.config.Limit / 4
	}
	return m.offers[f.id] != nil || m.bytes+f.offeredCost() <= room
}

// offeredCost counts the location that an interest brings with it.
func (f *fact) offeredCost() int {
	if f.subscriber != (id{}) {
		return f.cost() + new(fact).cost()
	}
	return f.cost()
}

// acquireEverything appends an offer for each filter that the member may send us.
func (r *Router) acquireEverything(offers []*offer, m *member, kind Kind, catchAll bool) []*offer {
	for _, filter := range r.config.RemoteFilters(m.name, "#") {
		if f := (&fact{filter: filter, catchAll: catchAll}); !topic.Reserved(filter) {
			r.assignID(f, kind)
			offers = append(offers, r.acquire(m, f, nil))
		}
	}
	return offers
}

// assignID gives a fact its id. That leaves out whether it is online and where its fence has moved to.
func (r *Router) assignID(f *fact, kind Kind) {
	r.identity = f.appendInterest(r.identity[:0], 0, f.fence.Around(nil))
	if f.catchAll { // It must not share its id with a subscription to the same filter.
		r.identity = append(r.identity, 0)
	}
	f.id = hashID(kind, r.identity)
}

// acquire counts one more reference to a fact, and announces it if it is new or has changed.
func (r *Router) acquire(m *member, f *fact, located *client) *offer {
	o := m.offers[f.id]
	switch {
	case o == nil:
		o = &offer{fact: f, member: m, client: located}
		m.offers[f.id] = o
		m.offerList.add(o)
		m.bytes += f.offeredCost()
		if r.isAutoInterest(f) {
			m.announced.add(o)
		}
	case o.fact.online == f.online && (!f.fence.Moves() || o.fact.fence.Equal(f.fence)):
		o.refs++
		return o
	}
	o.fact = f
	o.refs++
	for _, p := range m.peers {
		if p.needs(f) {
			r.announceOffer(o, p)
		} else {
			r.withdraw(o, p)
		}
	}
	return o
}

func (r *Router) release(offers []*offer) {
	for _, o := range offers {
		o.refs--
		if o.refs > 0 {
			continue
		}
		delete(o.member.offers, o.fact.id)
		o.member.offerList.remove(o)
		o.member.bytes -= o.fact.offeredCost()
		if r.isAutoInterest(o.fact) {
			o.member.announced.remove(o)
		}
		for _, p := range o.member.peers {
			r.withdraw(o, p)
		}
	}
}
