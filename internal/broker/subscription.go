package broker

import (
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// subscriptionOverhead is about the memory of a subscription, beside its text and its place in the index.
const subscriptionOverhead = 320

// subscription is one filter of one session.
type subscription struct {
	session.Subscription
	listed   // among the subscribers of its filter or, if it is shared, in its session
	session  *clientSession
	interest mqtt.Interest
	text     string // the filter as it was subscribed
	prefix   string // the part of text that deliveries carry before their topic
	group    *group
	handler  Handler // of its topics, if they have one

	identifier [1]uint32 // backs identifiers
	madeIn     uint64    // the session's connection on which it was last subscribed
	reading    *replayRead
	geo        *subscriptionGeo
}

// parseSubscription reads a filter, and puts what its prefixes say in set.
func parseSubscription(s *clientSession, text string, set *settings) (*subscription, *mqtt.Refusal) {
	sub := &subscription{session: s, text: text, interest: mqtt.Interest{Client: s.who}}
	if err := topic.CheckFilter(text); err != nil {
		return nil, refuseInvalid("%v", err)
	}
	var share string
	if level, rest, _ := topic.Next(text); level == shareLevel {
		name, filter, _ := topic.Next(rest)
		if name == "" || name == "+" || filter == "" { // [MQTT-4.8.2-1, -2]
			return nil, refuseInvalid("write a shared subscription as $share/GROUP/FILTER, with no wildcard for GROUP")
		}
		share, text = strings.TrimSuffix(text, filter), filter
	}
	plain, refusal := set.readPrefixes(text, true)
	if refusal != nil {
		return nil, refusal
	}
	sub.interest.Filter, sub.prefix = plain, strings.TrimSuffix(text, plain)
	if share != "" {
		sub.interest.Group = share + plain // Its members may each have a location and a fence of their own.
	}
	return sub, nil
}

// applyFrom reads the setting that asks for a replay.
func (sub *subscription) applyFrom(text string) *mqtt.Refusal {
	if text == "" {
		return nil
	}
	from, err := strconv.ParseUint(text, 10, 64)
	switch {
	case err != nil:
		return refuseInvalid("$from/ takes the number of the first record to replay, not %.40q", text)
	case sub.handler == nil:
		return refuseInvalid("$from/ replays only a feed or $asset/ID/events; other topics keep no history")
	case sub.interest.Group != "":
		return refuseInvalid("$from/ cannot be used in a shared subscription")
	}
	sub.From, sub.HasFrom, sub.interest.From, sub.interest.HasFrom = from, true, from, true
	return nil
}

// catchingUp reports whether a handler's replay stands in for live messages.
func (sub *subscription) catchingUp() bool { return sub.Cursor != nil && sub.handler != nil }

// identifiers returns a slice that an append will copy.
func (sub *subscription) identifiers() []uint32 {
	if sub.identifier[0] = sub.Identifier; sub.Identifier == 0 {
		return nil
	}
	return sub.identifier[:]
}

func (sub *subscription) terms() session.Terms {
	return session.Terms{
		QoS: sub.Options.QoS(), Retain: sub.Options.RetainAsPublished(),
		Prefix: sub.prefix, Group: sub.interest.Group, SubscriptionIDs: sub.identifiers(),
	}
}

func (sub *subscription) cost() int64 {
	return int64(subscriptionOverhead + len(sub.text) + match.Cost(sub.interest.Filter) + sub.fenceCost())
}

func (sub *subscription) save(tx *store.Tx) {
	if s := sub.session; s.durable() {
		tx.Set(s.key(sub.text), sub.Append(nil))
	}
}

// addSubscription adds to the session alone. enlist does the rest.
func (s *clientSession) addSubscription(sub *subscription) {
	if s.subscriptions == nil {
		s.subscriptions = map[string]*subscription{}
	}
	s.subscriptions[sub.text] = sub
	if sub.interest.Group != "" {
		sub.indexedAt, s.shared = len(s.shared), append(s.shared, sub)
	}
	if sub.Cursor != nil {
		s.replays = append(s.replays, sub)
	}
}

// enlist makes a session's subscription match messages.
func (b *Broker) enlist(tx *store.Tx, sub *subscription) {
	sub.handler = b.handlerOf(sub.interest.Filter)
	b.index.count++
	b.index.bytes += sub.cost()
	if b.seams.Watcher != nil {
		b.seams.Watcher.Subscribed(tx, &sub.interest)
	}
	if sub.geo != nil && sub.geo.moves {
		sub.startFollowing()
	}
	if sub.interest.Group == "" {
		b.index.add(sub)
	} else {
		b.join(tx, sub)
	}
}

// removeSubscription removes a subscription and its stored form.
func (b *Broker) removeSubscription(tx *store.Tx, sub *subscription) {
	s := sub.session
	delete(s.subscriptions, sub.text)
	if s.durable() {
		tx.Delete(s.key(sub.text))
	}
	b.delist(tx, sub)
}

// delist undoes enlist, and what addSubscription added to the session's lists.
func (b *Broker) delist(tx *store.Tx, sub *subscription) {
	s := sub.session
	sub.endReplay()
	if sub.group == nil {
		b.index.remove(sub)
	} else {
		s.shared = removeAt(s.shared, sub.indexedAt)
		b.quit(tx, sub)
	}
	sub.stopFollowing()
	b.index.count--
	b.index.bytes -= sub.cost()
	if b.seams.Watcher != nil {
		b.seams.Watcher.Unsubscribed(tx, &sub.interest)
	}
}
