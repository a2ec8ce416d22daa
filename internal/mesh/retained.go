package mesh

// This file makes retained values converge. Each has a stamp, and the latest wins on every node.

import (
	"crypto/sha256"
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
	// maxStamp is thousands of years ahead. No clock gives a stamp beyond it, and it leaves room for later ones.
	maxStamp = 1 << 63
)

// hybridClock is a hybrid logical clock: the last stamp that was given or seen.
type hybridClock uint64

func (c *hybridClock) next(now mqtt.Millis) uint64 {
	*c = max(*c+1, hybridClock(mqtt.StampAt(now)))
	return uint64(*c)
}

func (c *hybridClock) observe(stamp uint64, now mqtt.Millis) {
	if !isFuture(stamp, now) {
		*c = max(*c, hybridClock(stamp))
	}
}

func isFuture(stamp uint64, now mqtt.Millis) bool { return stamp > mqtt.StampAt(now.Add(maxAhead)) }

// futureValues keeps a stamp from the future from pinning its topic. Such a value counts as published when it arrived,
// against any value whose own stamp is plausible.
type futureValues struct {
	arrived map[string]uint64 // by topic, as a stamp
	start   uint64            // stands in for the values of earlier runs
}

// isOutranked reports whether a topic's value has a stamp from the future, and arrived before a message was published.
func (f *futureValues) isOutranked(current, message *mqtt.Message, now mqtt.Millis) bool {
	return current != nil && isFuture(current.Stamp, now) && !isFuture(message.Stamp, now) && message.Stamp >= max(f.start, f.arrived[message.Topic])
}

// track follows a message that becomes its topic's value.
func (f *futureValues) track(message *mqtt.Message, now mqtt.Millis) {
	if isFuture(message.Stamp, now) {
		f.arrived[message.Topic] = mqtt.StampAt(now)
	} else {
		delete(f.arrived, message.Topic)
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
	message.Stamp = m.stamps.next(mqtt.MillisOf(m.opt.Clock.StableDate()))
	if !alone && replaced < maxStamp {
		message.Stamp = max(message.Stamp, replaced+2)
	}
	m.futureValues.track(message, now())
}

// acceptsRetained reports whether a peer's retained message is to be injected, which delivers it even if it is too old
// to be kept.
func (m *Mesh) acceptsRetained(message *mqtt.Message, isValue, inDatagram bool) bool {
	date := now()
	message.Stamp = max(message.Stamp, 1)
	if message.Stamp >= maxStamp {
		message.Stamp = m.stamps.next(date)
	}
	m.stamps.observe(message.Stamp, date)
	current := m.broker.Retained(message.Topic)
	message.Replaces = m.futureValues.isOutranked(current, message, date)
	if message.Supersedes(current) {
		m.futureValues.track(message, date)
	}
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
	p := pl.peer
	if p.state.retainedSynced {
		return
	}
	if pl.scanRetained(batch, &p.retainedCursor, func(m *mqtt.Message) bool { return m.Origin == "" }) {
		p.state.retainedSynced = true
		p.save(batch)
	}
}

// scanRetained puts the next few chosen values that the peer may have in its outbox, as far as that has room. It
// advances the cursor, and reports whether the scan has reached the last topic.
func (pl *peerLink) scanRetained(batch *store.Batch, cursor *string, chosen func(*mqtt.Message) bool) (done bool) {
	p, f := pl.peer, &pl.mesh.forwarding
	hasRoom := func() bool { return p.outbox.Backpressure.Used() < min(scanBytes, p.outbox.Backpressure.Limit/2) }
	if p.remoteInterests.log == nil || !hasRoom() || pl.mesh.store.DiskLow() {
		return false
	}
	terms, at, report := p.terms.Load(), pl.mesh.nodeTime(), p.auditFunc("")
	var more bool
	*cursor, more = pl.mesh.broker.ScanRetained(*cursor, func(m *mqtt.Message) bool {
		if !hasRoom() {
			return false
		}
		if chosen(m) && terms.Sends(m.Topic) && !topic.Reserved(m.Topic) && p.imports(m.Topic) && m.Size() <= outbox.MaxMessage {
			f.envelope = (&outbox.Envelope{Message: m, Value: true}).Append(f.envelope[:0])
			p.outbox.Put(batch, f.envelope, at)
			report(m)
		}
		return true
	})
	if more {
		pl.maintenanceDue.notify()
		return false
	}
	*cursor = ""
	return true
}
