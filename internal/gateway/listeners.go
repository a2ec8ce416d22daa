package gateway

// This file follows who subscribes to the ledger's topics.

import (
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// listeners lets the relay skip what nobody hears, and tells it which inboxes a whole member has here.
type listeners struct {
	events, states int                  // subscriptions that can match such a topic
	inboxes        map[inbox]int        // subscriptions to one user's inbox
	workers        map[string]workGroup // shared subscriptions to services, by Interest.Group
}

// inbox is a session, or else a shared subscription, that subscribes with a filter such as $inbox/m1/picker.
type inbox struct {
	filter string
	client mqtt.Client
	group  string
}

type workGroup struct {
	filter        string
	subscriptions int
	online        bool
	since         uint64 // the last event that was relayed before it came online
}

func newListeners() listeners {
	return listeners{inboxes: map[inbox]int{}, workers: map[string]workGroup{}}
}

// Subscribed implements broker.Watcher.
func (g *Gateway) Subscribed(_ *store.Tx, interest *mqtt.Interest) { g.listeners.count(interest, 1) }

// Unsubscribed implements broker.Watcher.
func (g *Gateway) Unsubscribed(_ *store.Tx, interest *mqtt.Interest) { g.listeners.count(interest, -1) }

// GroupOnline implements broker.Watcher.
func (g *Gateway) GroupOnline(_ *store.Tx, group string, online bool) {
	if workers, ok := g.listeners.workers[group]; ok {
		workers.online, workers.since = online, g.relayed.seq
		g.listeners.workers[group] = workers
	}
}

func (l *listeners) count(interest *mqtt.Interest, change int) {
	switch root, _, last := levels(interest.Filter); {
	case root == assetRoot:
		if hearsEvents(interest.Filter) {
			l.events += change
		}
		if hearsStates(interest.Filter) {
			l.states += change
		}
	case root == inboxRoot && literal(last) && last != anyUser:
		key := inbox{filter: interest.Filter, group: interest.Group}
		if key.group == "" {
			key.client = *interest.Client
		}
		if l.inboxes[key] += change; l.inboxes[key] == 0 {
			delete(l.inboxes, key)
		}
	case root == serviceRoot && interest.Group != "":
		workers := l.workers[interest.Group]
		workers.filter = interest.Filter
		workers.subscriptions += change
		if l.workers[interest.Group] = workers; workers.subscriptions == 0 {
			delete(l.workers, interest.Group)
		}
	}
}

func hearsEvents(filter string) bool { return topic.Overlaps(filter, EventsTopic("+")) }
func hearsStates(filter string) bool { return topic.Overlaps(filter, StateTopic("+")) }

// asks makes the messages by which an event asks its addressees to act.
func (l *listeners) asks(r *query.Record) (messages []*mqtt.Message) {
	for _, to := range r.Asks {
		m := about(r, askTopic(to, anyUser), r.Event)
		m.Audience.Turn = turn(r, 0)
		messages = append(messages, m)
		if member, _, _ := to.Parts(); member == string(to) {
			messages = l.askEveryUser(messages, member, r)
		}
	}
	return messages
}

// askEveryUser addresses each copy to its own subscriber, so that one with a wildcard does not get them all.
func (l *listeners) askEveryUser(messages []*mqtt.Message, member string, r *query.Record) []*mqtt.Message {
	for box := range l.inboxes {
		_, _, user := levels(box.filter)
		name := inboxTopic(member, user)
		if !topic.Matches(box.filter, name) || slices.Contains(r.Asks, op.Addressee(member+"/"+user)) {
			continue
		}
		m := about(r, name, r.Event)
		m.Audience = mqtt.Audience{Client: &box.client, Picked: true}
		if box.group != "" {
			m.Audience = onlyGroup(box.group)
		}
		messages = append(messages, m)
	}
	return messages
}

func onlyGroup(group string) mqtt.Audience {
	return mqtt.Audience{SharedOnly: true, Picked: true, Groups: []string{group}}
}
