package coap

// This file sends a client the broker's deliveries as notifications: in order, and each only when the one before it has
// been acknowledged, if it was confirmable, and has been fetched, if it was large.

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// maxInflight and windowBytes bound what is taken from the session's queue ahead of the notifications.
	maxInflight = 16
	windowBytes = 256 << 10
	// maxQueuedBytes is how much may wait before QoS 0 messages are dropped. The broker does not keep those.
	maxQueuedBytes = 1 << 20
	// notificationBytes is about the memory of a notification beside its topic and its payload.
	notificationBytes = 128

	// At QoS 0 too, a notification is confirmable after so many others or so long. That finds an observer that has gone,
	// and paces the rest (RFC 7641, section 4.5).
	confirmEvery    = 64
	confirmInterval = 30 * time.Second

	// A wildcard observer is told the topic of each message if it is within these, which keep a block in one IPv6 packet.
	maxLocationBytes  = 128
	maxLocationLevels = 16
)

type notification struct {
	observation *observation
	delivery    broker.DeliveryID // 0 at QoS 0, and for all but the last observation that a delivery is for
	commit      uint64
	confirmable bool
	topic       string
	contentType string
	payload     []byte
}

func (n *notification) size() int {
	return notificationBytes + len(n.topic) + len(n.contentType) + len(n.payload)
}

// Ready is part of broker.Sink.
func (c *client) Ready() bool {
	c.peer.mu.Lock()
	defer c.peer.mu.Unlock()
	isReady := c.queuedBytes < windowBytes
	c.wasFull = c.wasFull || !isReady
	return isReady
}

// Deliver queues a notification for each observation that the message matches. It is part of broker.Sink.
func (c *client) Deliver(d *broker.Delivery) (dropped mqtt.Cause) {
	c.peer.mu.Lock()
	defer c.peer.mu.Unlock()
	if d.Droppable && c.queuedBytes >= maxQueuedBytes {
		return mqtt.CauseQueueFull
	}
	var last *notification
	for _, identifier := range d.SubscriptionIDs {
		if o := c.observations[identifier]; o != nil {
			last = &notification{
				observation: o, commit: d.Commit, confirmable: min(d.QoS, o.qos) > 0,
				topic: strings.Clone(d.Message.Topic), contentType: d.Message.Props.ContentType(), payload: d.SharedPayload(),
			}
			c.queue, c.queuedBytes = append(c.queue, last), c.queuedBytes+last.size()
		}
	}
	if last == nil { // It was queued for an observation that has ended since.
		return mqtt.CauseRejected
	}
	last.delivery = d.ID
	c.wakeSender()
	return ""
}

// wakeSender needs the peer's lock.
func (c *client) wakeSender() {
	hasWork := c.closed != nil || c.ctx.Err() == nil && !c.paused && (len(c.queue) > 0 || c.pingDue)
	if hasWork && !c.sending {
		c.sending = true
		c.peer.senders.Go(func() {
			for c.sendNext() {
			}
		})
	}
}

// sendNext does one piece of the sender's work, and reports whether there may be more.
func (c *client) sendNext() (more bool) {
	p := c.peer
	p.mu.Lock()
	var work func() error
	switch {
	case c.closed != nil:
		p.mu.Unlock()
		c.sendEndings()
		return false
	case c.paused || c.ctx.Err() != nil:
	case len(c.queue) > 0:
		n := c.queue[0]
		c.queue[0], c.queue, c.queuedBytes, c.current = nil, c.queue[1:], c.queuedBytes-n.size(), n
		work = func() error { return c.notify(n) }
	case c.pingDue:
		c.pingDue = false
		work = c.ping
	}
	c.sending = work != nil
	p.mu.Unlock()
	if work == nil {
		return false
	}
	if errors.Is(work(), errUnanswered) {
		p.server.Broker.Update(func(tx *broker.Txn) {
			c.attachment.Close(tx, mqtt.Refuse(reason.KeepAliveTimeout, mqtt.CauseTimeout, "the observer did not answer"))
		})
	}
	return true
}

// ping finds out whether a silent observer is still there. The usual answer is a reset (section 4.3).
func (c *client) ping() error {
	return c.peer.sendConfirmed(c.ctx, emptyConfirmable)
}

