package broker

// This file declares the interfaces through which the other parts of a node follow and extend the broker.

import (
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/report"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// Hooks are the other parts of the node, as the broker calls them. Those of a list are called in its order.
//
// Unless its comment says otherwise, a hook has the store's lock to itself, and must not wait or do I/O. What it writes
// to the batch commits together with the broker's own changes.
type Hooks struct {
	Forwarders           []Forwarder
	SubscriptionWatchers []SubscriptionWatcher
	LocationWatchers     []LocationWatcher
	Redirectors          []Redirector
	Observers            []Observer
	Roamer               Roamer             // nil if sessions never move
	Handlers             map[string]Handler // by first level, such as "$asset"
}

// Forwarder takes the messages and wills of this node's publishers elsewhere, as the mesh does to other nodes.
// It may be called in a shared transaction, but has one message at a time.
type Forwarder interface {
	// Forwards is false while the forwarder has nowhere to send anything. It is then given only retained messages.
	// Several goroutines may call it at once.
	Forwards() bool
	// Admit decides where the message would go, and may refuse it. It writes nothing, since a later step may refuse too.
	Admit(m *mqtt.Message, route *mqtt.Route) *mqtt.Refusal
	// Stage follows once every forwarder has admitted the message, before it is retained or delivered here.
	// It may set the message's Stamp, unless that has one.
	Stage(batch *store.Batch, m *mqtt.Message, route *mqtt.Route)
}

// SubscriptionWatcher follows the subscriptions of this node, starting with the stored ones.
type SubscriptionWatcher interface {
	// Subscribed and Unsubscribed come in pairs, with the same pointer.
	Subscribed(batch *store.Batch, interest *mqtt.Interest)
	Unsubscribed(batch *store.Batch, interest *mqtt.Interest)
	// GroupOnline is called when a shared subscription gains its first connected member here, or loses its last.
	GroupOnline(batch *store.Batch, group string, online bool)
}

// LocationWatcher follows the locations of this node's sessions, starting with the stored ones.
type LocationWatcher interface {
	// Moved is called when a session's location changes. nil is none: it was cleared, went stale, or the session ended.
	Moved(batch *store.Batch, client *mqtt.Client, from, to *geo.Place)
}

// Redirector knows which node serves a place.
type Redirector interface {
	// Redirect returns the HOST:PORT at which the client of a connection is better served, or "" if it should stay.
	Redirect(conn *mqtt.ConnInfo, place *geo.Place) string
}

// Observer is told of everything that the broker does.
type Observer = report.Observer

// Recorder is an Observer that writes to a disk.
type Recorder = report.Recorder

// Handler owns the topics under one first level, and delivers on them with Broker.Inject. The broker has checked the
// ACL before it calls, and checks it again for each delivery.
type Handler interface {
	// Publish takes a message or a will, which the broker neither delivers, retains nor forwards. The acknowledgement
	// waits for the batch and, if the handler returns the queue that the message entered, while that throttles.
	Publish(batch *store.Batch, who *auth.Principal, m *mqtt.Message, now mqtt.Millis) (*mqtt.Backpressure, *mqtt.Refusal)
	session.History
}

// handlerOf returns the handler of a topic name or filter, or nil.
func (b *Broker) handlerOf(name string) Handler {
	if !topic.Reserved(name) {
		return nil
	}
	level, _, _ := topic.Next(name)
	return b.hooks.Handlers[level]
}
