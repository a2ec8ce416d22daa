package index

// This file finds the recipients of one message, and reuses the last result where it can.

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/share"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// scannedTargets is how many of the first targets are searched one by one for an overlap, before a map is used.
const scannedTargets = 8

// Matches is who gets one message. The caller of Match owns it and uses it again: messages come in bursts, so the
// last result often still holds. The zero value is ready for use.
type Matches struct {
	Targets []Target
	Groups  []*share.Group
	// Fenced is set if a fence may have kept the message from a subscription to its topic.
	Fenced bool

	query     query
	reusable  bool
	filters   []*filter
	found     []*session.Subscription
	positions map[targetKey]int // in Targets
	scanned   []*filter         // see IndexLocations

	// Under wildcards, the next topic often matches the same filters. The targets then hold too, unless dependsOnTopic.
	lastFilters    []*filter
	dependsOnTopic bool

	prefetched int // It is never read, and only keeps the compiler from dropping the loads in addFound.
}

// Target is one copy of the message. QoS is the highest that was subscribed with, and Retain is Retain As Published.
type Target struct {
	Session   *session.Session
	Forbidden bool // by the ACL
	state.DeliveryOptions
}

// query is all that a result depends on.
type query struct {
	topic     string
	publisher *session.Session
	place     *geo.Place
	fence     *geo.Fence
	version   uint64
}

type targetKey struct {
	session *session.Session
	prefix  string
}

// Match sets result to the recipients of a message. publisher is its session, or nil if it has none here.
func (x *Index) Match(result *Matches, m *mqtt.Message, publisher *session.Session) {
	q := &result.query
	sameButTopic := result.reusable && q.version == x.version && q.publisher == publisher && q.place == m.Place && q.fence == m.Fence
	if sameButTopic && q.topic == m.Topic {
		return
	}
	q.topic = m.Topic
	result.lastFilters, result.filters = result.filters, x.filters.Match(m.Topic, result.lastFilters[:0])
	if sameButTopic && !result.dependsOnTopic && m.Audience.Number == 0 && slices.Equal(result.filters, result.lastFilters) {
		for i := range result.Targets {
			t := &result.Targets[i]
			t.Forbidden = !t.Session.CanRead(m.Topic)
		}
		return
	}
	q.publisher, q.place, q.fence, q.version = publisher, m.Place, m.Fence, x.version
	result.Targets, result.Groups, result.Fenced = result.Targets[:0], result.Groups[:0], false
	result.reusable, result.dependsOnTopic, result.positions, result.scanned = true, m.Audience.Number != 0, nil, nil
	for _, f := range result.filters {
		for _, g := range f.groups {
			result.dependsOnTopic = true
			if g.PassesFences(m) {
				result.Groups = append(result.Groups, g)
			} else {
				result.Fenced = true
			}
		}
		result.matchUnfenced(f, m)
		if f.byPlace.hasFenced() {
			result.Fenced = true
			result.addFound(f.byPlace.fenced.Search(m.Place, result.found), m)
		}
	}
}

// matchUnfenced adds the subscriptions of a filter that have no fence of their own.
func (result *Matches) matchUnfenced(f *filter, m *mqtt.Message) {
	if m.Fence != nil && len(f.unfenced) > 0 {
		result.Fenced = true
	}
	if m.Fence != nil && len(f.unfenced) >= geoIndexThreshold {
		if f.byPlace.hasLocations() {
			result.addFound(f.byPlace.located.Within(m.Fence, result.found), m)
			return
		}
		result.scanned = append(result.scanned, f)
	}
	for _, sub := range f.unfenced {
		result.add(sub, m)
	}
}

// addFound adds what a search by place has appended to result.found, and keeps that buffer.
func (result *Matches) addFound(found []*session.Subscription, m *mqtt.Message) {
	// These lie all over memory, and the processor fetches them side by side only in loops as short as these.
	// Without them BenchmarkMatchAmongFences takes 1.8 times as long.
	for _, sub := range found {
		result.prefetched += int(sub.Options) + len(sub.Interest.Group) + len(sub.Prefix) + int(sub.Identifier)
	}
	for _, sub := range found {
		if sub.Session.Online() && sub.Prefix != "" {
			result.prefetched += int(sub.Prefix[0]) + int(sub.Prefix[len(sub.Prefix)-1])
		}
	}
	for _, sub := range found {
		result.add(sub, m)
	}
	clear(found)
	result.found = found[:0]
}

// add adds a subscription whose filter and own fence match, if nothing else keeps the message from it.
func (result *Matches) add(sub *session.Subscription, m *mqtt.Message) {
	s := sub.Session
	result.dependsOnTopic = result.dependsOnTopic || sub.PartialFences != nil
	switch {
	case !s.IsInside(m.Fence):
		return
	case sub.PartialFences != nil && !sub.PartialFences.Passes(m.Topic, m.Place, s.Place):
		result.Fenced = true
		return
	case sub.CatchingUp():
		result.reusable = false // Its replay can end at any time.
		return
	case m.Audience.Number != 0 && m.Audience.Number < sub.Interest.From: // The number is part of the topic.
		return
	case s == result.query.publisher && sub.Options.NoLocal():
		return
	}
	if t := result.overlapping(sub); t != nil {
		options := sub.DeliveryOptions()
		t.QoS, t.Retain = max(t.QoS, options.QoS), t.Retain || options.Retain
		t.SubscriptionIDs = append(t.SubscriptionIDs, options.SubscriptionIDs...)
		return
	}
	result.Targets = append(result.Targets, Target{})
	t := &result.Targets[len(result.Targets)-1]
	t.Session, t.Forbidden = s, !s.CanRead(m.Topic)
	sub.FillDeliveryOptions(&t.DeliveryOptions)
}

// overlapping returns the target that a subscription shares with an earlier one, or nil if it needs the next.
// Overlapping subscriptions of a session share one copy, at the highest QoS and with every identifier, unless their
// prefixes differ: then each needs its own topic. Those with one and the same filter always differ in their prefixes.
func (result *Matches) overlapping(sub *session.Subscription) *Target {
	if len(result.filters) == 1 || sub.Session.SubscriptionCount() == 1 {
		return nil
	}
	for i := range min(len(result.Targets), scannedTargets) {
		if t := &result.Targets[i]; t.Session == sub.Session && t.Prefix == sub.Prefix {
			return t
		}
	}
	if len(result.Targets) < scannedTargets {
		return nil
	}
	key := targetKey{sub.Session, sub.Prefix}
	if i, ok := result.positions[key]; ok {
		return &result.Targets[i]
	}
	if result.positions == nil {
		result.positions = map[targetKey]int{}
	}
	result.positions[key] = len(result.Targets)
	return nil
}