func (c *client) notify(n *notification) error {
	p := c.peer
	err := c.transmit(n)
	if errors.Is(err, errReset) {
		n.observation.stop()
	}
	p.mu.Lock()
	wasFull := c.wasFull
	c.current, c.wasFull = nil, false
	p.mu.Unlock()
	// A delivery that is left unanswered goes back to its shared subscription when the session ends.
	if (n.delivery != 0 || wasFull) && c.ctx.Err() == nil && !errors.Is(err, errUnanswered) {
		p.server.Broker.Update(func(tx *broker.Txn) { c.acknowledge(tx, n, err == nil) })
	}
	return err
}

func (c *client) acknowledge(tx *broker.Txn, n *notification, accepted bool) {
	if n.delivery != 0 {
		c.attachment.Ack(tx, n.delivery, accepted)
	}
	c.attachment.Resume(tx)
}

func (c *client) transmit(n *notification) error {
	p, o := c.peer, n.observation
	if err := p.server.Broker.Wait(o.ctx, broker.Result{Commit: n.commit}); err != nil {
		return err
	}
	p.mu.Lock()
	earlier := c.notified
	p.mu.Unlock()
	if earlier != nil {
		select {
		case <-earlier.ended:
		case <-o.ctx.Done():
		}
	}

	p.mu.Lock()
	if err := o.ctx.Err(); err != nil {
		p.mu.Unlock()
		return err
	}
	o.advance()
	sequence, m := o.sequence, c.beginNotification(n)
	if m.Observe == nil {
		m.Token = o.token
		p.mu.Unlock()
		return c.sendLast(o, m)
	}
	m.Type = wire.NonConfirmable
	c.unconfirmed++
	if n.confirmable || hasMoreBlocks(m) || c.unconfirmed >= confirmEvery || time.Since(c.confirmed) >= confirmInterval {
		m.Type, c.unconfirmed, c.confirmed = wire.Confirmable, 0, time.Now()
	}
	p.mu.Unlock()

	encode := func(id uint16) []byte {
		if o.sequence != sequence { // A registration has been answered meanwhile, and this must not seem older.
			o.advance()
			sequence = o.sequence
		}
		m.ID, m.Token, m.Observe = id, o.token, o.observeValue()
		return m.Encode()
	}
	if m.Type == wire.Confirmable {
		return p.sendConfirmed(o.ctx, encode)
	}
	return p.sendOnce(o, encode)
}

// sendLast ends an observation, and then tells its client why.
func (c *client) sendLast(o *observation, problem *wire.Message) error {
	o.stop()
	err := c.peer.sendConfirmed(c.ctx, func(id uint16) []byte {
		problem.Type, problem.ID = wire.Confirmable, id
		return problem.Encode()
	})
	return cmp.Or(err, errNotAcceptable)
}

// beginNotification returns the message with the first block, and keeps the rest for the client to fetch with GET
// (RFC 7959, section 2.6). For a format that the observer does not accept, it returns the error that must end the
// observation (RFC 7641, section 4.2). It needs the peer's lock.
func (c *client) beginNotification(n *notification) *wire.Message {
	o := n.observation
	d := &download{resource: o.filter, body: n.payload, format: formatOf(n.contentType)}
	if problem := d.checkAccept(o.accept); problem != nil {
		return problem
	}
	m := d.block(0, o.blockSize)
	m.Observe = o.observeValue()
	if hasMoreBlocks(m) {
		d.ended, c.notified = make(chan struct{}), d
	}
	if o.hasWildcard && len(n.topic) <= maxLocationBytes && strings.Count(n.topic, "/") < maxLocationLevels {
		m.LocationPath = strings.Split(topicsRoot+"/"+n.topic, "/")
	}
	return m
}

// sendEndings tells each observer why its session has ended, by a response without the Observe option. A DTLS
// connection ends too, so that its certificate or key is checked again.
func (c *client) sendEndings() {
	p := c.peer
	var datagrams [][]byte
	p.mu.Lock()
	why := c.closed
	for _, o := range c.observations {
		c.removeObservation(o)
		m := refused(why)
		if id, ok := p.ids.tryNext(); ok {
			m.Type, m.ID, m.Token = wire.NonConfirmable, id, o.token
			datagrams = append(datagrams, m.Encode())
		}
	}
	c.queue = nil
	p.mu.Unlock()
	for _, datagram := range datagrams {
		p.write(datagram)
	}
	if p.secure {
		p.end(why)
	}
}
