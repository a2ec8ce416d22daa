package broker

// This file lists what a map of the node shows.

import (
	"cmp"

	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/geo"
)

// maxPlaces is how many sessions, subscriptions and messages Places looks at, which bounds its time under the lock.
const maxPlaces = 200_000

// Places says where this node's clients and fences are, in no order. Locations are private: show it to admins only.
type Places struct {
	Clients       []ClientPlace
	Subscriptions []NamedFence     // by user, or by client id without one
	Retained      []NamedFence     // by topic
	Shared        []retain.Located // where the retained messages of other nodes were sent from
	Truncated     bool
}

// ClientPlace is the location of a session, or of one of several devices behind a session.
type ClientPlace struct {
	Client    string
	User      string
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
				places.Clients = append(places.Clients, ClientPlace{s.Client.ID, s.Client.User, "", s.Online(), s.Place})
			}
			for device, place := range b.geo.Devices(s, tx.Now) {
				if !hasRoom() {
					return
				}
				places.Clients = append(places.Clients, ClientPlace{s.Client.ID, s.Client.User, device, s.Online(), place})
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
					places.Subscriptions = append(places.Subscriptions, NamedFence{cmp.Or(s.Client.User, s.Client.ID), sub.Interest.Fence})
				}
			}
		}
		for located := range b.retained.Located(tx.Now) {
			if !hasRoom() {
				return
			}
			places.Shared = append(places.Shared, located)
		}
	})
	return places
}
