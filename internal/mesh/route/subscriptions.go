package route

// This file turns the node's subscriptions, and the moves of its clients, into facts.

import (
	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

type announcer struct {
	standing      []*offer // the offers that do not depend on any subscription
	subscriptions map[*mqtt.Interest]*subscription
	clients       map[*mqtt.Client]*client
	shared        map[string]map[*subscription]struct{} // by group
	online        map[string]bool                       // by group
	identity      []byte                                // scratch
}

type subscription struct {
	position
	interest *mqtt.Interest
	client   *client    // nil unless what is announced depends on where the client is
	cover    *geo.Fence // of a moving fence
	offers   []*offer
}

// client is a session that has a location, or a subscription that depends on one.
type client struct {
	location      *fact // nil while it is unknown
	subscriptions list[*subscription]
	announcedTo   map[*Peer]int // the peers that know the location, and how many of their interests need it

	cell   s2.CellID  // 0 unless the client adds to the node's coverage
	circle *geo.Fence // around cell
	offers []*offer   // of cell
}

func (c *client) place() *geo.Place {
	if c == nil || c.location == nil {
		return nil
	}
	return c.location.place
}

// Subscribed announces a subscription. Filters that start with $ are not routed.
func (r *Router) Subscribed(interest *mqtt.Interest) {
	if topic.Reserved(interest.Filter) || r.config.Mode == Events && interest.Group == "" {
		return
	}
	s := &subscription{interest: interest}
	r.subscriptions[interest] = s
	if interest.Fence.Moves() || r.exact(interest) {
		s.client = r.client(interest.Client)
		s.client.subscriptions.add(s)
	}
	if interest.Group != "" {
		if r.shared[interest.Group] == nil {
			r.shared[interest.Group] = map[*subscription]struct{}{}
		}
		r.shared[interest.Group][s] = struct{}{}
	}
	r.offerSubscription(s)
}

// Unsubscribed takes back what Subscribed announced for the same pointer.
func (r *Router) Unsubscribed(interest *mqtt.Interest) {
	s := r.subscriptions[interest]
	if s == nil {
		return
	}
	delete(r.subscriptions, interest)
	r.release(s.offers)
	delete(r.shared[interest.Group], s)
	if len(r.shared[interest.Group]) == 0 {
		delete(r.shared, interest.Group)
	}
	if s.client != nil {
		s.client.subscriptions.remove(s)
		r.dropIfUnused(interest.Client, s.client)
	}
}

// GroupOnline announces whether a shared subscription has a connected member here.
func (r *Router) GroupOnline(group string, online bool) {
	delete(r.online, group)
	if online {
		r.online[group] = true
	}
	for s := range r.shared[group] {
		r.offerSubscription(s)
	}
}

// Moved announces what follows from a client's new location. Call it with nil when the session ends, and before
// another with the same client id begins.
func (r *Router) Moved(who *mqtt.Client, place *geo.Place) {
	if r.clients[who].place().Equal(place) {
		return
	}
	c := r.client(who)
	if place == nil {
		c.location = nil
	} else {
		r.locate(who, c, place)
	}
	r.updateCell(c)
	for _, s := range c.subscriptions {
		if last := s.cover; len(r.members) > 0 && (r.exact(s.interest) || s.updateCover() != last) {
			r.offerSubscription(s)
		}
	}
	r.dropIfUnused(who, c)
}

// RefreshFilters announces what has changed now that Config.RemoteFilters gives other answers.
func (r *Router) RefreshFilters() {
	r.offerStanding()
	for _, c := range r.clients {
		r.offerCell(c)
	}
	for _, s := range r.subscriptions {
		r.offerSubscription(s)
	}
}

// exact reports whether the nodes of our own member learn who holds an interest, and where. For a shared
// subscription they are in every mode, since a message that they give to a node with no one to take it is lost.
func (r *Router) exact(interest *mqtt.Interest) bool {
	return r.config.Mode == Subscriptions || interest.Group != ""
}

func (r *Router) client(who *mqtt.Client) *client {
	c := r.clients[who]
	if c == nil {
		c = new(client)
		r.clients[who] = c
	}
	return c
}

func (r *Router) dropIfUnused(who *mqtt.Client, c *client) {
	if c.location == nil && len(c.subscriptions) == 0 {
		delete(r.clients, who)
	}
}

func (r *Router) locate(who *mqtt.Client, c *client, place *geo.Place) {
	if c.location == nil {
		c.location = &fact{id: hashID(KindLocation, []byte(who.ID)), place: place}
		return
	}
	c.location = &fact{id: c.location.id, place: place}
	for p := range c.announcedTo {
		r.announce(p, Change{fact: c.location})
	}
}

// updateCell keeps a client that is outside the node's area inside its coverage.
func (r *Router) updateCell(c *client) {
	switch place := c.place(); {
	case c.cell != 0 && c.circle.Contains(place):
		return
	case r.outside(place):
		c.cell = place.Cell(cellLevel)
		c.circle = around(c.cell, 0)
	default:
		c.cell, c.circle = 0, nil
	}
	r.offerCell(c)
}

func (r *Router) outside(place *geo.Place) bool {
	return place != nil && r.config.Area != nil && !r.config.Area.Contains(place)
}

// updateCover brings the cover of a moving fence up to date, and returns it.
func (s *subscription) updateCover() *geo.Fence {
	if fence := s.interest.Fence.Around(s.client.place()); fence.Moves() && !fence.Empty() {
		s.cover = cover(fence, s.cover)
	} else {
		s.cover = nil
	}
	return s.cover
}
