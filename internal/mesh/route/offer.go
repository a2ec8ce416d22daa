package route

// This file says which facts each member may be told. Each function below replaces one holder's offers, and holds the
// new ones before it releases the old, so that what stays is not announced again and nothing is missed in between.

import (
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// offer is a fact that the nodes of one member are told, if they have a use for it.
type offer struct {
	fact    *fact
	member  *member
	client  *client // whose location the fact needs, if any
	holders int
	told    peerSet
}

func (r *Router) offerStanding() {
	old := r.standing
	r.standing = nil
	for _, m := range r.members {
		node := &fact{id: id{byte(KindNode)}, mode: r.config.Mode, area: r.config.Area}
		if m.own {
			node.doors = r.config.Doors[:min(len(r.config.Doors), maxDoors)]
		}
		r.standing = append(r.standing, r.hold(m, node, nil))
		if r.config.Mode == Events {
			r.standing = r.holdEverything(r.standing, m, KindInterest)
		} else {
			r.standing = r.holdEverything(r.standing, m, KindFallback)
		}
	}
	r.release(old)
}

func (r *Router) offerCell(c *client) {
	old := c.offers
	c.offers = nil
	if c.cell != 0 {
		for _, m := range r.members {
			c.offers = append(c.offers, r.hold(m, &fact{id: cellID(KindCell, c.cell)}, nil))
		}
	}
	r.release(old)
}

func (r *Router) offerSubscription(s *subscription) {
	old := s.offers
	s.offers = nil
	if fence := s.interest.Fence.Around(s.client.place()); !fence.Empty() {
		for _, m := range r.members {
			r.holdInterests(s, m, fence)
		}
	}
	r.release(old)
}

func (r *Router) holdInterests(s *subscription, m *member, fence *geo.Fence) {
	shape := fact{fence: fence, group: s.interest.Group, online: r.online[s.interest.Group], exact: m.own && r.exact(s.interest)}
	var located *client
	switch {
	case shape.exact && s.client.location != nil:
		located, shape.subscriber = s.client, s.client.location.id
	case fence.Moves():
		shape.fence = s.updateCover()
	}
	for _, filter := range r.config.Ask(m.name, s.interest.Filter) {
		if topic.Reserved(filter) {
			continue
		}
		f := shape
		f.filter = filter
		r.name(&f, KindInterest)
		switch {
		case r.fits(m, &f):
			s.offers = append(s.offers, r.hold(m, &f, located))
		case f.group == "":
			s.offers = r.holdEverything(s.offers, m, KindInterest)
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

// holdEverything appends an offer for each filter that the member may send us.
func (r *Router) holdEverything(offers []*offer, m *member, kind Kind) []*offer {
	for _, filter := range r.config.Ask(m.name, "#") {
		if f := (&fact{filter: filter}); !topic.Reserved(filter) {
			r.name(f, kind)
			offers = append(offers, r.hold(m, f, nil))
		}
	}
	return offers
}

// name gives a fact its id. That leaves out whether it is online and where its fence has moved to.
func (r *Router) name(f *fact, kind Kind) {
	r.identity = f.appendInterest(r.identity[:0], 0, f.fence.Around(nil))
	f.id = hashID(kind, r.identity)
}

// hold counts one more holder of a fact, and announces it if it is new or has changed.
func (r *Router) hold(m *member, f *fact, located *client) *offer {
	o := m.offers[f.id]
	switch {
	case o == nil:
		o = &offer{member: m, client: located}
		m.offers[f.id] = o
		m.bytes += f.offeredCost()
	case o.fact.online == f.online && (!f.fence.Moves() || o.fact.fence.Equal(f.fence)):
		o.holders++
		return o
	}
	o.fact = f
	o.holders++
	for _, p := range m.peers {
		if p.needs(f) {
			r.give(o, p)
		} else {
			r.withhold(o, p)
		}
	}
	return o
}

func (r *Router) release(offers []*offer) {
	for _, o := range offers {
		if o.holders--; o.holders > 0 {
			continue
		}
		delete(o.member.offers, o.fact.id)
		o.member.bytes -= o.fact.offeredCost()
		for _, p := range o.member.peers {
			r.withhold(o, p)
		}
	}
}
