package broker

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/broker/once"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	systemLevel = "$SYS"
	systemBytes = 64 << 20 // of its values
)

// publish takes a message or a will from a client of this node through all of its steps. Every check comes before
// anything is staged. Afterwards b.route.Full has the queues that the publisher must wait for.
func (b *Broker) publish(tx *store.Tx, s *clientSession, m *mqtt.Message, kind mqtt.ActionKind) *mqtt.Refusal {
	m.ID, m.From = b.nextID(), s.who
	b.begin(kind, m)
	refusal := b.take(tx, s, m, kind)
	if b.action.Topic = m.Topic; refusal != nil {
		b.refuse(&b.action, refusal)
	} else {
		b.observe(&b.action)
	}
	return refusal
}

func (b *Broker) take(tx *store.Tx, s *clientSession, m *mqtt.Message, kind mqtt.ActionKind) *mqtt.Refusal {
	var messageID string
	var refusal *mqtt.Refusal
	if kind == mqtt.Will { // It may come from the store, and not through the codec.
		if err := m.CheckCharacters(); err != nil {
			return refuseInvalid("%v", err)
		}
	}
	if topic.Reserved(m.Topic) || len(m.Props) > 0 {
		if messageID, refusal = b.readPublishPrefixes(m); refusal != nil {
			return refusal
		}
	}
	if m.Topic != s.writable {
		if refusal = checkWrite(s.who, s.rights, m.Topic); refusal != nil {
			return refusal
		}
		s.writable = m.Topic
	}
	if messageID == "" {
		return b.dispatch(tx, s, m, kind)
	}

	digest := once.DigestOf(s.who, messageID)
	switch {
	case b.repeats.Seen(digest):
		b.action.Cause = mqtt.CauseRepeat
		tx.Defer(0) // The first copy may not be on disk yet.
		return nil
	case tx.DiskLow():
		return refuseDiskLow()
	case b.repeats.Full():
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit,
			"this node remembers its %d message ids; try again later, or raise limits.repeat_ids", b.limits.RepeatIDs)
	}
	if refusal = b.dispatch(tx, s, m, kind); refusal == nil {
		b.repeats.Add(tx, digest, b.now)
	}
	return refusal
}

// checkWrite says why a client may not publish to a plain topic.
func checkWrite(who *mqtt.Client, rights mqtt.Rights, name string) *mqtt.Refusal {
	if level, _, _ := topic.Next(name); level == systemLevel && name != bridgeStateTopic(who.ID) || level == replyLevel {
		return mqtt.Refuse(packet.NotAuthorized, mqtt.CauseForbidden, "only the broker publishes under %s", level)
	}
	if rights != nil && !rights.CanWrite(name) {
		return mqtt.Refuse(packet.NotAuthorized, mqtt.CauseForbidden, "the ACL gives this user no write access to the topic")
	}
	return nil
}

// dispatch gives a permitted message to its topic's handler, or else to the peers, the retained set and the
// subscribers.
func (b *Broker) dispatch(tx *store.Tx, s *clientSession, m *mqtt.Message, kind mqtt.ActionKind) *mqtt.Refusal {
	if m.Topic == LocationTopic {
		return b.takeLocation(tx, s, m)
	}
	if strings.HasPrefix(m.Topic, systemLevel+"/") {
		return b.takeBridgeState(tx, s, m)
	}
	if m.Place == nil && m.Fence == nil && b.geo.Rules.Empty() {
		m.Place = s.Place
	} else if refusal := b.situate(tx, s, m); refusal != nil {
		return refusal
	}
	if h := b.handlerOf(m.Topic); h != nil {
		deadline := b.exportExpiry(m)
		refusal := h.Publish(tx, m)
		m.Expires = deadline
		b.begin(kind, m) // The handler may have injected other messages.
		if queued, ok := h.(Queued); ok && refusal == nil {
			if gauge := queued.Gauge(tx, b.now); gauge.Holds(b.now) {
				b.route.Full = append(b.route.Full, gauge)
			}
		}
		return refusal
	}
	if m.Stamp != 0 && !m.Supersedes(b.retained.Held(m.Topic)) { // Only a late will has a stamp here.
		b.action.Cause = mqtt.CauseSuperseded
		b.lose(&b.action, 1)
		return nil
	}
	p := b.planFor(s, m)
	if tx.DiskLow() && kind != mqtt.Will && b.wouldWrite(s, p, m) {
		return refuseDiskLow()
	}
	if m.QoS > 0 && kind != mqtt.Will && tx.Staged()+copySize(m)*int64(len(p.targets)+len(p.groups)) > b.copies {
		if refusal := b.checkCopies(tx, p, m); refusal != nil {
			return refusal
		}
	}
	if m.Retain && !b.retained.Admits(m) {
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit,
			"the retained messages have reached %d bytes; clear some, or raise limits.retained", b.limits.Retained)
	}
	if b.seams.Forwarder != nil {
		for _, g := range p.groups {
			b.route.Groups = append(b.route.Groups, mqtt.GroupRoute{Group: g.name, Online: g.onlineFor(m)})
		}
		b.route.Will = kind == mqtt.Will
		deadline := b.exportExpiry(m)
		refusal := b.seams.Forwarder.Forward(tx, m, &b.route)
		m.Expires = deadline
		if refusal != nil {
			return refusal
		}
		b.action.Hops = b.route.Hops
	}
	if m.Retain {
		b.retained.Put(tx, m, b.now)
	}
	b.fanOut(tx, p, m)
	return nil
}

