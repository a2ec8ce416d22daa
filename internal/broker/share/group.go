// Package share implements shared subscriptions. A message goes to the next member that is online and has room. If
// none has, it waits in the group's own queue for the first that does, so work never piles up behind a slow or absent
// member. The store's lock guards everything here. A group that has a queue is stored as
//
//	'g' name  ->  the id of its queue (uvarint)
package share

import (
	"encoding/binary"
	"fmt"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// Group is one shared subscription.
type Group struct {
	// Name is the Interest.Group of its members, and Filter their plain filter.
	Name, Filter string

	sessions      *session.Set
	members       ring
	online        int
	fencedMembers int          // those that get messages from only some publishers
	queue         *queue.Queue // nil until a message has had to wait
	damaged       bool         // its queue cannot be read
}

type member = *session.Subscription

// Len is the number of members.
func (g *Group) Len() int { return len(g.members.all) }

func (g *Group) waiting() int {
	if g.queue == nil {
		return 0
	}
	return g.queue.Waiting()
}

// eligible reports whether the fences and the ACL let a member have a message.
func eligible(sub member, m *mqtt.Message) bool {
	return sub.PassesFences(m) && sub.Session.CanRead(m.Topic)
}

// hasFence reports whether a fence could keep the message from some member.
func (g *Group) hasFence(m *mqtt.Message) bool { return m.Fence != nil || g.fencedMembers > 0 }

// PassesFences reports whether the fences let some member have a message.
func (g *Group) PassesFences(m *mqtt.Message) bool {
	return !g.hasFence(m) || g.members.any(func(sub member) bool { return sub.PassesFences(m) })
}

// OnlineFor reports whether such a member is online.
func (g *Group) OnlineFor(m *mqtt.Message) bool {
	return g.online > 0 &&
		(!g.hasFence(m) || g.members.any(func(sub member) bool { return sub.Session.Online() && sub.PassesFences(m) }))
}

// WouldWrite reports whether a QoS 1 or 2 message could be written to the disk.
func (g *Group) WouldWrite(m *mqtt.Message) bool {
	return g.waiting() > 0 ||
		g.members.any(func(sub member) bool { return sub.Session.Durable() && sub.Options.QoS() > 0 }) ||
		!g.members.any(func(sub member) bool { return sub.Session.HasRoom() && eligible(sub, m) })
}

// Deliver gives a message to one member, now or later.
func (g *Group) Deliver(tx *txn.Txn, d *session.Delivery) session.Result {
	m := d.Message
	if g.waiting() == 0 || m.QoS == 0 {
		if sub := g.nextReady(m, tx.Now); sub != nil {
			return deliverTo(tx, sub, d)
		}
	}
	if sub := g.onlyEligibleMember(m); sub != nil {
		return deliverTo(tx, sub, d)
	}
	if m.QoS > 0 && g.members.any(func(sub member) bool { return sub.Options.QoS() > 0 && eligible(sub, m) }) {
		return g.enqueue(tx, d)
	}
	sub := g.members.next(func(sub member) bool { return sub.Session.Online() && eligible(sub, m) })
	if sub == nil {
		sub = g.members.next(func(sub member) bool { return eligible(sub, m) })
	}
	if sub == nil {
		return session.Result{Recipient: mqtt.Recipient{Group: g.Name, Outcome: mqtt.Dropped, Cause: g.whyNoneIsEligible(m)}}
	}
	return deliverTo(tx, sub, d)
}

func deliverTo(tx *txn.Txn, sub member, d *session.Delivery) session.Result {
	options := sub.DeliveryOptions()
	d.SetOptions(&options)
	return sub.Session.Deliver(tx, d)
}

// nextReady returns the next member that can be sent a message at once, or nil.
func (g *Group) nextReady(m *mqtt.Message, now mqtt.Millis) member {
	ready := func(sub member) bool { return sub.Session.HasRoom() && sub.Session.Admits(now) && eligible(sub, m) }
	if m.Audience.Turn != 0 {
		return g.members.nth(m.Audience.Turn, ready)
	}
	return g.members.next(ready)
}

// onlyEligibleMember is the member to whom the fences leave a message, if they leave it to just one. It then waits in
// that member's own queue, where it is not checked again and holds up nobody else's work.
func (g *Group) onlyEligibleMember(m *mqtt.Message) (only member) {
	if !g.hasFence(m) {
		return nil
	}
	for _, sub := range g.members.all {
		if !eligible(sub, m) {
			continue
		}
		if only != nil {
			return nil
		}
		only = sub
	}
	return only
}

func (g *Group) whyNoneIsEligible(m *mqtt.Message) mqtt.Cause {
	if g.members.any(func(sub member) bool { return sub.Session.CanRead(m.Topic) }) {
		return mqtt.CauseFence
	}
	return mqtt.CauseForbidden
}

// enqueue adds a QoS 1 or 2 message to the group's own queue.
func (g *Group) enqueue(tx *txn.Txn, d *session.Delivery) session.Result {
	if g.queue == nil {
		g.queue = g.sessions.Queues.New(true)
		tx.Batch.Set(store.Groups.Key(g.Name), binary.AppendUvarint(nil, uint64(g.queue.ID())))
	}
	r := session.Result{Recipient: mqtt.Recipient{Group: g.Name, Outcome: mqtt.Dropped, QoS: d.Message.QoS}}
	switch {
	case !g.queue.Backpressure.Admits(tx.Now):
		r.Cause = mqtt.CauseQueueFull
	case g.sessions.BatchFull(tx.Batch):
		r.Cause = mqtt.CauseOverloaded
	default:
		d.DeliveryOptions = state.DeliveryOptions{QoS: d.Message.QoS, Group: g.Name}
		r.Outcome, r.Stored = mqtt.Queued, g.queue.Push(tx.Queues, d.Record(g.sessions.Queues), g.online > 0, tx.Now)
		if g.queue.Backpressure.Throttles(tx.Now) {
			r.Full = &g.queue.Backpressure
		}
	}
	return r
}

// Dispatch moves waiting messages to the members that have room.
func (g *Group) Dispatch(tx *txn.Txn) {
	if g.waiting() == 0 || g.online == 0 || g.damaged {
		return
	}
	var entry state.Entry
	var d session.Delivery
	for rec, ok := g.queue.Peek(); ok; rec, ok = g.queue.Peek() {
		if err := entry.Decode(rec.Data, rec.Body.Bytes()); err != nil {
			g.stop(tx, store.Damaged(fmt.Sprintf("the queue of %q", g.Name), err))
			return
		}
		d.Reset(&entry.Message, 1)
		recipient, done := g.dispatchFirst(tx, &d)
		if !done {
			break
		}
		tx.Report.Progress(d.Message, recipient)
		g.queue.Take()
		g.queue.Finish(tx.Queues, 1, int64(rec.Size()))
	}
	load := g.queue.Prefetch()
	if load == nil {
		return
	}
	g.sessions.Runner.ReadDisk(tx, load.Read, func(tx *txn.Txn, err error) {
		switch {
		case !load.Fill():
		case err != nil:
			g.stop(tx, err)
		default:
			g.Dispatch(tx)
		}
	})
}

// dispatchFirst delivers or drops the first waiting message, unless it must go on waiting for a member that is online.
func (g *Group) dispatchFirst(tx *txn.Txn, d *session.Delivery) (r mqtt.Recipient, done bool) {
	m := d.Message
	if m.CheckCharacters() != nil {
		return mqtt.Recipient{Group: g.Name, Outcome: mqtt.Dropped, Cause: mqtt.CauseInvalid, QoS: m.QoS}, true
	}
	if m.Expired(tx.Now) {
		return mqtt.Recipient{Group: g.Name, Outcome: mqtt.Dropped, Cause: mqtt.CauseExpired, QoS: m.QoS}, true
	}
	if sub := g.nextReady(m, tx.Now); sub != nil {
		options := sub.DeliveryOptions()
		d.SetOptions(&options)
		d.Commit = tx.Batch.Barrier() // Otherwise a crash could give a QoS 2 message to a second member.
		return sub.Session.Deliver(tx, d).Recipient, true
	}
	if g.members.any(func(sub member) bool { return sub.Session.Online() && eligible(sub, m) }) {
		return r, false
	}
	// No member that is online may have it, and it must not block the rest.
	if sub := g.members.next(func(sub member) bool { return eligible(sub, m) }); sub != nil {
		return deliverTo(tx, sub, d).Recipient, true
	}
	return mqtt.Recipient{Group: g.Name, Outcome: mqtt.Dropped, Cause: g.whyNoneIsEligible(m), QoS: m.QoS}, true
}

func (g *Group) stop(tx *txn.Txn, err error) {
	g.damaged = true
	tx.Report.Warn("stopped a shared subscription", &mqtt.Action{Topic: g.Name, Cause: mqtt.CauseDamaged, Detail: err.Error()})
}
