package mesh

// This file makes retained values converge. Each has a stamp, and the latest wins on every node.

import (
	"crypto/sha256"
	"math"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// maxAhead is how far a peer's stamp may be ahead of our time, and still move our clock.
	maxAhead = time.Minute
	// scanBytes is the backlog at which a scan of the retained messages waits for the peer.
	scanBytes = 1 << 20
)

// hybridClock is a hybrid logical clock: the last stamp that was given or seen.
type hybridClock uint64

func (c *hybridClock) next(now mqtt.Millis) uint64 {
	*c = max(*c+1, hybridClock(mqtt.StampAt(now)))
	return uint64(*c)
}

func (c *hybridClock) observe(stamp uint64, now mqtt.Millis) {
	if stamp <= mqtt.StampAt(now.Add(maxAhead)) {
		*c = max(*c, hybridClock(stamp))
	}
}

// stamp makes a client's retained message later than the value that it replaces, however far ahead that one is.
// It leaves one stamp free between them, for a late will that follows the old value.
// A node without peers need not remember a deletion, which it does for those that have a stamp.
func (m *Mesh) stamp(message *mqtt.Message, replaced uint64) {
	alone := len(m.peersByRoute) == 0
	if alone && len(message.Payload) == 0 {
		return
	}
	message.Stamp = m.clock.next(mqtt.MillisOf(m.opt.Clock.StableDate()))
	if !alone {
		message.Stamp = max(message.Stamp, min(replaced, math.MaxUint64-2)+2)
	}
}

// acceptsRetained reports whether a peer's retained message is to be injected, which delivers it even if it is too old
// to be kept.
func (m *Mesh) acceptsRetained(message *mqtt.Message, isValue, inDatagram bool) bool {
	message.Stamp = max(message.Stamp, 1)
	m.clock.observe(message.Stamp, now())
	current := m.broker.Retained(message.Topic)
	switch {
	case isValue:
		// Ordinary subscribers are not sent the deletion of a value that never arrived here.
		message.Audience.SharedOnly = len(message.Payload) == 0 && (current == nil || len(current.Payload) == 0)
		return message.Supersedes(current)
	case inDatagram: // Its copy in the outbox may have overtaken it, and otherwise waits there until the disk has room.
		return !m.store.DiskLow() && (message.Supersedes(current) || current.Origin != message.Origin)
	}
	return true
}

// isSupersededWill reports whether a peer's message is a late will, not retained, whose topic has a later value here.
// No other message has a stamp without being retained.
func (m *Mesh) isSupersededWill(message *mqtt.Message) bool {
	return !message.Retain && message.Stamp != 0 && !message.Supersedes(m.broker.Retained(message.Topic))
}

// checkRetainedSync starts to send the retained messages again if the rules or the peer's imports have changed.
func (p *peer) checkRetainedSync(batch *store.Batch) {
	ours := p.terms.Load().Digest()
	if digest := sha256.Sum256(append(ours[:], p.remoteInterests.token...)); digest != p.state.digest {
		p.state.digest, p.state.retainedSynced, p.retainedCursor = digest, false, ""
		p.save(batch)
	}
	if !p.state.retainedSynced && p.established != nil {
		p.established.maintenanceDue.notify()
	}
}

// restartRetainedSync makes up for a retained message that was dropped, by sending all of them again.
func (p *peer) restartRetainedSync(batch *store.Batch) {
	p.retainedCursor = ""
	if p.state.retainedSynced {
		p.state.retainedSynced = false
		p.save(batch)
	}
}

// syncRetained puts the next few retained values and deletions of our own clients in the outbox, if the peer needs
// them.
func (pl *peerLink) syncRetained(batch *store.Batch) {
	p, f := pl.peer, &pl.mesh.forwarding
	hasRoom := func() bool { return p.outbox.Backpressure.Used() < min(scanBytes, p.outbox.Backpressure.Limit/2) }
	if p.state.retainedSynced || p.remoteInterests.log == nil || !hasRoom() || pl.mesh.store.DiskLow() {
		return
	}
	terms, at, report := p.terms.Load(), pl.mesh.nodeTime(), p.auditFunc("")
	var more bool
	p.retainedCursor, more = pl.mesh.broker.ScanRetained(p.retainedCursor, func(m *mqtt.Message) bool {
		if !hasRoom() {
			return false
		}
		if m.Origin == "" && terms.Sends(m.Topic) && !topic.Reserved(m.Topic) && p.imports(m.Topic) && outbox.Size(m) <= outbox.MaxMessage {
			f.envelope = (&outbox.Envelope{Message: m, Value: true}).Append(f.envelope[:0])
			p.outbox.Put(batch, f.envelope, at)
			report(m)
		}
		return true
	})
	if more {
		pl.maintenanceDue.notify()
		return
	}
	p.state.retainedSynced, p.retainedCursor = true, ""
	p.save(batch)
}
