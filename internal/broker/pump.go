package broker

import (
	"fmt"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// pump sends a connected session what waits for it, as far as its client has room: first its own queue, then its
// replays, then the backlog of its shared subscriptions. It is called whenever room may have been made.
func (b *Broker) pump(tx *store.Tx, s *clientSession) {
	b.settle(tx, s)
	if len(s.replays) > 0 && s.queue.Waiting() > 0 {
		b.pumpReplays(tx, s) // They join the queue, which may never be empty.
	}
	if s.queue.Waiting() > 0 && !b.pumpQueue(tx, s) {
		return
	}
	if len(s.replays) > 0 {
		b.pumpReplays(tx, s)
	}
	for _, sub := range s.shared {
		b.pumpGroup(tx, sub.group)
	}
}

// pumpQueue reports whether it has sent all that waited.
func (b *Broker) pumpQueue(tx *store.Tx, s *clientSession) (drained bool) {
	q, e, out := s.queue, &b.entry, &b.queued
	for s.client.hasRoom() || s.window.ResumesWithoutPublish() {
		rec, ok := q.Peek()
		if !ok {
			break
		}
		if err := e.Decode(rec); err != nil {
			b.failQueue(tx, s, store.Damaged(fmt.Sprintf("the queue of %q", s.who.ID), err))
			return false
		}
		unfit := b.whyUnfit(s, e)
		q.Take()
		out.reset(&e.Message, 1)
		out.qos, out.retain = e.QoS, e.Retain
		if outcome, cause := b.transmit(tx, s, &e.Terms, out, len(rec), unfit); outcome != 0 {
			b.progressed(&e.Message, &mqtt.Recipient{Client: s.who, Group: e.Group, Outcome: outcome, Cause: cause, QoS: e.QoS})
		}
	}
	b.refill(tx, s)
	return q.Waiting() == 0
}

// whyUnfit returns the reason not to send the next entry of a session's queue, or "".
func (b *Broker) whyUnfit(s *clientSession, e *session.Entry) mqtt.Cause {
	switch {
	case !s.canRead(e.Message.Topic):
		return mqtt.CauseForbidden
	case e.Message.CheckCharacters() != nil:
		return mqtt.CauseInvalid
	case e.Message.Expired(b.now):
		return mqtt.CauseExpired
	case b.wasOvertaken(s, e):
		return mqtt.CauseSuperseded
	default:
		return ""
	}
}

// refill reads more of a session's queue if that is due, for its client or else for a sweep.
func (b *Broker) refill(tx *store.Tx, s *clientSession) {
	b.prefetch(tx, s.queue, func(tx *store.Tx, err error) {
		switch {
		case s.client == nil && err != nil: // The client is told when it returns.
			b.endSweep(tx, s, never)
		case s.client == nil:
			b.sweep(tx, s)
		case err != nil:
			b.failQueue(tx, s, err)
		default:
			b.pump(tx, s)
		}
	})
}

// prefetch reads more of a queue if that is due, and calls loaded unless the queue is rewound or deleted first.
func (b *Broker) prefetch(tx *store.Tx, q *queue.Queue, loaded func(*store.Tx, error)) {
	if load := q.Prefetch(); load != nil {
		b.readDisk(tx, load.Read, func(tx *store.Tx, err error) {
			if load.Fill() {
				loaded(tx, err)
			}
		})
	}
}

// failQueue disconnects a client whose messages cannot be read. They stay where they are.
func (b *Broker) failQueue(tx *store.Tx, s *clientSession, err error) {
	s.client.close(tx, mqtt.Refuse(packet.UnspecifiedError, mqtt.CauseDamaged, "%v", err))
}

// transmit begins, or takes up again, the delivery of the record that was just taken from a session's queue.
// unfit is a reason not to send it. The outcome is 0 if there is no news.
func (b *Broker) transmit(tx *store.Tx, s *clientSession, terms *session.Terms, out *outgoing, size int, unfit mqtt.Cause) (mqtt.Outcome, mqtt.Cause) {
	c := s.client
	slot, id, again := s.window.Take(out.qos)
	slot.Message, slot.Size = out.message.ID, uint32(size)
	s.changed(tx)
	switch {
	case again && slot.Step == session.Done:
		b.settle(tx, s)
		return 0, ""
	case slot.Step == session.AwaitPubcomp:
		c.writeAck(tx, packet.Ack{Type: packet.TypePubrel, ID: id})
		return 0, ""
	case again && (unfit == mqtt.CauseExpired || unfit == mqtt.CauseSuperseded):
		unfit = "" // A delivery that has begun is completed [MQTT-4.3.3-7, MQTT-4.4.0-1].
	}
	if unfit == "" {
		c.spendCredit(out.message)
		if c.send(tx, terms, out, id, again) {
			if out.qos == 0 {
				b.settle(tx, s)
			}
			if terms.Group != "" && out.qos == 1 {
				slot.Shared = keepShared(terms.Group, out.message)
			}
			return mqtt.Sent, ""
		}
		unfit = mqtt.CauseTooLarge
	}
	if again && slot.Step == session.AwaitPubrec {
		// The client may hold the identifier, and would take the next message that has it for a repeat.
		slot.Step = session.AwaitPubcomp
		c.writeAck(tx, packet.Ack{Type: packet.TypePubrel, ID: id})
	} else {
		s.window.Finish(id)
		b.settle(tx, s)
	}
	return mqtt.Dropped, unfit
}

// settle removes the finished deliveries from the front of a session's queue.
func (b *Broker) settle(tx *store.Tx, s *clientSession) {
	if records, bytes := s.window.Advance(); records > 0 {
		s.queue.Finish(tx, records, bytes)
	}
}

// onAck takes a client's PUBACK, PUBREC or PUBCOMP. One that answers nothing is ignored, as a repeat. One of the
// wrong type for its delivery is a protocol error [MQTT-3.3.4-1].
func (c *client) onAck(tx *store.Tx, f packet.Frame) error {
	var ack packet.Ack
	if err := ack.Decode(f, c.peer.Version); err != nil {
		return err
	}
	s := c.session
	slot, step := s.window.Find(ack.ID), session.Done
	if slot != nil {
		step = slot.Step
	}
	switch {
	case ack.Type == packet.TypePuback && step == session.AwaitPuback:
		c.answered(slot, ack.Reason, 1)
		s.window.Finish(ack.ID)
	case ack.Type == packet.TypePubcomp && step == session.AwaitPubcomp:
		s.window.Finish(ack.ID)
	case step == session.AwaitPuback, step != session.Done && ack.Type != packet.TypePubrec:
		return mqtt.Refuse(packet.ProtocolError, mqtt.CauseProtocol,
			"packet type %d does not answer delivery %d; QoS 1 takes PUBACK, and QoS 2 takes PUBREC and then PUBCOMP", ack.Type, ack.ID)
	case ack.Type != packet.TypePubrec:
		return nil
	case step == session.AwaitPubrec && ack.Reason.Failed(): // [MQTT-4.3.3-4]
		c.answered(slot, ack.Reason, 2)
		s.window.Finish(ack.ID)
	case step == session.AwaitPubrec || step == session.AwaitPubcomp:
		if step == session.AwaitPubrec {
			c.answered(slot, ack.Reason, 2)
		}
		slot.Step = session.AwaitPubcomp
		s.changed(tx)
		c.writeAck(tx, packet.Ack{Type: packet.TypePubrel, ID: ack.ID})
	case !ack.Reason.Failed():
		c.writeAck(tx, packet.Ack{Type: packet.TypePubrel, ID: ack.ID, Reason: packet.PacketIDNotFound})
	}
	s.queue.Touch(tx)
	return nil
}

// answered reports that the client has taken, or rejected, a delivery.
func (c *client) answered(slot *session.Slot, reason packet.Reason, qos byte) {
	r := mqtt.Recipient{Client: c.session.who, Outcome: mqtt.Acknowledged, QoS: qos}
	if reason.Failed() {
		r.Outcome, r.Cause = mqtt.Dropped, mqtt.CauseRejected
	}
	p := &c.broker.progress
	p.message.ID = slot.Message
	c.broker.progressed(&p.message, &r)
}
