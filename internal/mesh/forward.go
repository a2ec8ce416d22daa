package mesh

// This file is on the path of every message from a client of this node.

import (
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// These are the causes for dropping the messages of an outbox.
const (
	causeRestored mqtt.Cause = "restored"     // see peer.abandonEpoch
	causeRemoved  mqtt.Cause = "peer_removed" // see peer.drop
)

// forwarding is the state of one message from Admit to Stage. The broker gives the mesh one message at a time.
type forwarding struct {
	allowed  func(*route.Peer) bool
	message  *mqtt.Message
	plan     *mqtt.Route
	time     mqtt.Millis // 0 until it is needed
	envelope []byte

	// Admit leaves these for Stage.
	targets    []route.Target
	overflowed []*peer // their outboxes are full
}

// forwardTime is the node time, read at most once for a message.
func (m *Mesh) forwardTime() mqtt.Millis {
	f := &m.forwarding
	if f.time == 0 {
		f.time = m.nodeTime()
	}
	return f.time
}

// isStored reports whether a message travels in the outbox.
func isStored(m *mqtt.Message) bool { return m.QoS > 0 || m.Retain }

// Forwards reports whether this node has peers. It is part of broker.Forwarder.
func (m *Mesh) Forwards() bool { return len(m.peersByRoute) > 0 }

// Admit chooses the peers that want a message and may have it. It is part of broker.Forwarder.
func (m *Mesh) Admit(message *mqtt.Message, plan *mqtt.Route) *mqtt.Refusal {
	f := &m.forwarding
	f.targets, f.overflowed = nil, f.overflowed[:0]
	if len(m.peersByRoute) == 0 || topic.Reserved(message.Topic) {
		return nil
	}
	f.message, f.plan, f.time = message, plan, 0
	f.targets = m.router.Choose(message, plan.Groups, f.allowed)
	deletion := message.Retain && len(message.Payload) == 0
	switch {
	case len(f.targets) == 0:
	case message.Size() > outbox.MaxMessage:
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseTooLarge, "a message for another node holds at most %d bytes; split it", outbox.MaxMessage)
	case isStored(message) && !plan.Will && !deletion && m.store.DiskLow():
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseDiskLow, "the node's disk is nearly full; try again later")
	}
	return nil
}

// Stage gives the message to the peers that Admit chose. It is part of broker.Forwarder.
func (m *Mesh) Stage(batch *store.Batch, message *mqtt.Message, plan *mqtt.Route) {
	f, lateWill := &m.forwarding, message.Stamp != 0
	if message.Retain && !lateWill {
		m.stamp(message, plan.RetainedStamp)
	}
	for _, p := range f.overflowed {
		p.countDropped(mqtt.CauseQueueFull, 1)
		if message.Retain {
			p.restartRetainedSync(batch)
		}
	}
	for _, target := range f.targets {
		p := m.peersByRoute[target.Peer]
		// A retained will may wait in the outbox while its client publishes a later value on another node.
		envelope := outbox.Envelope{Message: message, Groups: target.Groups, Value: message.Retain && (plan.Will || message.QoS == 0)}
		if !envelope.FitGroups() {
			p.countDropped(mqtt.CauseLimit, 1)
			plan.Hops = append(plan.Hops, mqtt.Hop{Node: p.Name, Cause: mqtt.CauseLimit})
		}
		plan.Hops = append(plan.Hops, mqtt.Hop{Node: p.Name, Cause: p.forward(batch, envelope, lateWill)})
	}
}

// mayForward reports whether the current message may go to a peer that wants it. The router calls it before it picks a
// node for a shared subscription.
func (m *Mesh) mayForward(to *route.Peer) bool {
	p, f := m.peersByRoute[to], &m.forwarding
	var cause mqtt.Cause
	switch stored := isStored(f.message); {
	case !p.terms.Load().Sends(f.message.Topic):
		cause = mqtt.CauseForbidden
	case !p.imports(f.message.Topic):
		return false
	case !stored && p.established == nil:
		cause = mqtt.CauseOffline
		p.offline.Add(1)
	case stored && !p.outbox.Backpressure.Admits(m.forwardTime()):
		cause = mqtt.CauseQueueFull
		f.overflowed = append(f.overflowed, p)
	default:
		return true
	}
	f.plan.Hops = append(f.plan.Hops, mqtt.Hop{Node: p.Name, Cause: cause})
	return false
}

// forward queues an envelope for the peer, and returns the cause if it is dropped. A retained message of QoS 0 is sent
// twice: in a datagram, to keep its order among the publisher's other messages, and through the outbox as a value, in
// case the datagram is lost. A late will is sent only as a value, because a peer delivers a datagram even after
// another node's later value.
func (p *peer) forward(batch *store.Batch, envelope outbox.Envelope, lateWill bool) mqtt.Cause {
	f, m := &p.mesh.forwarding, envelope.Message
	if m.QoS == 0 && p.established != nil && (!lateWill || !m.Retain) {
		var after uint64
		if m.Retain {
			after = batch.Number() // Otherwise a crash could leave the peer with a value that we never had.
		}
		f.envelope = (&outbox.Envelope{Message: m, Groups: envelope.Groups}).Append(f.envelope[:0])
		queued := p.established.queueInDatagram(f.envelope, after)
		if !m.Retain {
			if !queued {
				p.countDropped(mqtt.CauseQueueFull, 1)
				return mqtt.CauseQueueFull
			}
			p.sent.Add(1)
			return ""
		}
	}
	f.envelope = envelope.Append(f.envelope[:0])
	at := p.mesh.forwardTime()
	p.outbox.Put(batch, f.envelope, at)
	f.plan.Stored = true
	if p.outbox.Backpressure.Throttles(at) {
		f.plan.Full = append(f.plan.Full, &p.outbox.Backpressure)
	}
	return ""
}
