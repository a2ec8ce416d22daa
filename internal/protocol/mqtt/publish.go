package mqtt

// This file takes the messages that a client publishes, and answers them.

import (
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

func (c *client) handlePublish(tx *broker.Txn, frame packet.Frame, r *reader) error {
	p, m := &r.packet, &r.message
	p.Topic = c.lastTopic
	if err := p.Decode(frame, c.peer.Version); err != nil {
		return err
	}
	c.lastTopic = p.Topic
	*m = mqtt.Message{}
	m.Topic, m.Payload, m.Props, m.QoS, m.Retain = p.Topic, p.Payload, p.Props.Carried, p.QoS, p.Retain
	if alias := p.Props.TopicAlias; alias != 0 {
		var refusal *mqtt.Refusal
		if m.Topic, refusal = c.aliases.resolve(alias, p.Topic); refusal != nil {
			return refusal
		}
	}
	if c.mount != "" {
		if m.Topic = c.mount.topic(m.Topic); len(m.Topic) > topic.MaxLength {
			return mqtt.Refuse(reason.TopicNameInvalid, mqtt.CauseInvalid, "with the listener's mount point, the topic is over %d bytes", topic.MaxLength)
		}
	}
	if p.Props.HasMessageExpiry() {
		m.Expires = tx.After(p.Props.MessageExpiry)
	}
	if p.QoS == 0 {
		c.publish(tx, m)
		return nil
	}
	return c.publishAndAcknowledge(tx, m, p.ID)
}

func (c *client) publish(tx *broker.Txn, m *mqtt.Message) *broker.Result {
	result := c.attachment.Publish(tx, m)
	c.storedInRead = c.storedInRead || result.Commit != 0
	return result
}

// publishAndAcknowledge takes a QoS 1 or 2 message. At QoS 2 it is delivered at once, and its identifier is kept until
// PUBREL, which is how a repeat is known (section 4.3.3).
func (c *client) publishAndAcknowledge(tx *broker.Txn, m *mqtt.Message, id uint16) error {
	s := c.attachment.Session()
	ack := packet.Ack{Type: packet.TypePuback + packet.Type(m.QoS-1), ID: id}
	if m.QoS == 2 && s.HasReceived(id) {
		tx.Report.CountReceived()
		return c.acknowledge(tx, ack, &broker.Result{Commit: tx.Batch.Barrier()}) // The first copy may not be on disk yet.
	}
	if c.peer.Version == packet.V5 && s.Unreleased()+c.throttledAcks.pubackCount() >= c.receiveMaximum {
		return mqtt.Refuse(reason.ReceiveMaximumExceeded, mqtt.CauseProtocol,
			"more than the Receive Maximum of %d messages are unacknowledged", c.receiveMaximum)
	}
	result := c.publish(tx, m)
	if c.closed {
		return nil
	}
	if refusal := result.Refusal; refusal != nil {
		ack.Reason, ack.Detail = publishReason(refusal.Reason), refusal.Detail
		if c.peer.Version != packet.V5 && ack.Reason == reason.QuotaExceeded {
			// Its acknowledgement cannot say no, and would be read as "on disk". Without one, the client sends the
			// message again after it has reconnected.
			return refusal
		}
	} else if m.QoS == 2 {
		result.Commit = max(result.Commit, s.AddReceived(tx, id))
	}
	return c.acknowledge(tx, ack, result)
}

// publishReason is the nearest of the codes that PUBACK and PUBREC may carry.
func publishReason(code reason.Code) reason.Code {
	switch code {
	case reason.UnspecifiedError, reason.NotAuthorized, reason.TopicNameInvalid, reason.QuotaExceeded, reason.PayloadFormatInvalid:
		return code
	case reason.ServerBusy, reason.ServerUnavailable:
		return reason.QuotaExceeded
	case reason.TopicFilterInvalid:
		return reason.TopicNameInvalid
	default:
		return reason.ImplementationError
	}
}

func (c *client) handlePubrel(tx *broker.Txn, frame packet.Frame) error {
	var pubrel packet.Ack
	if err := pubrel.Decode(frame, c.peer.Version); err != nil {
		return err
	}
	pubcomp := packet.Ack{Type: packet.TypePubcomp, ID: pubrel.ID}
	known, commit := c.attachment.Session().ReleaseReceived(tx, pubrel.ID)
	if !known {
		pubcomp.Reason = reason.PacketIDNotFound
	}
	c.writeAck(commit, pubcomp)
	return nil
}
