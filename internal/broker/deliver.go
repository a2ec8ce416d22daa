package broker

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// fanOut gives a message to all in its plan, and notes in b.action what became of each copy.
func (b *Broker) fanOut(tx *store.Tx, p *plan, m *mqtt.Message) {
	out, audience := &b.live, &m.Audience
	out.reset(m, len(p.targets)+len(p.groups))
	for i := range p.targets {
		t := &p.targets[i]
		if audience.SharedOnly || audience.Client != nil && *audience.Client != *t.session.who {
			continue
		}
		r := mqtt.Recipient{Client: t.session.who, Outcome: mqtt.Dropped, Cause: mqtt.CauseForbidden, QoS: min(t.QoS, m.QoS)}
		if !t.denied {
			out.qos, out.retain = r.QoS, t.Retain && m.Retain
			r.Outcome, r.Cause = b.deliver(tx, t.session, &t.Terms, out)
		}
		b.reached(&r, m)
	}
	for i, g := range p.groups {
		elsewhere := i < len(b.route.Groups) && b.route.Groups[i].Elsewhere
		if !elsewhere && audience.Client == nil && (!audience.Picked || slices.Contains(audience.Groups, g.name)) {
			r := b.deliverShared(tx, g, out)
			b.reached(&r, m)
		}
	}
	if len(b.action.Recipients) == 0 && !slices.ContainsFunc(b.route.Hops, func(h mqtt.Hop) bool { return h.Cause == "" }) {
		if b.action.Cause = mqtt.CauseNoSubscriber; p.fenced {
			b.action.Cause = mqtt.CauseFence
		}
	}
}

// deliver sends a message to a session, or queues it, at out's QoS and with its retain flag.
func (b *Broker) deliver(tx *store.Tx, s *clientSession, terms *session.Terms, out *outgoing) (mqtt.Outcome, mqtt.Cause) {
	if out.qos > 0 {
		if !s.queue.Gauge.Admits(b.now) {
			return mqtt.Dropped, mqtt.CauseQueueFull
		}
		if s.queue.WouldWrite() && b.commitFull(tx) {
			return mqtt.Dropped, mqtt.CauseOverloaded
		}
		return b.enqueue(tx, s, terms, out)
	}
	switch c := s.client; {
	case c == nil:
		return mqtt.Dropped, mqtt.CauseOffline
	case c.conn.Shedding():
		return mqtt.Dropped, mqtt.CauseQueueFull
	case !c.send(tx, terms, out, 0, false):
		return mqtt.Dropped, mqtt.CauseTooLarge
	}
	if len(s.replays) > 0 || s.queue.Waiting() > 0 {
		b.shareOutput(s, out.message)
	}
	return mqtt.Sent, ""
}

// commitFull is the last bound on a batch, for wills and injected messages, which cannot be refused.
func (b *Broker) commitFull(tx *store.Tx) bool { return tx.Staged() > 2*b.copies }

// enqueue adds a QoS 1 or 2 message to a session's queue, and sends it at once if nothing is in its way.
func (b *Broker) enqueue(tx *store.Tx, s *clientSession, terms *session.Terms, out *outgoing) (outcome mqtt.Outcome, cause mqtt.Cause) {
	q := s.queue
	if b.hasRoom(s) {
		var rec []byte
		size := len(out.message.Topic) + len(out.message.Props) + len(out.message.Payload)
		if s.durable() {
			rec = b.encodeEntry(terms, out)
			size = len(rec)
		}
		q.Pass(tx, rec, size, b.now)
		outcome, cause = b.transmit(tx, s, terms, out, size, "")
	} else {
		q.Push(tx, b.encodeEntry(terms, out), s.client != nil, b.now)
		outcome = mqtt.Queued
		b.startSweep(tx, s)
	}
	b.notePressure(q)
	return outcome, cause
}

func (b *Broker) notePressure(q *queue.Queue) {
	if q.Gauge.Holds(b.now) {
		b.route.Full = append(b.route.Full, &q.Gauge)
	}
}

// hasRoom reports whether a session could be sent a new QoS 1 or 2 message now.
func (b *Broker) hasRoom(s *clientSession) bool {
	return s.client != nil && s.queue.Waiting() == 0 && s.client.hasRoom() && !b.stopping
}

func (c *client) hasRoom() bool { return c.session.window.HasRoom(c.window) && c.hasOutputRoom() }

func (c *client) hasOutputRoom() bool { return c.credit > 0 || !c.conn.Crowded() }

// encodeEntry returns a queue's record for a delivery, in a buffer that the next call overwrites.
func (b *Broker) encodeEntry(terms *session.Terms, out *outgoing) []byte {
	stored := *terms
	stored.QoS, stored.Retain = out.qos, out.retain
	m := out.message
	if (m.Place != nil || m.Fence != nil) && terms.Group == "" {
		bare := *m // It has been checked. Only a group's work may be checked again, for another member.
		bare.Place, bare.Fence, m = nil, nil, &bare
	}
	b.record = m.Append(stored.Append(b.record[:0]))
	b.output.staged += len(b.record)
	return b.record
}
