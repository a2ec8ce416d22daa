package broker

import (
	"cmp"
	"fmt"

	"github.com/waybill-broker/waybill/internal/broker/once"
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// restore reads the store into memory, before anything else uses the broker. It changes nothing on disk.
func (b *Broker) restore() (err error) {
	if b.retained, err = retain.Open(b.store, b.limits.Retained); err != nil {
		return err
	}
	if b.repeats, err = once.Open(b.store, b.limits.RepeatIDs); err != nil {
		return err
	}
	if err := b.store.ScanPrefix(store.Groups.Key(), b.restoreGroup); err != nil {
		return err
	}
	if err := b.store.ScanPrefix(store.Sessions.Key(), b.restoreSessionKey); err != nil {
		return err
	}
	if err := b.store.ScanPrefix(store.Devices.Key(), b.restoreDevice); err != nil {
		return err
	}
	for _, s := range b.sessions {
		if err := b.restoreShared(s); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) restoreGroup(key, value []byte) (more bool, err error) {
	g := &group{name: string(key[1:])}
	r := record.NewReader(value)
	id := queue.ID(r.Uvarint())
	if r.End() != nil {
		return false, store.Damaged(fmt.Sprintf("the shared subscription %q", g.name), r.Err())
	}
	b.groups[g.name] = g
	g.queue, _, err = b.queues.Restore(id, b.now)
	return true, err
}

// restoreSessionKey reads a session's header, or one of the subscriptions that follow it.
func (b *Broker) restoreSessionKey(key, value []byte) (more bool, err error) {
	r := record.NewReader(key[1:])
	id, filter := r.Text(), string(r.Rest())
	damaged := func(cause error) error { return store.Damaged(fmt.Sprintf("the session of %q", id), cause) }
	if filter == "" {
		var header session.Header
		if err := header.Decode(value); err != nil {
			return false, damaged(err)
		}
		return true, b.restoreSession(&header)
	}
	s := b.sessions[id]
	var stored session.Subscription
	if err := stored.Decode(value); err != nil || s == nil {
		return false, damaged(record.ErrMalformed)
	}
	sub, refusal := parseSubscription(s, filter, new(settings))
	if refusal != nil {
		return false, damaged(refusal)
	}
	sub.Subscription, sub.interest.From, sub.interest.HasFrom = stored, stored.From, stored.HasFrom
	s.addSubscription(sub)
	return true, nil
}

func (b *Broker) restoreSession(header *session.Header) (err error) {
	var q *queue.Queue
	var state []byte
	if header.Queue == 0 {
		q = b.queues.New(false)
	} else if q, state, err = b.queues.Restore(queue.ID(header.Queue), b.now); err != nil {
		return err
	}
	s := b.newSession(header.Client, q)
	s.Header, s.saved = *header, true
	s.backlog.overtaken = q.Tail()
	if state == nil {
		return nil
	}
	r := record.NewReader(state)
	s.window.Restore(&r, q.Head())
	s.received.Restore(&r)
	if r.End() != nil || s.window.Len() > q.Len() {
		return store.Damaged(fmt.Sprintf("the deliveries of %q", s.who.ID), record.ErrMalformed)
	}
	return nil
}

// restoreShared finds the deliveries in flight that another member of a shared subscription could take over.
func (b *Broker) restoreShared(s *clientSession) error {
	slots := s.window.Slots()
	if len(s.shared) == 0 || len(slots) == 0 {
		return nil
	}
	return b.queues.Scan(s.queue.ID(), s.queue.Head(), func(rec []byte) bool {
		// A record that cannot be decoded is reported when its turn to be sent comes.
		if e := &b.entry; slots[0].Step == session.AwaitPuback && e.Decode(rec) == nil && e.Group != "" && e.Message.CheckCharacters() == nil {
			slots[0].Shared = keepShared(e.Group, &e.Message)
		}
		slots = slots[1:]
		return len(slots) > 0
	})
}

// forgetReceived is for sessions from a backup. Their clients have long since released these packet identifiers, and
// a new message under one would be taken for a repeat.
func (b *Broker) forgetReceived(tx *store.Tx) {
	for _, s := range b.sessions {
		if s.received.Len() > 0 {
			s.received = session.Received{}
			s.queue.Touch(tx)
		}
	}
}

// resume brings what was restored to life. Every client counts as having left now, unless it left earlier.
func (b *Broker) resume(tx *store.Tx) {
	for _, name := range b.retained.RemoveInvalid(tx) {
		b.lose(&mqtt.Action{Topic: name, Cause: mqtt.CauseInvalid}, 1)
	}
	b.resumeLocations(tx)
	for _, s := range b.sessions {
		b.stampWill(s, s.Left) // Before any will is published, and before any peer is heard.
		for _, sub := range s.subscriptions {
			b.resumeFence(sub)
			b.enlist(tx, sub)
		}
	}
	for _, g := range b.groups {
		if g.members.Len() == 0 {
			b.endGroup(tx, g)
		}
	}
	for _, s := range b.sessions {
		if s.Left == 0 || s.Will != nil {
			s.Left = cmp.Or(s.Left, b.now)
			s.save(tx)
		}
		b.handOver(tx, s)
		b.checkDeadlines(tx, s)
	}
}
