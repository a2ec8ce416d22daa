package gateway

// This file tracks the subscriptions to the ledger's topics.

import (
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// subscribers lets the relay skip messages that nobody would receive, and lists the inboxes on this node that get a
// copy of an event that asks a whole member to act.
type subscribers struct {
	events, states int                    // the number of subscriptions that can match such a topic
	values         int                    // likewise, for private values
	inboxes        map[inbox]int          // the number of subscriptions to each user's inbox
	workers        map[string]workerGroup // shared subscriptions to services, by Interest.Group
}

// inbox is a session, or else a shared subscription, that subscribes with a filter such as $inbox/m1/picker.
type inbox struct {
	filter string
	client mqtt.Client
	group  string
}

// workerGroup is a shared subscription to a service's offers.
type workerGroup struct {
	filter        string
	subscriptions int
	online        bool
	onlineAfter   uint64 // the seq of the last event that was relayed before the group came online
}

func newSubscribers() subscribers {
	return subscribers{inboxes: map[inbox]int{}, workers: map[string]workerGroup{}}
}

// Subscribed implements broker.SubscriptionWatcher.
func (g *Gateway) Subscribed(_ *store.Batch, interest *mqtt.Interest) {
	g.subscribers.count(interest, 1)
}

// Unsubscribed implements broker.SubscriptionWatcher.
func (g *Gateway) Unsubscribed(_ *store.Batch, interest *mqtt.Interest) {
	g.subscribers.count(interest, -1)
}

// GroupOnline implements broker.SubscriptionWatcher.
func (g *Gateway) GroupOnline(_ *store.Batch, group string, online bool) {
	if workers, ok := g.subscribers.workers[group]; ok {
		workers.online, workers.onlineAfter = online, g.relayed.seq
		g.subscribers.workers[group] = workers
	}
}

func (s *subscribers) count(interest *mqtt.Interest, delta int) {
	root, _, last := splitTopic(interest.Filter)
	switch {
	case root == assetRoot:
		if matchesEvents(interest.Filter) {
			s.events += delta
		}
		if matchesStates(interest.Filter) {
			s.states += delta
		}
		if matchesValues(interest.Filter) {
			s.values += delta
		}
	case root == inboxRoot && isLiteral(last) && last != anyUser:
		key := inbox{filter: interest.Filter, group: interest.Group}
		if key.group == "" {
			key.client = *interest.Client
		}
		s.inboxes[key] += delta
		if s.inboxes[key] == 0 {
			delete(s.inboxes, key)
		}
	case root == serviceRoot && interest.Group != "":
		workers := s.workers[interest.Group]
		workers.filter = interest.Filter
		workers.subscriptions += delta
		s.workers[interest.Group] = workers
		if workers.subscriptions == 0 {
			delete(s.workers, interest.Group)
		}
	}
}

func matchesEvents(filter string) bool { return topic.Overlaps(filter, eventsTopic("+")) }
func matchesStates(filter string) bool { return topic.Overlaps(filter, stateTopic("+")) }

func matchesValues(filter string) bool { return topic.Overlaps(filter, privateTopic("+", "+")) }

// askMessages returns the messages by which an event asks its addressees to act.
func (s *subscribers) askMessages(r *query.Record) (messages []*mqtt.Message) {
	for _, to := range r.Asks {
		m := assetMessage(r, askTopic(to, anyUser), r.Event)
		m.Audience.Turn = turnOf(r, 0)
		messages = append(messages, m)
		if member, _, _ := to.Parts(); member == string(to) {
			messages = s.appendInboxCopies(messages, member, r)
		}
	}
	return messages
}

// appendInboxCopies appends a copy of an event for each subscribed inbox of a member. Each copy is addressed to its own
// subscriber, so that a subscriber with a wildcard does not receive them all.
func (s *subscribers) appendInboxCopies(messages []*mqtt.Message, member string, r *query.Record) []*mqtt.Message {
	for box := range s.inboxes {
		_, _, user := splitTopic(box.filter)
		name := inboxTopic(member, user)
		if !topic.Matches(box.filter, name) || slices.Contains(r.Asks, op.Addressee(member+"/"+user)) {
			continue
		}
		m := assetMessage(r, name, r.Event)
		m.Audience = mqtt.Audience{Client: &box.client, OnlyGroups: true}
		if box.group != "" {
			m.Audience = groupAudience(box.group)
		}
		messages = append(messages, m)
	}
	return messages
}

func groupAudience(group string) mqtt.Audience {
	return mqtt.Audience{SharedOnly: true, OnlyGroups: true, Groups: []string{group}}
}
