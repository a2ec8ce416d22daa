package share

import (
	"fmt"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// Set is all the shared subscriptions of a broker. It follows their members as they join, leave, come and go.
type Set struct {
	sessions *session.Set
	groups   map[string]*Group // by name
	onOnline func(batch *store.Batch, group string, online bool)
}

// NewSet makes an empty Set. It calls onOnline when a group gains its first member that is online, or loses its last.
func NewSet(sessions *session.Set, onOnline func(batch *store.Batch, group string, online bool)) *Set {
	return &Set{sessions: sessions, groups: map[string]*Group{}, onOnline: onOnline}
}

// Load reads the groups that have a queue, before anything else uses the Set. Let their members join, and then call
// DeleteEmpty.
func (set *Set) Load(now mqtt.Millis) error {
	return set.sessions.Store.ScanPrefix(store.Groups.Key(), func(key, value []byte) (more bool, err error) {
		g := set.ensure(string(key[1:]))
		r := record.NewReader(value)
		id := queue.ID(r.Uvarint())
		if r.End() != nil {
			return false, store.Damaged(fmt.Sprintf("the shared subscription %q", g.Name), r.Err())
		}
		g.queue, _, err = set.sessions.Queues.Restore(id, now)
		return true, err
	})
}

// DeleteEmpty deletes the stored groups whose members did not outlive the last run.
func (set *Set) DeleteEmpty(tx *txn.Txn) {
	for _, g := range set.groups {
		if g.Len() == 0 {
			set.delete(tx, g)
		}
	}
}

func (set *Set) ensure(name string) *Group {
	g := set.groups[name]
	if g == nil {
		g = &Group{Name: name, sessions: set.sessions}
		set.groups[name] = g
	}
	return g
}

func (set *Set) delete(tx *txn.Txn, g *Group) {
	if g.queue != nil {
		tx.Report.Discard(&mqtt.Action{Topic: g.Name, Detail: "the shared subscription lost its last member"}, g.queue.Len())
		g.queue.Delete(tx.Queues)
		tx.Batch.Delete(store.Groups.Key(g.Name))
	}
	delete(set.groups, g.Name)
}

// Join makes a shared subscription a member of its group, which it returns.
func (set *Set) Join(batch *store.Batch, sub *session.Subscription) *Group {
	g := set.ensure(sub.Interest.Group)
	g.Filter, sub.Backlog = sub.Interest.Filter, g
	g.members.add(sub)
	if sub.HasFence() {
		g.fencedMembers++
	}
	if sub.Session.Online() {
		set.countOnline(batch, g, 1)
	}
	return g
}

// Leave undoes Join. A group is deleted with its last member.
func (set *Set) Leave(tx *txn.Txn, sub *session.Subscription) *Group {
	g := set.groups[sub.Interest.Group]
	g.members.remove(sub)
	if sub.HasFence() {
		g.fencedMembers--
	}
	if sub.Session.Online() {
		set.countOnline(tx.Batch, g, -1)
	}
	if g.Len() == 0 {
		set.delete(tx, g)
	} else {
		g.Dispatch(tx) // The first message may have waited for this member alone.
	}
	return g
}

// SessionAttached follows a session that has come online.
func (set *Set) SessionAttached(batch *store.Batch, s *session.Session) {
	for _, sub := range s.SharedSubscriptions() {
		set.countOnline(batch, set.groups[sub.Interest.Group], 1)
	}
}

// SessionDetached follows a session that has gone offline.
func (set *Set) SessionDetached(tx *txn.Txn, s *session.Session) {
	for _, sub := range s.SharedSubscriptions() {
		set.countOnline(tx.Batch, set.groups[sub.Interest.Group], -1)
	}
	set.Reassign(tx, s)
}

func (set *Set) countOnline(batch *store.Batch, g *Group, change int) {
	wasOnline := g.online > 0
	g.online += change
	if online := g.online > 0; online != wasOnline {
		set.onOnline(batch, g.Name, online)
	}
}

// Reassign gives the unacknowledged QoS 1 work of an offline session back to its groups (MQTT 5, section 4.8.2).
// QoS 2 work stays, since the client may have it already. So does the work of a sole member, which may return.
func (set *Set) Reassign(tx *txn.Txn, s *session.Session) {
	s.TakeBackShared(tx, func(entry *state.Entry) (taken bool) {
		g, m := set.groups[entry.Group], &entry.Message
		if g == nil || !g.members.any(func(sub member) bool { return sub.Session != s && sub.PassesFences(m) }) {
			return false
		}
		var d session.Delivery
		d.Reset(m, 1)
		tx.Report.Progress(m, g.Deliver(tx, &d).Recipient)
		return true
	})
}
