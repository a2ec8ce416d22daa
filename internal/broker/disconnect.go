package broker

import (
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

func (c *client) onDisconnect(tx *store.Tx, f packet.Frame) error {
	var p packet.Disconnect
	if err := p.Decode(f, c.peer.Version); err != nil {
		return err
	}
	s := c.session
	if p.Props.HasSessionExpiry() {
		if s.Expiry == 0 && p.Props.SessionExpiry != 0 { // Section 3.14.2.2.2
			return mqtt.Refuse(packet.ProtocolError, mqtt.CauseProtocol, "a session that ends with its connection cannot be extended in DISCONNECT")
		}
		s.Expiry = p.Props.SessionExpiry
	}
	if p.Reason == packet.Success {
		s.Will = nil // [MQTT-3.14.4-3]
	}
	c.leave(tx, mqtt.CauseClosed, "")
	return nil
}

// close ends a connection from our side, and tells an MQTT 5 client why.
func (c *client) close(tx *store.Tx, why *mqtt.Refusal) {
	if !c.closed {
		c.releaseAcks(tx)
		c.write(tx, (&packet.Disconnect{Reason: why.Reason, Detail: why.Detail, ServerReference: why.Server}).Append(nil, c.peer))
		c.leave(tx, why.Cause, why.Detail)
	}
}

// leave parts a client from its session. The connection closes once its output has left.
func (c *client) leave(tx *store.Tx, cause mqtt.Cause, detail string) {
	if c.closed {
		return
	}
	b, s := c.broker, c.session
	c.closed, c.session, s.client = true, nil, nil
	c.touch(tx)
	if c.timer != nil {
		c.timer.Stop()
	}
	b.counters.Clients--
	action := mqtt.Action{Kind: mqtt.Disconnect, Client: s.who, Door: &c.door, Cause: cause, Detail: detail}
	b.observe(&action)
	if detail != "" && cause != mqtt.CauseShutdown {
		b.note("closed a connection", &action, 1)
	}
	for _, sub := range s.shared {
		b.countOnline(tx, sub.group, -1)
	}
	b.handOver(tx, s)
	switch {
	case s.Will == nil:
	case cause == mqtt.CauseTimeout:
		b.stampWillAt(s, mqtt.MillisOf(b.nodeClock.StableDate().Add(c.heard.Sub(b.clock))))
	case b.stopping || s.Will.Delay > 0 && s.Expiry > 0:
		b.stampWill(s, mqtt.MillisOf(b.nodeClock.StableDate()))
	}
	if s.Expiry == 0 && !b.stopping {
		b.endSession(tx, s, "the session ended with its connection")
		return
	}
	s.Left, s.sweepAt = b.now, 0
	if s.durable() {
		s.queue.Rewind()
		s.window.Rewind()
	}
	if s.durable() || s.saved {
		s.save(tx)
	}
	if !b.stopping {
		b.checkDeadlines(tx, s)
	}
}
