package broker

import (
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// pressureInterval is how often the clients that wait for a full queue are looked at.
	pressureInterval = 2 * time.Millisecond
	// maxHeldAcks is the number of packet identifiers, which an honest client cannot pass.
	maxHeldAcks = 65535
)

// heldAcks are the acknowledgements that a publisher waits for because it filled a queue. They wait apart from its
// output, so that its own deliveries and pings go on, and a client that publishes to itself can ease the queue.
type heldAcks struct {
	acks   []packet.Ack
	qos1   int
	gauges []*mqtt.Gauge
	since  mqtt.Millis
}

// heldClients are those with heldAcks.
type heldClients struct {
	clients []*client
	timer   *time.Timer
}

func (h *heldAcks) pubacks() int {
	if h == nil {
		return 0
	}
	return h.qos1
}

// acknowledge sends a PUBACK or PUBREC, in order, once none of the gauges holds.
func (c *client) acknowledge(tx *store.Tx, ack packet.Ack, full []*mqtt.Gauge) error {
	if c.acks == nil {
		if len(full) == 0 {
			c.writeAck(tx, ack)
			return nil
		}
		c.broker.tick() // A peer's gauge may have read the clock later than we did, and our patience must not end before its.
		c.acks = &heldAcks{since: c.broker.now}
		c.broker.watchPressure(c)
	}
	h := c.acks
	if len(h.acks) >= maxHeldAcks {
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit, "the client uses packet identifiers again before they are acknowledged")
	}
	if h.acks = append(h.acks, ack); ack.Type == packet.TypePuback {
		h.qos1++
	}
	if len(h.gauges) == 0 {
		h.gauges = slices.Clone(full)
		return nil
	}
	for i, g := range full {
		// The next message on a topic mostly fills the same queues, in the same order.
		if (i >= len(h.gauges) || h.gauges[i] != g) && !slices.Contains(h.gauges, g) {
			h.gauges = append(h.gauges, g)
		}
	}
	return nil
}

func (c *client) releaseAcks(tx *store.Tx) {
	if c.acks != nil {
		for _, ack := range c.acks.acks {
			c.writeAck(tx, ack) // Behind the holds that their messages made.
		}
		c.acks = nil
	}
}

func (b *Broker) watchPressure(c *client) {
	p := &b.pressure
	if p.clients = append(p.clients, c); p.timer == nil {
		p.timer = time.AfterFunc(pressureInterval, func() { b.update(b.checkPressure) })
	}
}

func (b *Broker) checkPressure(tx *store.Tx) {
	p := &b.pressure
	p.clients = slices.DeleteFunc(p.clients, func(c *client) bool {
		if c.closed {
			return true
		}
		holds := slices.ContainsFunc(c.acks.gauges, func(g *mqtt.Gauge) bool { return g.Holds(b.now) })
		if holds && b.now < c.acks.since.Add(mqtt.Patience) {
			return false
		}
		c.releaseAcks(tx)
		return true
	})
	if len(p.clients) == 0 {
		p.timer = nil
	} else {
		p.timer.Reset(pressureInterval)
	}
}
