package coap

// This file begins and ends observations (RFC 7641). Each is one subscription of its client's session.

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// maxObservations is how many one client may have.
	maxObservations = 256
	// sequenceTick is the step of the clock that numbers notifications. RFC 7641 allows half of it (section 4.4).
	sequenceTick = 64 * time.Microsecond
)

type observation struct {
	client      *client
	identifier  uint32 // of its subscription
	filter      string
	hasWildcard bool
	ctx         context.Context // ends with it
	cancel      context.CancelFunc

	// The peer's lock guards these. A new registration for the same filter sets all but the last again.
	token     []byte
	qos       byte
	blockSize int
	accept    *uint32
	sequence  int64 // of the last notification
}

// observe registers an observer, or renews its registration. The response has the first message that waits for it,
// which is the retained one if there is one, and is otherwise empty.
func (c *client) observe(r *request) reply {
	p := c.peer
	p.mu.Lock()
	c.paused = true
	p.mu.Unlock()
	result := reply{then: func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.paused = false
		c.wakeSender()
	}}
	p.server.Broker.Update(func(tx *broker.Txn) {
		o, refusal := c.subscribe(tx, r)
		if refusal != nil {
			result.response = refused(refusal)
			return
		}
		c.attachment.Resume(tx)
		var first *notification
		result.response, first = c.firstResponse(o)
		if first != nil {
			result.after.Commit = first.commit
			c.acknowledge(tx, first, result.response.Code == codes.Content)
		}
		if result.response.Code != codes.Content {
			o.unsubscribe(tx)
		}
	})
	return result
}

func (c *client) subscribe(tx *broker.Txn, r *request) (*observation, *mqtt.Refusal) {
	p := c.peer
	sameToken := c.findObservation(func(o *observation) bool { return bytes.Equal(o.token, r.Token) })
	if sameToken != nil && sameToken.filter != r.topic {
		sameToken.unsubscribe(tx)
	}
	o := c.findObservation(func(o *observation) bool { return o.filter == r.topic })
	if o != nil && o.ctx.Err() != nil {
		o.unsubscribe(tx)
		o = nil
	}

	p.mu.Lock()
	count := len(c.observations)
	c.identifiers++
	identifier := c.identifiers
	p.mu.Unlock()
	if o != nil {
		identifier = o.identifier
	} else if count >= maxObservations {
		return nil, mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit, "this client has its %d observations; use a wildcard", maxObservations)
	}
	qos := min(r.qos, 1)
	result := c.attachment.Subscribe(tx, broker.SubscriptionSpec{Filter: r.topic, Options: mqtt.SubscriptionOptions(qos), Identifier: identifier})
	if result.Refusal != nil {
		if o != nil { // An error response ends it for the client (RFC 7641, section 3.2).
			o.unsubscribe(tx)
		}
		return nil, result.Refusal
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if o == nil {
		o = &observation{client: c, identifier: identifier, filter: r.topic, hasWildcard: strings.ContainsAny(r.topic, "+#")}
		o.ctx, o.cancel = context.WithCancel(c.ctx)
		c.observations[identifier] = o
		p.server.observations.Add(1)
	}
	o.token, o.qos, o.blockSize, o.accept = bytes.Clone(r.Token), qos, r.blockSize(), r.Accept
	return o, nil
}

// firstResponse takes the observation's first notification from the queue, unless that would overtake another.
func (c *client) firstResponse(o *observation) (response *wire.Message, first *notification) {
	c.peer.mu.Lock()
	defer c.peer.mu.Unlock()
	o.advance()
	i := slices.IndexFunc(c.queue, func(n *notification) bool { return n.observation == o })
	isBusy := c.current != nil || c.notified != nil
	if i < 0 || c.current != nil && c.current.observation == o || isBusy && len(c.queue[i].payload) > o.blockSize {
		return &wire.Message{Code: codes.Content, Observe: o.observeValue()}, nil
	}
	first = c.queue[i]
	c.queue, c.queuedBytes = slices.Delete(c.queue, i, i+1), c.queuedBytes-first.size()
	return c.beginNotification(first), first
}

// advance takes the next sequence number. That follows the clock, because a client that registers again with its old
// token, after a restart or a timeout, discards whatever seems older than its last notification (RFC 7641, section 3.4).
// It needs the peer's lock.
func (o *observation) advance() {
	started := o.client.peer.server.started
	now := time.Duration(started.UnixNano()) + time.Since(started) // Setting the clock does not move this.
	o.sequence = max(o.sequence+1, int64(now/sequenceTick))
}

// observeValue is the 24 bits of the sequence number that the option has room for. It needs the peer's lock.
func (o *observation) observeValue() *uint32 { return new(uint32(o.sequence & (1<<24 - 1))) }

func (c *client) findObservation(matches func(*observation) bool) *observation {
	c.peer.mu.Lock()
	defer c.peer.mu.Unlock()
	for _, o := range c.observations {
		if matches(o) {
			return o
		}
	}
	return nil
}

// deregister ends the observation that has a token, and reports whether there was one.
func (c *client) deregister(token []byte) (found bool) {
	o := c.findObservation(func(o *observation) bool { return bytes.Equal(o.token, token) })
	if o != nil {
		o.stop()
	}
	return o != nil
}

// stop ends the observation, and may be called again.
func (o *observation) stop() { o.client.peer.server.Broker.Update(o.unsubscribe) }

func (o *observation) unsubscribe(tx *broker.Txn) {
	c := o.client
	c.peer.mu.Lock()
	isActive := c.observations[o.identifier] == o
	if isActive {
		c.removeObservation(o)
	}
	c.peer.mu.Unlock()
	if isActive {
		c.attachment.Unsubscribe(tx, o.filter)
	}
}

// removeObservation needs the peer's lock.
func (c *client) removeObservation(o *observation) {
	o.cancel()
	delete(c.observations, o.identifier)
	c.peer.server.observations.Add(-1)
	if c.notified != nil && c.notified.resource == o.filter {
		c.endNotified()
	}
}
