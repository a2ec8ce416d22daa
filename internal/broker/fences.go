package broker

// This file gives messages and subscriptions their fences: the client's own, within those of the operator's rules.

import (
	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// rememberedFences is how many fences are kept by their text, so that a polygon in front of every message is read once.
const rememberedFences = 64

// subscriptionGeo is made for a subscription when it first needs it.
type subscriptionGeo struct {
	moves   bool           // interest.Fence follows the client
	partial locate.Partial // rules that fence only some of its topics
	told    *geo.Place     // the location that its SUBSCRIBE gave, until the session has moved there

	space      *space // where it is filed, by entry if it has a fence and otherwise by pin
	entry      *geo.Entry[*subscription]
	pin        geo.Pin
	follows    bool // it is among its session's followers
	followerAt int
}

func (sub *subscription) ensureGeo() *subscriptionGeo {
	if sub.geo == nil {
		sub.geo = new(subscriptionGeo)
	}
	return sub.geo
}

// readFence reads the argument of $geo/in/, which is "" if there is none. stored is set for text that was accepted
// earlier, perhaps by another release, and must keep its meaning.
func (b *Broker) readFence(text string, stored bool) (*geo.Fence, *mqtt.Refusal) {
	if text == "" {
		return nil, nil
	}
	if fence := b.geo.fences[text]; fence != nil {
		return fence, nil
	}
	fence, err := b.geo.Atlas.Fence(text)
	if err != nil && stored {
		if fence, err := b.geo.Atlas.ForStoredText().Fence(text); err == nil {
			return fence, nil
		}
	}
	if err != nil {
		return nil, refuseInvalid("the fence is refused: %v", err)
	}
	if len(b.geo.fences) == rememberedFences {
		clear(b.geo.fences)
	}
	b.geo.fences[text] = fence
	return fence, nil
}

// readMessageGeo sets the place and the fence that a publisher gave. Subscribers are shown neither.
func (b *Broker) readMessageGeo(m *mqtt.Message, set *settings) (refusal *mqtt.Refusal) {
	if set[settingAt] == "" && set[settingIn] == "" {
		return nil
	}
	m.Props = m.Props.WithoutUser(settingAt.spelling().property).WithoutUser(settingIn.spelling().property)
	stored := b.action.Kind == mqtt.Will && b.action.Message == m // a will that is being published, not checked
	if m.Place, refusal = b.readPlace(set[settingAt], stored); refusal == nil {
		m.Fence, refusal = b.readFence(set[settingIn], stored)
	}
	return refusal
}

// situate completes the place and the fence of a permitted message.
func (b *Broker) situate(tx *store.Tx, s *clientSession, m *mqtt.Message) *mqtt.Refusal {
	fence := m.Fence.Narrow(b.geo.Rules.PublishFence(s.who.User, m.Topic))
	if refusal := checkNarrowings(fence); refusal != nil {
		return refusal
	}
	b.locateSender(tx, s, m)
	if m.Fence = fence.Around(m.Place); m.Fence.Empty() {
		b.action.Detail = "the fence is near its sender, who has no location; send one first"
		b.note("took a message that can reach nobody", &mqtt.Action{Client: s.who, Topic: m.Topic, Cause: mqtt.CauseFence, Detail: b.action.Detail}, 1)
	}
	return nil
}

func checkNarrowings(fence *geo.Fence) *mqtt.Refusal {
	if fence.Shapes() <= geo.MaxNarrowings {
		return nil
	}
	return mqtt.Refuse(packet.ImplementationError, mqtt.CauseLimit,
		"more than %d fences apply to this topic at once; merge rules of geo.fences", geo.MaxNarrowings)
}

// readSubscriptionGeo applies what a SUBSCRIBE says of places.
func (b *Broker) readSubscriptionGeo(sub *subscription, set *settings) *mqtt.Refusal {
	place, refusal := b.readPlace(set[settingAt], false)
	if refusal != nil {
		return refusal
	}
	if place != nil {
		sub.ensureGeo().told = place
	}
	sub.Fence = set[settingIn]
	return b.fenceSubscription(sub, false)
}

// moveSubscriber moves a client to the location that came with a subscription, once that has been made.
func (b *Broker) moveSubscriber(tx *store.Tx, sub *subscription) {
	if g := sub.geo; g != nil && g.told != nil {
		b.move(tx, sub.session, g.told)
		g.told = nil
	}
}

// fenceSubscription sets the fence of an interest from the subscription's text and the rules.
func (b *Broker) fenceSubscription(sub *subscription, stored bool) *mqtt.Refusal {
	own, refusal := b.readFence(sub.Fence, stored)
	if refusal != nil {
		return refusal
	}
	ruled, partial := b.geo.Rules.SubscribeFence(sub.session.who.User, sub.interest.Filter)
	fence := own.Narrow(ruled)
	if fence == nil && partial == nil {
		return nil
	}
	if refusal := checkNarrowings(fence); refusal != nil {
		return refusal
	}
	g := sub.ensureGeo()
	g.moves, g.partial, sub.interest.Fence = fence.Moves(), partial, fence.Around(sub.session.Place)
	return nil
}

// resumeFence reads a stored subscription's fence again, so that it follows the zones, maps and rules of this start.
// If that fails it gets nothing, rather than everything.
func (b *Broker) resumeFence(sub *subscription) {
	if refusal := b.fenceSubscription(sub, true); refusal != nil {
		sub.interest.Fence = geo.Nowhere()
		b.note("a stored subscription gets no messages until its fence can be read again",
			&mqtt.Action{Client: sub.session.who, Topic: sub.interest.Filter, Cause: refusal.Cause, Detail: refusal.Detail}, 1)
	}
}

// passes makes the geo checks for a message whose topic matches.
func (sub *subscription) passes(m *mqtt.Message) bool {
	return sub.interest.Fence.Contains(m.Place) && sub.session.isInside(m.Fence) && sub.passesRules(m, sub.session.Place)
}

func (sub *subscription) passesRules(m *mqtt.Message, at *geo.Place) bool {
	return sub.geo == nil || sub.geo.partial.Passes(m.Topic, m.Place, at)
}

// fenced reports whether a subscription can miss messages because of where they come from.
func (sub *subscription) fenced() bool {
	return sub.interest.Fence != nil || sub.geo != nil && sub.geo.partial != nil
}

// fenceCost is about the memory that a subscription's fence takes, with its place in the index.
func (sub *subscription) fenceCost() int {
	const filed = 448
	if sub.interest.Fence == nil {
		return 0
	}
	return filed + len(sub.Fence) + sub.interest.Fence.UnsharedSize()
}
