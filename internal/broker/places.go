package broker

// This file lists what a map of the node shows.

import "github.com/waybill-broker/waybill/internal/geo"

// maxPlaces is how many sessions, subscriptions and messages Places looks at, which bounds its time under the lock.
const maxPlaces = 200_000

// Places says where this node's clients and fences are, in no order. Locations are private: show it to admins only.
type Places struct {
	Clients       []ClientPlace
	Subscriptions []NamedFence // by client id
	Retained      []NamedFence // by topic
	Truncated     bool
}

// ClientPlace is the location of a session, or of one of several devices behind a session.
type ClientPlace struct {
	Client    string
	Device    string // "" for the session itself
	Connected bool
	Place     *geo.Place
}

// NamedFence is a fence, and whose it is.
type NamedFence struct {
	Name  string
	Fence *geo.Fence
}

// Places lists the locations and the fences.
func (b *Broker) Places() (places Places) {
	left := maxPlaces
	hasRoom := func() bool {
		left--
		places.Truncated = left < 0
		return left >= 0
	}
	b.runner.Run(func(tx *Txn) {
		for s := range b.sessions.All() {
			if s.Place != nil && !isRemainder(s) && hasRoom() {
				places.Clients = append(places.Clients, ClientPlace{s.Client.ID, "", s.Online(), s.Place})
			}
			for device, place := range b.geo.Devices(s, tx.Now) {
				if !hasRoom() {
					return
				}
				places.Clients = append(places.Clients, ClientPlace{s.Client.ID, device, s.Online(), place})
			}
		}
		for m := range b.retained.Fenced() {
			if !hasRoom() {
				return
			}
			if !m.Expired(tx.Now) {
				places.Retained = append(places.Retained, NamedFence{m.Topic, m.Fence})
			}
		}
		for s := range b.sessions.All() {
			for sub := range s.Subscriptions() {
				if !hasRoom() {
					return
				}
				if sub.Interest.Fence != nil && !isRemainder(s) {
					places.Subscriptions = append(places.Subscriptions, NamedFence{s.Client.ID, sub.Interest.Fence})
				}
			}
		}
	})
	return places
}
