package bridge

// This file runs one connection, from the CONNACK to its end. It has a goroutine that reads and one that writes.
// Locks are taken in the order: the broker's, then the connection's.

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

// drainTimeout is how long a connection that is ending waits for its last acknowledgements, so that the next one need
// not repeat those messages.
const drainTimeout = 2 * time.Second

type connection struct {
	*remoteSession
	bridge     *bridge
	attachment *broker.Attachment
	abort      context.CancelCauseFunc
	wake       chan struct{} // holds a value when the writer may have work

	// These are the lower of what the config and the CONNACK say.
	keepAlive     time.Duration
	maxPacketSize int
	maxQoS        byte
	retain        bool

	remoteID string // see brokerTopic

	// Only the reader uses these, and the bridge after that has ended.
	setup      setup
	publish    packet.Publish
	up         bool // the setup was completed
	progressed bool // a message was acknowledged, by either side
	blamed     bool // its end counts against a message; see poisonDetector

	mu        sync.Mutex
	sending   bool  // the setup is complete, so that no packet identifier of it is in use
	ending    error // why the connection is being drained
	closed    bool  // the broker has ended the attachment
	receiving bool  // the reader has taken messages, and not yet queued their acknowledgements
	control   []byte
	output    output
	flights   map[broker.DeliveryID]flight
	qos2      int       // of the flights
	answered  time.Time // when a flight was last answered, or the first of them began
}

func newConnection(b *bridge, session *remoteSession) *connection {
	ack := &session.Connack
	c := &connection{
		remoteSession: session, bridge: b, wake: make(chan struct{}, 1), flights: map[broker.DeliveryID]flight{},
		keepAlive:     cmp.Or(time.Duration(ack.KeepAlive)*time.Second, b.KeepAlive),
		maxPacketSize: lowestLimit(packet.MaxSize, b.MaxPacketSize, int(min(ack.MaximumPacketSize, packet.MaxSize))),
		maxQoS:        min(b.MaxQoS, ack.MaximumQoS), retain: b.Retain && !ack.NoRetain,
		remoteID: cmp.Or(ack.Via, b.URLs[0].Host),
	}
	c.IdleTimeout = c.keepAlive * 3 / 2
	return c
}

// run returns why the connection has ended. When ctx ends, it is drained and closed.
func (c *connection) run(ctx context.Context) error {
	working, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	c.abort = abort
	defer context.AfterFunc(ctx, func() { c.drain(ctx.Err()) })()

	var running sync.WaitGroup
	if err := c.attach(); err != nil {
		abort(err)
	} else {
		c.startSetup()
		running.Go(func() { abort(c.read(working)) })
		running.Go(func() { abort(c.write(working)) })
	}
	<-working.Done()
	_ = c.Close()
	running.Wait()

	cause := mqtt.CauseConnectionLost
	if ctx.Err() != nil {
		cause = mqtt.CauseClosed
	}
	if c.attachment != nil {
		c.bridge.connector.Broker.Update(func(tx *broker.Txn) { c.attachment.Detach(tx, cause) })
	}
	return c.noteEnd(context.Cause(working))
}

func (c *connection) attach() (err error) {
	b := c.bridge
	sameSession := c.Connack.SessionPresent && (b.lastBroker == "" || b.lastBroker == c.brokerID())
	b.lastBroker = c.brokerID()
	b.connector.Broker.Update(func(tx *broker.Txn) {
		c.attachment, err = b.connector.Attach(tx, (*sink)(c), lowestLimit(broker.MaxInflight, b.MaxInflight, int(c.Connack.ReceiveMaximum)))
		if err == nil && !sameSession {
			c.attachment.Session().ForgetReceived(tx) // Another session uses those packet identifiers for other messages.
		}
	})
	return err
}

// noteEnd counts the end of the connection against its probe or its unanswered messages, and returns the error to report.
func (c *connection) noteEnd(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.setup.probing && c.ending == nil {
		c.failedProbes++
	} else if c.bridgeBit { // A broker that refuses the bit is no node, and need not be asked again.
		c.failedProbes = 0
	}
	if c.ending != nil {
		return c.ending
	}
	if !mayBeCausedByMessage(err) {
		return err
	}
	var unanswered []flight
	for _, f := range c.flights {
		if !f.released {
			unanswered = append(unanswered, f)
		}
	}
	if c.blamed = c.bridge.poison.connectionEnded(unanswered); c.blamed {
		return fmt.Errorf("%s, after a message on %.200q; that is dropped if it happens %d times in a row", describeEnd(err), unanswered[0].topic, maxFailures)
	}
	return err
}

// drain ends the connection once what is in flight has been acknowledged. It takes no new message, from either side.
func (c *connection) drain(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ending == nil {
		c.ending = why
		time.AfterFunc(drainTimeout, func() { c.abort(why) })
		c.wakeWriter()
	}
}

// isAttached reports whether the session may be used. The caller holds the broker's lock.
func (c *connection) isAttached() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.closed
}

// send queues packets that go ahead of the outgoing messages.
func (c *connection) send(packets []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.control = append(c.control, packets...)
	c.wakeWriter()
}

func (c *connection) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}
