package broker

import (
	"context"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// A method below that takes a *store.Tx runs under the store's lock, and must not wait or do I/O. What it stages
// commits in one batch with the broker's own changes, and the client's acknowledgement waits for that batch.

// Access decides who may connect and what they may do.
type Access interface {
	// Login may take its time. It refuses with ServerBusy, never NotAuthorized, when it cannot keep up.
	Login(ctx context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal)
	// Rights does not wait. nil allows everything.
	Rights(client *mqtt.Client) mqtt.Rights
}

// Forwarder takes the messages and wills of this node's clients to other nodes.
type Forwarder interface {
	// Forward is called before the message is retained or delivered here, and may set its Stamp unless it has one.
	// If it refuses, it has staged nothing and the message goes nowhere.
	Forward(tx *store.Tx, m *mqtt.Message, route *mqtt.Route) *mqtt.Refusal
}

// Watcher follows the subscriptions of this node, starting with those that Start restores.
type Watcher interface {
	// Subscribed and Unsubscribed come in pairs, with the same pointer.
	Subscribed(tx *store.Tx, interest *mqtt.Interest)
	Unsubscribed(tx *store.Tx, interest *mqtt.Interest)
	// GroupOnline is called when a shared subscription gains its first connected member here, or loses its last.
	GroupOnline(tx *store.Tx, group string, online bool)
}

// Tracker follows the locations of this node's sessions, starting with those that Start restores.
type Tracker interface {
	// Moved is called when a session's location changes. nil is none: it was cleared, went stale, or the session ended.
	Moved(tx *store.Tx, client *mqtt.Client, from, to *geo.Place)
}

// Referrer knows which node serves a place.
type Referrer interface {
	// Refer returns the HOST:PORT at which a client that came through door is better served, or "" if it should stay.
	Refer(tx *store.Tx, door *mqtt.Door, place *geo.Place) string
}

// Observer is told of all that the broker does.
type Observer interface {
	// Observe runs under the store's lock, on the path of every message.
	Observe(action *mqtt.Action)
	// Throttle is called without the lock between reads from clients, and waits while the observer is far behind.
	Throttle()
}

// Handler owns the topics under one first level, such as "$asset". It delivers on them with Broker.Inject.
// The broker has checked the ACL before it calls, and checks it again for each delivery.
type Handler interface {
	// Publish takes a client's message or will. The broker neither delivers, retains nor forwards it.
	Publish(tx *store.Tx, m *mqtt.Message) *mqtt.Refusal
	// Subscribe checks a subscription, and returns the cursor at which its replay starts, or nil for no replay.
	// Until the replay has caught up, the subscription gets no injected message. A persistent session stores the
	// cursor with its queue, and so resumes after a disconnect or a crash with nothing missed or repeated.
	Subscribe(tx *store.Tx, interest *mqtt.Interest) (cursor []byte, refusal *mqtt.Refusal)
	// Replay returns about maxBytes of the messages after cursor that match the interest, and the cursor after them.
	// It may return none and still advance. It runs without the lock whenever the client has room, may read the
	// disk, and must not pass what has been injected. It gives the messages away. Their Retain flag is sent as set.
	Replay(interest *mqtt.Interest, cursor []byte, maxBytes int) (messages []*mqtt.Message, next []byte, err error)
	// CaughtUp reports whether all that has been injected so far lies before cursor.
	CaughtUp(tx *store.Tx, interest *mqtt.Interest, cursor []byte) bool
}

// Queued is a Handler that puts what it takes in a queue of its own.
type Queued interface {
	// Gauge is asked after each message that the handler took. The acknowledgement waits while it holds.
	Gauge(tx *store.Tx, now mqtt.Millis) *mqtt.Gauge
}
