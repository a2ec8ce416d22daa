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
	alone := len(m.routed) == 0
	if alone && len(message.Payload) == 0 {
		return
	}
	message.Stamp = m.clock.next(mqtt.MillisOf(m.opt.Clock.StableDate()))
	if !alone {
		message.Stamp = max(message.Stamp, min(replaced, math.MaxUint64-2)+2)
	}
}

// takesRetained reports whether a peer's retained message is to be injected, which delivers it even if it is too old
// to be kept.
func (m *Mesh) takesRetained(parcel *outbox.Parcel, live bool) bool {
	message := parcel.Message
	message.Stamp = max(message.Stamp, 1)
	m.clock.observe(message.Stamp, now())
	held := m.broker.Retained(message.Topic)
	switch {
	case parcel.Value:
		// Nobody here needs to hear of the end of a value that never arrived.
		message.Audience.SharedOnly = len(message.Payload) == 0 && (held == nil || len(held.Payload) == 0)
		return message.Supersedes(held)
	case live: // Its twin in the outbox may have overtaken it, and otherwise waits there until the disk has room.
		return !m.store.DiskLow() && (message.Supersedes(held) || held.Origin != message.Origin)
	}
	return true
}

// isSupersededWill reports whether a peer's message is a late will, not retained, whose topic has a later value here.
// No other message has a stamp without being retained.
func (m *Mesh) isSupersededWill(message *mqtt.Message) bool {
	return !message.Retain && message.Stamp != 0 && !message.Supersedes(m.broker.Retained(message.Topic))
}

// reviewRetained starts a new scan if the peer may have come to be owed other retained messages than it has.
func (p *peer) reviewRetained(batch *store.Batch) {
	ours := p.terms.Load().Digest()
	if digest := sha256.Sum256(append(ours[:], p.heard.token...)); digest != p.state.digest {
		p.state.digest, p.state.scanned, p.scanned = digest, false, ""
		p.save(batch)
	}
	if !p.state.scanned && p.linked != nil {
		p.linked.choresDue.raise()
	}
}

// rescan makes up for a retained message that was shed.
func (p *peer) rescan(batch *store.Batch) {
	if p.scanned = ""; p.state.scanned {
		p.state.scanned = false
		p.save(batch)
	}
}

// scanRetained puts the next few values and deletions of our own clients in the outbox, if the peer needs them.
func (c *channel) scanRetained(batch *store.Batch) {
	p, f := c.peer, &c.mesh.forwarding
	hasRoom := func() bool { return p.outbox.Backpressure.Used() < min(scanBytes, p.outbox.Backpressure.Limit/2) }
	if p.state.scanned || p.heard.log == nil || !hasRoom() || c.mesh.store.DiskLow() {
		return
	}
	terms, at, report := p.terms.Load(), c.mesh.nodeTime(), p.reporter("")
	var more bool
	p.scanned, more = c.mesh.broker.ScanRetained(p.scanned, func(m *mqtt.Message) bool {
		if !hasRoom() {
			return false
		}
		if m.Origin == "" && terms.Sends(m.Topic) && !topic.Reserved(m.Topic) && p.imports(m.Topic) && outbox.Size(m) <= outbox.MaxMessage {
			f.parcel = (&outbox.Parcel{Message: m, Value: true}).Append(f.parcel[:0])
			p.outbox.Put(batch, f.parcel, at)
			report(m)
		}
		return true
	})
	if more {
		c.choresDue.raise()
		return
	}
	p.state.scanned, p.scanned = true, ""
	p.save(batch)
}
