package session

// This file defines what a session delivers, and to what.

import (
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Sink is where a session's messages go, such as an MQTT connection. Its methods are called under the store's lock,
// by any goroutine but by one at a time, and must not wait or call the broker.
type Sink interface {
	// Ready reports whether the sink has room for a message that could also wait in the session's queue or replay.
	// After it has said no, the sink's owner must resume the session once there is room.
	Ready() bool
	// Deliver takes a message, or returns the cause for which it drops it. The Delivery is on loan.
	Deliver(d *Delivery) (dropped mqtt.Cause)
}

// TwoPhaseSink is a Sink that can deliver exactly once, as MQTT does at QoS 2. Any other acknowledges a QoS 2
// delivery as it does one of QoS 1.
type TwoPhaseSink interface {
	Sink
	// Release tells the client to forget a delivery's id, but not before the commit is on disk.
	Release(id DeliveryID, commit uint64)
}

// DeliveryID names an unacknowledged delivery within its session. It stays the same when the delivery is sent again,
// also after a restart. It is never 0, so MQTT uses it as the packet identifier.
type DeliveryID = uint16

// Delivery is a message on its way to a sink. One value serves all the recipients of a message in turn.
type Delivery struct {
	Message *mqtt.Message
	// Recipients is how many sessions the message may go to.
	Recipients int
	// ToGroups is set if some of them are shared subscriptions.
	ToGroups bool
	// Encoded is where the sinks of one message may keep an encoding for those that follow. It starts empty.
	Encoded [2][]byte

	// The fields below differ between recipients.

	state.DeliveryOptions
	ID        DeliveryID // 0 at QoS 0
	Duplicate bool       // the client may have been sent it before
	// Droppable is set if the session did not ask whether the sink is ready. A sink that is far behind drops it.
	Droppable bool
	// Commit, unless it is 0, must be on disk before the delivery leaves the process.
	Commit uint64
	// Now is the time against which Message.Expires counts.
	Now mqtt.Millis

	body   *queue.Body
	shared []byte // the encoded message, once a recipient has needed a copy that lasts
	record []byte
}

// A message is stored once for all of its queues if it is this large, and would be so many bytes in all of them.
const (
	minBodyBytes  = 512
	minSavedBytes = 64 << 10
)

// Reset starts on a new message.
func (d *Delivery) Reset(m *mqtt.Message, recipients int) {
	d.Message, d.Recipients, d.ToGroups, d.Commit, d.body, d.shared = m, recipients, false, 0, nil, nil
	d.Encoded[0], d.Encoded[1] = d.Encoded[0][:0], d.Encoded[1][:0]
}

// SetOptions applies what a recipient has subscribed with: its highest QoS, and Retain As Published.
func (d *Delivery) SetOptions(subscribed *state.DeliveryOptions) {
	d.Prefix, d.Group, d.SubscriptionIDs, d.Commit = subscribed.Prefix, subscribed.Group, subscribed.SubscriptionIDs, 0
	d.QoS, d.Retain = min(subscribed.QoS, d.Message.QoS), subscribed.Retain && d.Message.Retain
}

// SharedPayload returns a copy of the payload that all recipients share. A sink may keep it, but not change it.
func (d *Delivery) SharedPayload() []byte {
	encoded := d.sharedEncoding()
	return encoded[len(encoded)-len(d.Message.Payload):]
}

func (d *Delivery) sharedEncoding() []byte {
	if d.shared == nil {
		const header = 64
		d.shared = d.appendMessage(make([]byte, 0, header+d.Message.Size()), d.ToGroups)
	}
	return d.shared
}

// Record returns the delivery as a queue of the set stores it. The next call overwrites its Data.
func (d *Delivery) Record(queues *queue.Set) queue.Record {
	d.record = d.Append(d.record[:0])
	if size := d.Message.Size(); d.Recipients < 2 || size < minBodyBytes || size*d.Recipients < minSavedBytes {
		d.record = d.appendMessage(d.record, d.Group != "")
		return queue.Record{Data: d.record}
	}
	if d.body == nil {
		d.body = queues.NewBody(d.sharedEncoding())
	}
	return queue.Record{Data: d.record, Body: d.body}
}

// appendMessage leaves out the place and the fence, which have been checked, unless a shared subscription may have to
// check them again for another member.
func (d *Delivery) appendMessage(b []byte, forGroup bool) []byte {
	m := d.Message
	if forGroup || m.Place == nil && m.Fence == nil {
		return m.Append(b)
	}
	withoutGeo := *m
	withoutGeo.Place, withoutGeo.Fence = nil, nil
	return withoutGeo.Append(b)
}

// Result is what became of one copy of a message.
type Result struct {
	mqtt.Recipient
	Storage
}

// Storage is what a copy means for its publisher's acknowledgement.
type Storage struct {
	// Stored is set if the copy was written to the open batch, which its publisher's acknowledgement must wait for.
	Stored bool
	// Full is the queue that the copy entered, if that throttles its publishers.
	Full *mqtt.Backpressure
}
