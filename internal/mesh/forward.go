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

// Why the messages of an outbox were given up.
const (
	causeRestored mqtt.Cause = "restored"     // see peer.disown
	causeRemoved  mqtt.Cause = "peer_removed" // see peer.drop
)

// forwarding is the message in hand, and working space.
type forwarding struct {
	may     func(*route.Peer) bool
	message *mqtt.Message
	plan    *mqtt.Route
	time    mqtt.Millis // 0 until it is needed
	parcel  []byte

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

// Admit chooses the peers that want a message and may have it. It is part of broker.Forwarder.
func (m *Mesh) Admit(message *mqtt.Message, plan *mqtt.Route) *mqtt.Refusal {
	f := &m.forwarding
	f.targets, f.overflowed = nil, f.overflowed[:0]
	if len(m.routed) == 0 || topic.Reserved(message.Topic) {
		return nil
	}
	f.message, f.plan, f.time = message, plan, 0
	f.targets = m.router.Choose(message, plan.Groups, f.may)
	deletion := message.Retain && len(message.Payload) == 0
	switch {
	case len(f.targets) == 0:
	case outbox.Size(message) > outbox.MaxMessage:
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
		p.lose(mqtt.CauseQueueFull, 1)
		if message.Retain {
			p.rescan(batch)
		}
	}
	for _, target := range f.targets {
		p := m.routed[target.Peer]
		// A retained will may wait in the outbox while its client publishes a later value on another node.
		parcel := outbox.Parcel{Message: message, Groups: target.Groups, Value: message.Retain && (plan.Will || message.QoS == 0)}
		if !parcel.FitGroups() {
			p.lose(mqtt.CauseLimit, 1)
			plan.Hops = append(plan.Hops, mqtt.Hop{Node: p.Name, Cause: mqtt.CauseLimit})
		}
		plan.Hops = append(plan.Hops, mqtt.Hop{Node: p.Name, Cause: p.forward(batch, parcel, lateWill)})
	}
}

// mayForward is asked about each peer that wants the message in hand, before a shared subscription's is given to it.
func (m *Mesh) mayForward(to *route.Peer) bool {
	p, f := m.routed[to], &m.forwarding
	var cause mqtt.Cause
	switch stored := isStored(f.message); {
	case !p.terms.Load().Sends(f.message.Topic):
		cause = mqtt.CauseForbidden
	case !p.imports(f.message.Topic):
		return false
	case !stored && p.linked == nil:
		cause = mqtt.CauseOffline
	case stored && !p.outbox.Backpressure.Admits(m.forwardTime()):
		cause = mqtt.CauseQueueFull
		f.overflowed = append(f.overflowed, p)
	default:
		return true
	}
	f.plan.Hops = append(f.plan.Hops, mqtt.Hop{Node: p.Name, Cause: cause})
	return false
}

// forward returns why the peer does not get the parcel, or "".
//
// A retained message of QoS 0 goes both ways: live, to keep its order among the publisher's other messages, and
// through the outbox as a value, in case the live copy is lost. A late will goes only as a value, because a peer
// delivers a live copy even after another node's later value.
func (p *peer) forward(batch *store.Batch, parcel outbox.Parcel, lateWill bool) mqtt.Cause {
	f, m := &p.mesh.forwarding, parcel.Message
	if m.QoS == 0 && p.linked != nil && (!lateWill || !m.Retain) {
		var after uint64
		if m.Retain {
			after = batch.Number() // Otherwise a crash could leave the peer with a value that we never had.
		}
		f.parcel = (&outbox.Parcel{Message: m, Groups: parcel.Groups}).Append(f.parcel[:0])
		queued := p.linked.sendLive(f.parcel, after)
		if !m.Retain {
			if !queued {
				p.lose(mqtt.CauseQueueFull, 1)
				return mqtt.CauseQueueFull
			}
			p.sent.Add(1)
			return ""
		}
	}
	f.parcel = parcel.Append(f.parcel[:0])
	at := p.mesh.forwardTime()
	p.outbox.Put(batch, f.parcel, at)
	f.plan.Stored = true
	if p.outbox.Backpressure.Throttles(at) {
		f.plan.Full = append(f.plan.Full, &p.outbox.Backpressure)
	}
	return ""
}
