package mesh

// This file is on the path of every message from a client of this node.

import (
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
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

// Forward gives a message to the peers that want it and may have it.
func (m *Mesh) Forward(tx *store.Tx, message *mqtt.Message, plan *mqtt.Route) *mqtt.Refusal {
	lateWill := message.Stamp != 0
	if message.Retain && !lateWill {
		m.stamp(tx, message)
	}
	if len(m.routed) == 0 || topic.Reserved(message.Topic) {
		return nil
	}
	f := &m.forwarding
	m.tx, f.message, f.plan, f.time = tx, message, plan, 0
	targets := m.router.Choose(message, plan.Groups, f.may)
	if len(targets) == 0 {
		return nil
	}
	deletion := message.Retain && len(message.Payload) == 0
	switch {
	case outbox.Size(message) > outbox.MaxMessage:
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseTooLarge, "a message for another node holds at most %d bytes; split it", outbox.MaxMessage)
	case isStored(message) && !plan.Will && !deletion && tx.DiskLow():
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseDiskLow, "the node's disk is nearly full; try again later")
	}
	for _, target := range targets {
		p := m.routed[target.Peer]
		// A retained will may wait in the outbox while its client publishes a later value on another node.
		parcel := outbox.Parcel{Message: message, Groups: target.Groups, Value: message.Retain && (plan.Will || message.QoS == 0)}
		if !parcel.FitGroups() {
			p.lose(mqtt.CauseLimit, 1)
			plan.Hops = append(plan.Hops, mqtt.Hop{Node: p.Name, Cause: mqtt.CauseLimit})
		}
		plan.Hops = append(plan.Hops, mqtt.Hop{Node: p.Name, Cause: p.forward(tx, parcel, lateWill)})
	}
	return nil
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
	case stored && !p.outbox.Gauge.Admits(m.forwardTime()):
		cause = mqtt.CauseQueueFull
		if p.lose(cause, 1); f.message.Retain {
			p.rescan(m.tx)
		}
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
func (p *peer) forward(tx *store.Tx, parcel outbox.Parcel, lateWill bool) mqtt.Cause {
	f, m := &p.mesh.forwarding, parcel.Message
	if m.QoS == 0 && p.linked != nil && (!lateWill || !m.Retain) {
		var after uint64
		if m.Retain {
			after = tx.Commit() // Otherwise a crash could leave the peer with a value that we never had.
		}
		f.parcel = (&outbox.Parcel{Message: m, Groups: parcel.Groups}).Append(f.parcel[:0])
		if queued := p.linked.sendLive(f.parcel, after); !m.Retain {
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
	p.outbox.Put(tx, f.parcel, at)
	if p.outbox.Gauge.Holds(at) {
		f.plan.Full = append(f.plan.Full, &p.outbox.Gauge)
	}
	return ""
}
