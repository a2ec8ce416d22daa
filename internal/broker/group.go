package broker

import (
	"encoding/binary"
	"fmt"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/share"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// group is a shared subscription. A message goes to the next member that is connected and has room. If none has, it
// waits in the group's own queue for the first that does, so work never piles up behind a slow or absent member.
//
//	'g' name  ->  the id of its queue (uvarint)
type group struct {
	listed       // among the groups of its filter
	name, filter string
	members      share.Ring[*subscription]
	online       int
	fenced       int          // members that hear only some publishers
	queue        *queue.Queue // nil until a message has had to wait
	stalled      bool         // its queue cannot be read
}

func (g *group) waiting() int {
	if g.queue == nil {
		return 0
	}
	return g.queue.Waiting()
}

// takes reports whether a member may be given a message.
func (sub *subscription) takes(m *mqtt.Message) bool {
	return sub.passes(m) && sub.session.canRead(m.Topic)
}

// wouldWrite reports whether a QoS 1 or 2 message could go to the disk.
func (g *group) wouldWrite(m *mqtt.Message) bool {
	return g.waiting() > 0 ||
		g.members.Any(func(sub *subscription) bool { return sub.session.durable() && sub.Options.QoS() > 0 }) ||
		!g.members.Any(func(sub *subscription) bool {
			return sub.session.client != nil && sub.session.client.hasRoom() && sub.takes(m)
		})
}

func (b *Broker) join(tx *store.Tx, sub *subscription) {
	g := b.groups[sub.interest.Group]
	if g == nil {
		g = &group{name: sub.interest.Group}
		b.groups[g.name] = g
	}
	b.index.version++ // Whether the group matches depends on where its members are.
	if g.members.Len() == 0 {
		g.filter = sub.interest.Filter
		b.index.addGroup(g)
	}
	sub.group = g
	if g.members.Add(sub); sub.fenced() {
		g.fenced++
	}
	if sub.session.client != nil {
		b.countOnline(tx, g, 1)
	}
}

func (b *Broker) quit(tx *store.Tx, sub *subscription) {
	g := sub.group
	b.index.version++
	if g.members.Remove(sub); sub.fenced() {
		g.fenced--
	}
	if sub.session.client != nil {
		b.countOnline(tx, g, -1)
	}
	if g.members.Len() == 0 {
		b.endGroup(tx, g)
	} else {
		b.pumpGroup(tx, g) // The first message may have waited for this member alone.
	}
}

func (b *Broker) endGroup(tx *store.Tx, g *group) {
	if g.queue != nil {
		b.discard(&mqtt.Action{Topic: g.name, Detail: "the shared subscription lost its last member"}, g.queue.Len())
		g.queue.Delete(tx)
		tx.Delete(store.Groups.Key(g.name))
	}
	b.index.removeGroup(g)
	delete(b.groups, g.name)
}

func (b *Broker) countOnline(tx *store.Tx, g *group, change int) {
	was := g.online > 0
	if g.online += change; was != (g.online > 0) && b.seams.Watcher != nil {
		b.seams.Watcher.GroupOnline(tx, g.name, !was)
	}
}

// pickReady returns the next member that can be sent a message now.
func (b *Broker) pickReady(g *group, m *mqtt.Message) (*subscription, bool) {
	ready := func(sub *subscription) bool {
		return b.hasRoom(sub.session) && sub.session.queue.Gauge.Admits(b.now) && sub.takes(m)
	}
	if m.Audience.Turn != 0 {
		return g.members.Nth(m.Audience.Turn, ready)
	}
	return g.members.Pick(ready)
}

// deliverShared gives a message to one member of a group, now or later.
func (b *Broker) deliverShared(tx *store.Tx, g *group, out *outgoing) mqtt.Recipient {
	m := out.message
	if g.waiting() == 0 || m.QoS == 0 {
		if sub, ok := b.pickReady(g, m); ok {
			return b.deliverToMember(tx, sub, out)
		}
	}
	if sub := g.soleTaker(m); sub != nil {
		return b.deliverToMember(tx, sub, out)
	}
	if m.QoS > 0 && g.members.Any(func(sub *subscription) bool { return sub.Options.QoS() > 0 && sub.takes(m) }) {
		return b.pushShared(tx, g, out)
	}
	sub, ok := g.members.Pick(func(sub *subscription) bool { return sub.session.client != nil && sub.takes(m) })
	if !ok {
		sub, ok = g.members.Pick(func(sub *subscription) bool { return sub.takes(m) })
	}
	if !ok {
		return mqtt.Recipient{Group: g.name, Outcome: mqtt.Dropped, Cause: g.whyNobody(m)}
	}
	return b.deliverToMember(tx, sub, out)
}

func (b *Broker) deliverToMember(tx *store.Tx, sub *subscription, out *outgoing) mqtt.Recipient {
	terms := sub.terms()
	out.qos, out.retain = min(terms.QoS, out.message.QoS), terms.Retain && out.message.Retain
	r := mqtt.Recipient{Client: sub.session.who, Group: terms.Group, QoS: out.qos}
	r.Outcome, r.Cause = b.deliver(tx, sub.session, &terms, out)
	return r
}

func (b *Broker) pushShared(tx *store.Tx, g *group, out *outgoing) mqtt.Recipient {
	if g.queue == nil {
		g.queue = b.queues.New(true)
		tx.Set(store.Groups.Key(g.name), binary.AppendUvarint(nil, uint64(g.queue.ID())))
	}
	out.qos, out.retain = out.message.QoS, false
	if !g.queue.Gauge.Admits(b.now) {
		return mqtt.Recipient{Group: g.name, Outcome: mqtt.Dropped, Cause: mqtt.CauseQueueFull, QoS: out.qos}
	}
	if b.commitFull(tx) {
		return mqtt.Recipient{Group: g.name, Outcome: mqtt.Dropped, Cause: mqtt.CauseOverloaded, QoS: out.qos}
	}
	g.queue.Push(tx, b.encodeEntry(&session.Terms{Group: g.name}, out), g.online > 0, b.now)
	b.notePressure(g.queue)
	return mqtt.Recipient{Group: g.name, Outcome: mqtt.Queued, QoS: out.qos}
}

// pumpGroup moves waiting messages to the members that have room.
func (b *Broker) pumpGroup(tx *store.Tx, g *group) {
	if g.waiting() == 0 || g.online == 0 || g.stalled {
		return
	}
	for {
		rec, ok := g.queue.Peek()
		if !ok {
			break
		}
		if err := b.entry.Decode(rec); err != nil {
			b.stall(g, store.Damaged(fmt.Sprintf("the queue of %q", g.name), err))
			return
		}
		m := &b.entry.Message
		r, placed := b.placeWaiting(tx, g, m)
		if !placed {
			break
		}
		b.progressed(m, &r)
		g.queue.Take()
		g.queue.Finish(tx, 1, int64(len(rec)))
	}
	b.prefetch(tx, g.queue, func(tx *store.Tx, err error) {
		if err != nil {
			b.stall(g, err)
		}
		b.pumpGroup(tx, g)
	})
}

// placeWaiting disposes of a group's first waiting message, unless it must go on waiting for a connected member.
func (b *Broker) placeWaiting(tx *store.Tx, g *group, m *mqtt.Message) (r mqtt.Recipient, placed bool) {
	if m.CheckCharacters() != nil {
		return mqtt.Recipient{Group: g.name, Outcome: mqtt.Dropped, Cause: mqtt.CauseInvalid, QoS: m.QoS}, true
	}
	if m.Expired(b.now) {
		return mqtt.Recipient{Group: g.name, Outcome: mqtt.Dropped, Cause: mqtt.CauseExpired, QoS: m.QoS}, true
	}
	sub, ok := b.pickReady(g, m)
	switch {
	case ok:
		sub.session.client.hold(tx) // Or a crash could give a QoS 2 message to a second member.
	case g.members.Any(func(sub *subscription) bool { return sub.session.client != nil && sub.takes(m) }):
		return r, false
	default: // None that is connected may have it, and it must not block the rest.
		if sub, ok = g.members.Pick(func(sub *subscription) bool { return sub.takes(m) }); !ok {
			return mqtt.Recipient{Group: g.name, Outcome: mqtt.Dropped, Cause: g.whyNobody(m), QoS: m.QoS}, true
		}
	}
	b.queued.reset(m, 1)
	return b.deliverToMember(tx, sub, &b.queued), true
}

func (b *Broker) stall(g *group, err error) {
	g.stalled = true
	b.note("stopped a shared subscription", &mqtt.Action{Topic: g.name, Cause: mqtt.CauseDamaged, Detail: err.Error()}, 1)
}

func keepShared(group string, m *mqtt.Message) *session.Entry {
	return &session.Entry{Terms: session.Terms{Group: group}, Message: *m.Clone()}
}

// handOver gives the unacknowledged QoS 1 work of a member that has left back to its groups (section 4.8.2).
// QoS 2 work stays, since the member may have it already. So does the work of a sole member that may return.
func (b *Broker) handOver(tx *store.Tx, s *clientSession) {
	slots := s.window.Slots()
	for i := range slots {
		kept := slots[i].Shared
		if kept == nil {
			continue
		}
		g := b.groups[kept.Group]
		if g == nil || !g.members.Any(func(sub *subscription) bool { return sub.session != s && sub.passes(&kept.Message) }) {
			continue
		}
		slots[i].Step, slots[i].Shared = session.Done, nil
		s.queue.Touch(tx)
		b.queued.reset(&kept.Message, 1)
		r := b.deliverShared(tx, g, &b.queued)
		b.progressed(&kept.Message, &r)
	}
}
