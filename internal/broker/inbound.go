package broker

import (
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// onPublish takes a message from a client, and answers it.
func (c *client) onPublish(tx *store.Tx, f packet.Frame) error {
	b, s := c.broker, c.session
	p := &b.packet
	p.Topic = c.lastTopic
	if err := p.Decode(f, c.peer.Version); err != nil {
		return err
	}
	c.lastTopic = p.Topic
	b.counters.MessagesReceived++
	m := &b.message
	*m = mqtt.Message{Topic: p.Topic, Payload: p.Payload, Props: p.Props.Carried, QoS: p.QoS, Retain: p.Retain}
	if alias := p.Props.TopicAlias; alias != 0 {
		var ok bool
		if m.Topic, ok = c.aliases.Resolve(alias, p.Topic); !ok {
			return badAlias(alias, c.aliases.MaxIn)
		}
	}
	if p.Props.HasMessageExpiry() {
		m.Expires = b.after(p.Props.MessageExpiry)
	}
	if p.QoS > 0 {
		return c.takeAcknowledged(tx, m, p.ID)
	}
	if refusal := b.publish(tx, s, m, mqtt.Publish); refusal != nil {
		b.replyRefusal(tx, s, m, refusal)
	}
	return nil
}

func badAlias(alias, highest uint16) *mqtt.Refusal {
	if alias > highest {
		return mqtt.Refuse(packet.TopicAliasInvalid, mqtt.CauseProtocol, "Topic Alias %d is over the maximum of %d", alias, highest)
	}
	return mqtt.Refuse(packet.ProtocolError, mqtt.CauseProtocol, "Topic Alias %d was never set on this connection", alias)
}

// takeAcknowledged takes a QoS 1 or 2 message. At QoS 2 it is delivered at once, and its identifier kept until
// PUBREL, which is how a repeat is known (section 4.3.3).
func (c *client) takeAcknowledged(tx *store.Tx, m *mqtt.Message, id uint16) error {
	b, s := c.broker, c.session
	ack := packet.Ack{Type: packet.TypePuback + packet.Type(m.QoS-1), ID: id}
	if m.QoS == 2 && s.received.Has(id) {
		c.hold(tx) // The first copy may not be on disk yet.
		return c.acknowledge(tx, ack, nil)
	}
	if c.peer.Version == packet.V5 && s.received.Len()+c.acks.pubacks() >= c.receiveMaximum {
		return mqtt.Refuse(packet.ReceiveMaximumExceeded, mqtt.CauseProtocol,
			"more than the Receive Maximum of %d messages are unacknowledged", c.receiveMaximum)
	}
	writes := tx.Writes()
	if refusal := b.publish(tx, s, m, mqtt.Publish); refusal != nil {
		b.replyRefusal(tx, s, m, refusal)
		ack.Reason, ack.Detail = publishReason(refusal.Reason), refusal.Detail
		if c.peer.Version != packet.V5 && ack.Reason == packet.QuotaExceeded {
			// Its acknowledgement cannot say no, and would be read as "on disk". Without one, the client sends the
			// message again after it has reconnected.
			return refusal
		}
		return c.acknowledge(tx, ack, nil)
	}
	if m.QoS == 2 {
		s.received.Add(id)
		s.changed(tx)
	}
	if tx.Writes() != writes {
		c.hold(tx)
	}
	return c.acknowledge(tx, ack, b.route.Full)
}

// publishReason is the nearest of the codes that PUBACK and PUBREC may carry.
func publishReason(r packet.Reason) packet.Reason {
	switch r {
	case packet.UnspecifiedError, packet.NotAuthorized, packet.TopicNameInvalid, packet.QuotaExceeded, packet.PayloadFormatInvalid:
		return r
	case packet.ServerBusy, packet.ServerUnavailable:
		return packet.QuotaExceeded
	case packet.TopicFilterInvalid:
		return packet.TopicNameInvalid
	default:
		return packet.ImplementationError
	}
}

// onRelease answers a PUBREL.
func (c *client) onRelease(tx *store.Tx, f packet.Frame) error {
	var ack packet.Ack
	if err := ack.Decode(f, c.peer.Version); err != nil {
		return err
	}
	ack.Type, ack.Reason = packet.TypePubcomp, packet.Success
	if !c.session.received.Release(ack.ID) {
		ack.Reason = packet.PacketIDNotFound
	}
	c.session.changed(tx)
	c.writeAck(tx, ack)
	return nil
}
