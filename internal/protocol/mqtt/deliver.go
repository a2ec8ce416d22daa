package mqtt

// This file sends a client the broker's deliveries, and takes its acknowledgements of them.

import (
	"math"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// sharedPayloadBytes is the size from which the recipients of a message share one copy of its payload.
const sharedPayloadBytes = 4 << 10

// ackWork is what an acknowledgement counts for in Txn.Work: its audit record.
const ackWork = 16

// Ready is part of broker.Sink.
func (c *client) Ready() bool { return !c.conn.Congested() }

// Drained resumes the deliveries that waited for the socket.
func (c *client) Drained(loop int) { c.server.update(loop, c.attachment.Resume) }

// Deliver encodes a PUBLISH into the client's output. It is part of broker.Sink.
func (c *client) Deliver(d *broker.Delivery) (dropped mqtt.Cause) {
	c.conn.Lock()
	dropped = c.encodeDelivery(d)
	c.conn.Unlock()
	return dropped
}

func (c *client) encodeDelivery(d *broker.Delivery) (dropped mqtt.Cause) {
	if d.Droppable && c.conn.Overflowing() {
		return mqtt.CauseQueueFull
	}
	c.conn.AddBarrier(d.Commit)
	m, version := d.Message, c.peer.Version
	cached := c.cacheFor(d)
	if cached != nil && len(*cached) > 0 && len(*cached) <= c.peer.MaxSize {
		copy(c.conn.Extend(len(*cached))[:len(*cached)], *cached)
		return ""
	}

	var p packet.Delivery
	p.Prefix, p.Topic, p.Payload, p.ID, p.QoS, p.Retain, p.Dup = d.Prefix, m.Topic, m.Payload, d.ID, d.QoS, d.Retain, d.Duplicate
	if c.mount != "" {
		var inside bool
		if p.Topic, inside = c.mount.strip(p.Topic); !inside {
			return mqtt.CauseForbidden
		}
	}
	if len(p.Prefix)+len(p.Topic) > topic.MaxLength {
		return mqtt.CauseTooLarge
	}
	if version == packet.V5 {
		c.addProperties(&p, d)
	}
	size := p.Size(version)
	if size > c.peer.MaxSize {
		return mqtt.CauseTooLarge
	}
	if d.Recipients > 1 && len(m.Payload) >= sharedPayloadBytes {
		p.AppendHeader(c.conn.Extend(size-len(m.Payload)), version)
		c.conn.AppendShared(d.SharedPayload(), d.Recipients)
		return ""
	}
	encoded := p.Append(c.conn.Extend(size), version)
	if cached != nil {
		*cached = append(*cached, encoded...)
	}
	return ""
}

// cacheFor returns where the whole packet is kept for a message's other recipients, if it is the same for them: at
// QoS 0, with no flag, prefix, identifier or alias. There is one for MQTT 5, and one for the versions before it.
func (c *client) cacheFor(d *broker.Delivery) *[]byte {
	if d.Recipients == 1 || d.QoS > 0 || d.Retain || d.Prefix != "" || len(d.SubscriptionIDs) > 0 ||
		c.mount != "" || c.aliases.maxOut > 0 || len(d.Message.Payload) >= sharedPayloadBytes {
		return nil
	}
	return &d.Encoded[c.peer.Version/packet.V5]
}

func (c *client) addProperties(p *packet.Delivery, d *broker.Delivery) {
	m := d.Message
	p.Carried, p.Origin, p.SubscriptionIDs = m.Props, m.Origin, d.SubscriptionIDs
	if m.Expires != 0 { // What is left of it [MQTT-3.3.2-6], rounded up.
		p.MessageExpiry = uint32(min(max(0, (m.Expires-d.Now+999)/1000), math.MaxUint32))
		p.Expired = p.MessageExpiry == 0
	}
	if c.aliases.maxOut == 0 {
		return
	}
	var known bool
	p.Prefix, p.Topic = "", p.Prefix+p.Topic
	p.TopicAlias, known = c.aliases.outgoing(p.Topic)
	switch {
	case p.TopicAlias == 0:
	case p.Size(packet.V5) > c.peer.MaxSize:
		p.TopicAlias = 0 // It may fit without.
	case known:
		p.Topic = ""
	default:
		c.aliases.markSent(p.Topic, p.TopicAlias)
	}
}

// Release sends a PUBREL. It makes the client a session.TwoPhaseSink.
func (c *client) Release(id broker.DeliveryID, commit uint64) {
	c.writeAck(commit, packet.Ack{Type: packet.TypePubrel, ID: id})
}

// handleAck takes a PUBACK, PUBREC or PUBCOMP. One that answers nothing is ignored, as a repeat. One of the wrong
// type for its delivery is a protocol error [MQTT-3.3.4-1].
func (c *client) handleAck(tx *broker.Txn, frame packet.Frame) error {
	var ack packet.Ack
	if err := ack.Decode(frame, c.peer.Version); err != nil {
		return err
	}
	s, accepted := c.attachment.Session(), !ack.Reason.Failed()
	tx.Work += ackWork
	step := s.Step(tx, ack.ID)
	switch {
	case ack.Type == packet.TypePuback && step == state.AwaitPuback,
		ack.Type == packet.TypePubcomp && step == state.AwaitPubcomp,
		ack.Type == packet.TypePubrec && step == state.AwaitPubrec && !accepted: // [MQTT-4.3.3-4]
		s.Ack(tx, ack.ID, accepted)
	case ack.Type == packet.TypePubrec && (step == state.AwaitPubrec || step == state.AwaitPubcomp):
		s.AckReceipt(tx, ack.ID)
	case step != state.Done:
		return mqtt.Refuse(reason.ProtocolError, mqtt.CauseProtocol,
			"packet type %d does not answer delivery %d; QoS 1 takes PUBACK, and QoS 2 takes PUBREC and then PUBCOMP", ack.Type, ack.ID)
	case ack.Type == packet.TypePubrec && accepted:
		c.writeAck(0, packet.Ack{Type: packet.TypePubrel, ID: ack.ID, Reason: reason.PacketIDNotFound})
	}
	return nil
}