// copySize is about what a message takes in one queue.
func copySize(m *mqtt.Message) int64 { return int64(len(m.Topic) + len(m.Props) + len(m.Payload)) }

// checkCopies says why the copies that a message needs, one in each queue, do not fit into this commit.
func (b *Broker) checkCopies(tx *store.Tx, p *plan, m *mqtt.Message) *mqtt.Refusal {
	copies := int64(len(p.groups))
	for i := range p.targets {
		if t := &p.targets[i]; t.QoS > 0 && !t.denied && (t.session.durable() || !b.hasRoom(t.session)) {
			copies++
		}
	}
	switch size := copies * copySize(m); {
	case size > b.copies:
		return mqtt.Refuse(packet.ImplementationError, mqtt.CauseTooLarge,
			"%d queues would each store this message, which is over %d bytes in all; split it, or send it retained at QoS 0",
			copies, b.copies)
	case size > 0 && tx.Staged()+size > b.copies:
		return mqtt.Refuse(packet.ServerBusy, mqtt.CauseOverloaded, "too much is waiting for the disk; try again shortly")
	}
	return nil
}

// wouldWrite reports whether taking a message would make the store grow.
func (b *Broker) wouldWrite(s *clientSession, p *plan, m *mqtt.Message) bool {
	if m.Retain && len(m.Payload) > 0 || m.QoS == 2 && s.durable() {
		return true
	}
	if m.QoS == 0 {
		return false
	}
	for i := range p.targets {
		if t := &p.targets[i]; t.QoS > 0 && !t.denied && t.session.queue.WouldWrite() {
			return true
		}
	}
	for _, g := range p.groups {
		if g.wouldWrite(m) {
			return true
		}
	}
	return false
}

func (b *Broker) handlerOf(name string) Handler {
	if !topic.Reserved(name) {
		return nil
	}
	level, _, _ := strings.Cut(name, "/")
	return b.seams.Handlers[level]
}

func (b *Broker) nextID() mqtt.MessageID {
	b.lastID.N++
	return b.lastID
}

// Inject delivers a message from a peer or from this node, and never forwards it. If it has Retain set it becomes
// its topic's value, unless that has a later Stamp. It gets an ID if it has none.
func (b *Broker) Inject(tx *store.Tx, m *mqtt.Message) {
	b.tick()
	if m.ID.IsZero() {
		m.ID = b.nextID()
	}
	b.begin(mqtt.Publish, m)
	if err := m.CheckCharacters(); err != nil {
		b.refuse(&b.action, refuseInvalid("%v", err))
		return
	}
	date := b.importExpiry(m)
	if m.Retain && b.handlerOf(m.Topic) == nil && (m.Stamp == 0 && b.retained.Stamp(m.Topic) == 0 || m.Supersedes(b.retained.Held(m.Topic))) {
		if b.retained.Admits(m) {
			b.retained.Put(tx, m, b.now)
		} else {
			b.lose(&mqtt.Action{Topic: m.Topic, Cause: mqtt.CauseLimit, Detail: "it was delivered but not retained; raise limits.retained"}, 1)
		}
	}
	if m.Expired(b.now) {
		b.action.Cause = mqtt.CauseExpired
		b.lose(&b.action, 1)
	} else {
		b.fanOut(tx, b.planFor(nil, m), m)
	}
	b.observe(&b.action)
	m.Expires = date
}

// SetSys publishes a value under $SYS. It is retained in memory only, and is not observed.
func (b *Broker) SetSys(name string, payload []byte) {
	b.update(func(tx *store.Tx) {
		m := &mqtt.Message{ID: b.nextID(), Topic: name, Payload: payload, Retain: true}
		b.begin(mqtt.Publish, m)
		b.system.Put(tx, m, b.now)
		b.fanOut(tx, b.planFor(nil, m), m)
	})
}
