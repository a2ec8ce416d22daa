package mqtt

// This file slows a publisher that has filled a queue, by delaying its acknowledgements.

import (
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// maxThrottledAcks is the number of packet identifiers, which an honest client cannot pass.
const maxThrottledAcks = 65535

// throttledAcks are the acknowledgements that a publisher waits for. They wait apart from its output, so that its own
// deliveries and pings go on, and a client that publishes to itself can drain the queue.
type throttledAcks struct {
	acks    []packet.Ack
	pubacks int
	commit  uint64 // that the last of them waits for
	queues  []*mqtt.Backpressure
	since   mqtt.Millis
}

func (t *throttledAcks) pubackCount() int {
	if t == nil {
		return 0
	}
	return t.pubacks
}

// throttledClients are those with throttledAcks.
type throttledClients struct {
	adding  sync.Mutex // for shared transactions; all else has the store's lock to itself
	clients []*client
	timer   *time.Timer
}

func (t *throttledClients) stopTimer() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

// acknowledge sends a PUBACK or PUBREC, in order, once the result's commit is on disk and its full queues have room.
func (c *client) acknowledge(tx *broker.Txn, ack packet.Ack, result *broker.Result) error {
	full := result.Full
	if c.throttledAcks == nil && len(full) == 0 {
		c.writeAck(result.Commit, ack)
		return nil
	}
	if c.throttledAcks == nil {
		// A peer's outbox may have read the clock later than tx did, and our wait must not end before its own.
		c.throttledAcks = &throttledAcks{since: tx.Now.Add(time.Since(tx.Wall) + time.Millisecond)}
		c.server.watchThrottled(c)
	}
	t := c.throttledAcks
	if len(t.acks) >= maxThrottledAcks {
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit, "the client uses packet identifiers again before they are acknowledged")
	}
	t.acks, t.commit = append(t.acks, ack), max(t.commit, result.Commit)
	if ack.Type == packet.TypePuback {
		t.pubacks++
	}
	if len(t.queues) == 0 {
		t.queues = slices.Clone(full)
		return nil
	}
	for i, queue := range full {
		// The next message on a topic mostly fills the same queues, in the same order.
		if (i >= len(t.queues) || t.queues[i] != queue) && !slices.Contains(t.queues, queue) {
			t.queues = append(t.queues, queue)
		}
	}
	return nil
}

func (c *client) sendThrottledAcks() {
	if c.throttledAcks == nil {
		return
	}
	for _, ack := range c.throttledAcks.acks {
		c.writeAck(c.throttledAcks.commit, ack)
	}
	c.throttledAcks = nil
}

func (s *Server) watchThrottled(c *client) {
	t := &s.throttled
	t.adding.Lock()
	defer t.adding.Unlock()
	t.clients = append(t.clients, c)
	if t.timer == nil {
		t.timer = time.AfterFunc(broker.BackpressureInterval, func() { s.broker.Update(s.checkThrottled) })
	}
}

func (s *Server) checkThrottled(tx *broker.Txn) {
	t := &s.throttled
	t.clients = slices.DeleteFunc(t.clients, func(c *client) bool {
		if c.closed {
			return true
		}
		throttles := slices.ContainsFunc(c.throttledAcks.queues, func(queue *mqtt.Backpressure) bool { return queue.Throttles(tx.Now) })
		if throttles && tx.Now < c.throttledAcks.since.Add(mqtt.BackpressureTimeout) {
			return false
		}
		c.sendThrottledAcks()
		return true
	})
	if len(t.clients) == 0 {
		t.timer = nil
	} else {
		t.timer.Reset(broker.BackpressureInterval)
	}
}
