package broker

// This file lets a client read retained messages without subscribing, under the rules that a subscription would meet.

import (
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// maxTopicScans is how many transactions RetainedTopics takes at most. Each looks at a few thousand topics.
const maxTopicScans = 32

// Reader is a client that reads retained messages.
type Reader struct {
	ClientID  string
	Principal *auth.Principal
	// Attachment may be nil. Otherwise the client is where its session is, unless a prefix gives another location.
	Attachment *Attachment
}

// ReadRetained returns the retained message of one topic, which may have a subscription's prefixes. The message is nil
// if there is none, or if a fence keeps it from the reader. Its bytes are shared and must not be changed. The observers
// see the read as a replay.
func (b *Broker) ReadRetained(reader Reader, name string) (found *mqtt.Message, refusal *mqtt.Refusal) {
	b.Update(func(tx *Txn) {
		var sub *session.Subscription
		if sub, refusal = b.readerSubscription(reader, name); refusal == nil {
			refusal = checkRead(sub)
		}
		if refusal != nil {
			client := &mqtt.Client{ID: reader.ClientID, User: reader.Principal.User}
			tx.Report.Refusal(&mqtt.Action{Kind: mqtt.Subscribe, Client: client, Topic: name}, refusal)
			return
		}
		plain := sub.Interest.Filter
		m := b.retainedFor(plain).Lookup(plain)
		if m == nil || len(m.Payload) == 0 || m.Expired(tx.Now) || !sub.PassesFences(m) {
			return
		}
		found = new(*m)
		if found.ID.IsZero() {
			found.ID = tx.NewMessageID()
		}
		tx.Report.CountSent()
		tx.Report.Replay(found, mqtt.Recipient{Client: sub.Session.Client, Outcome: mqtt.Sent})
	})
	return found, refusal
}

func checkRead(sub *session.Subscription) *mqtt.Refusal {
	switch name := sub.Interest.Filter; {
	case sub.Shared() || topic.CheckName(name) != nil:
		return prefix.Invalid("only one topic can be read at a time; subscribe to use a wildcard or $share")
	case sub.History != nil:
		return prefix.Invalid("this topic keeps a history and no retained message; subscribe to it")
	case !sub.Session.CanRead(name):
		return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden, "the ACL gives this user no read access to the topic")
	}
	return nil
}

// RetainedTopics lists in order up to limit topics that match a filter, and whose retained message the reader could
// read. On a node with very many that the reader cannot read, it gives up before it has seen them all.
func (b *Broker) RetainedTopics(reader Reader, filter string, limit int) (names []string, refusal *mqtt.Refusal) {
	from, more := "", true
	for scans := 0; more && scans < maxTopicScans && len(names) < limit && refusal == nil; scans++ {
		b.Update(func(tx *Txn) {
			var sub *session.Subscription
			if sub, refusal = b.readerSubscription(reader, filter); refusal != nil {
				return
			}
			plain := sub.Interest.Filter
			from, more = b.retainedFor(plain).Scan(plain, from, tx.Now, &tx.ScanBudget, func(m *mqtt.Message) (taken bool) {
				if sub.Session.CanRead(m.Topic) && sub.PassesFences(m) {
					names = append(names, m.Topic)
				}
				return len(names) < limit
			})
		})
	}
	return names, refusal
}

// readerSubscription makes the subscription that a reader would have. It is never active.
func (b *Broker) readerSubscription(reader Reader, filter string) (*session.Subscription, *mqtt.Refusal) {
	if b.runner.Stopped() {
		return nil, refuseStopping()
	}
	s := b.sessions.NewTransient(reader.ClientID, reader.Principal)
	if a := reader.Attachment; a != nil && !a.detached {
		s.Place = a.session.Place
	}
	spec := SubscriptionSpec{Filter: filter}
	sub, place, refusal := b.parseSubscription(s, spec)
	if refusal == nil && place != nil {
		s.Place = place
		sub, _, refusal = b.parseSubscription(s, spec) // A fence around the client depends on its place.
	}
	return sub, refusal
}
