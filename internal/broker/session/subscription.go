package session

// This file keeps a session's subscriptions.

import (
	"iter"
	"maps"

	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
	"github.com/waybill-broker/waybill/internal/store"
)

// These are about the memory of a subscription beside its text and its filter's entry, and of a fence's entry.
const (
	subscriptionOverhead = 320
	fenceOverhead        = 448
)

// Subscription is one filter of one session.
type Subscription struct {
	Session *Session
	state.Subscription
	Interest mqtt.Interest
	Text     string // the filter as it was subscribed
	Prefix   string // the part of Text that deliveries carry before their topic

	// The geo policy sets these two, and Interest.Fence.
	PartialFences locate.Partial // rules that fence only some of its topics
	FenceMoves    bool           // Interest.Fence lies around the client

	History       History // of its topics, if they keep one
	Backlog       Backlog // of its group, if it is shared
	IndexPosition int     // belongs to the subscription index

	identifiers    [1]uint32
	attachment     uint64 // Session.attachments when it was made
	sharedPosition int    // in Session.shared
	reading        *historyRead
}

// Backlog is the queue of a shared subscription.
type Backlog interface {
	// Dispatch moves waiting messages to the members that have room.
	Dispatch(tx *txn.Txn)
}

// NewSubscription makes a subscription that the session does not have yet. parsed is what its text says.
func (s *Session) NewSubscription(text string, parsed prefix.Filter, options mqtt.SubscriptionOptions, identifier uint32) *Subscription {
	return s.newSubscription(text, parsed, state.Subscription{
		Options: options, Identifier: identifier, From: parsed.From, HasFrom: parsed.HasFrom, Fence: parsed.Fence,
	})
}

func (s *Session) restoreSubscription(text string, stored state.Subscription) (*Subscription, *mqtt.Refusal) {
	parsed, refusal := prefix.ParseFilter(text, nil)
	return s.newSubscription(text, parsed, stored), refusal
}

func (s *Session) newSubscription(text string, parsed prefix.Filter, stored state.Subscription) *Subscription {
	return &Subscription{
		Session: s, Subscription: stored, Text: text, Prefix: parsed.Prefix,
		Interest:    mqtt.Interest{Client: s.Client, Filter: parsed.Filter, Group: parsed.Group, From: stored.From, HasFrom: stored.HasFrom},
		identifiers: [1]uint32{stored.Identifier}, attachment: s.attachments,
	}
}

// Shared reports whether the subscription is a member of a group.
func (sub *Subscription) Shared() bool { return sub.Interest.Group != "" }

// DeliveryOptions are those that the client asked for. An append to their SubscriptionIDs copies them.
func (sub *Subscription) DeliveryOptions() (options state.DeliveryOptions) {
	sub.FillDeliveryOptions(&options)
	return options
}

// FillDeliveryOptions is DeliveryOptions in place. The options must be empty.
func (sub *Subscription) FillDeliveryOptions(options *state.DeliveryOptions) {
	options.QoS, options.Retain = sub.Options.QoS(), sub.Options.RetainAsPublished()
	options.Prefix, options.Group = sub.Prefix, sub.Interest.Group
	if sub.Identifier != 0 {
		options.SubscriptionIDs = sub.identifiers[:]
	}
}

// HasFence reports whether the subscription can miss messages because of where they come from.
func (sub *Subscription) HasFence() bool {
	return sub.Interest.Fence != nil || sub.PartialFences != nil
}

// PassesFences reports whether a message's publisher is inside the subscription's fences, and the subscriber inside
// the message's.
func (sub *Subscription) PassesFences(m *mqtt.Message) bool {
	s := sub.Session
	return sub.Interest.Fence.Contains(m.Place) && s.IsInside(m.Fence) && sub.PartialFences.Passes(m.Topic, m.Place, s.Place)
}

// Size is about the memory that the subscription takes, with its place in the index.
func (sub *Subscription) Size() int64 {
	size := subscriptionOverhead + len(sub.Text) + match.Cost(sub.Interest.Filter)
	if fence := sub.Interest.Fence; fence != nil {
		size += fenceOverhead + len(sub.Fence) + fence.UnsharedSize()
	}
	return int64(size)
}

func (sub *Subscription) save(batch *store.Batch) {
	if s := sub.Session; s.Durable() {
		batch.Set(s.key(sub.Text), sub.Append(nil))
	}
}

// Subscription returns the subscription with this text, or nil.
func (s *Session) Subscription(text string) *Subscription { return s.subscriptions[text] }

// SubscriptionCount is the number of the session's subscriptions.
func (s *Session) SubscriptionCount() int { return len(s.subscriptions) }

// Subscriptions yields them in no order. They may be removed meanwhile.
func (s *Session) Subscriptions() iter.Seq[*Subscription] { return maps.Values(s.subscriptions) }

// SharedSubscriptions returns those that are shared.
func (s *Session) SharedSubscriptions() []*Subscription { return s.shared }

// AddSubscription adds and stores a subscription, in place of any that has the same text.
func (s *Session) AddSubscription(batch *store.Batch, sub *Subscription) {
	if old := s.subscriptions[sub.Text]; old != nil {
		s.unregister(old)
	}
	s.register(sub)
	sub.save(batch)
}

// RemoveSubscription removes a subscription and its stored form.
func (s *Session) RemoveSubscription(batch *store.Batch, sub *Subscription) {
	s.unregister(sub)
	if s.Durable() {
		batch.Delete(s.key(sub.Text))
	}
}

func (s *Session) register(sub *Subscription) {
	if s.subscriptions == nil {
		s.subscriptions = map[string]*Subscription{}
	}
	s.subscriptions[sub.Text] = sub
	if sub.Shared() {
		sub.sharedPosition, s.shared = len(s.shared), append(s.shared, sub)
	}
	if sub.Cursor != nil {
		s.replays = append(s.replays, sub)
	}
}

func (s *Session) unregister(sub *Subscription) {
	delete(s.subscriptions, sub.Text)
	sub.cancelReplay()
	if sub.Shared() {
		last := len(s.shared) - 1
		s.shared[last].sharedPosition, s.shared[sub.sharedPosition] = sub.sharedPosition, s.shared[last]
		s.shared[last], s.shared = nil, s.shared[:last]
	}
}
