package broker

import (
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/store"
)

// surveyed is how many sessions, subscriptions and messages a Survey looks at, which bounds its time under the lock.
const surveyed = 200_000

// Survey is where this node's clients and fences are, in no order. Clients' locations are private: show it to admins only.
type Survey struct {
	Clients       []Sighting
	Subscriptions []NamedFence // by client id
	Retained      []NamedFence // by topic
	Truncated     bool
}

// Sighting is a session that has a location, or one of several devices behind a session.
type Sighting struct {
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

// Survey lists what a map would show.
func (b *Broker) Survey() (survey Survey) {
	left := surveyed
	more := func() bool {
		left--
		survey.Truncated = left < 0
		return left >= 0
	}
	b.update(func(*store.Tx) {
		for _, s := range b.sessions {
			if s.Place != nil && more() {
				survey.Clients = append(survey.Clients, Sighting{s.who.ID, "", s.client != nil, s.Place})
			}
			if s.devices().Len() < 2 {
				continue
			}
			for device := range s.devices().All() {
				if !more() {
					return
				}
				if device.Place != nil && !b.isStale(device.Located) {
					survey.Clients = append(survey.Clients, Sighting{s.who.ID, device.Name, s.client != nil, device.Place})
				}
			}
		}
		for m := range b.retained.Fenced() {
			if !more() {
				return
			}
			if !m.Expired(b.now) {
				survey.Retained = append(survey.Retained, NamedFence{m.Topic, m.Fence})
			}
		}
		for _, s := range b.sessions {
			for _, sub := range s.subscriptions {
				if !more() {
					return
				}
				if sub.interest.Fence != nil {
					survey.Subscriptions = append(survey.Subscriptions, NamedFence{s.who.ID, sub.interest.Fence})
				}
			}
		}
	})
	return survey
}
