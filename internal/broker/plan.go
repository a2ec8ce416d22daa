package broker

import (
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
)

// index finds the subscriptions for a topic.
type index struct {
	filters match.Tree[subscribers]
	version uint64 // rises with each change that could alter a plan
	count   int
	bytes   int64
}

// subscribers are those of one plain filter.
type subscribers struct {
	plain  []*subscription
	groups []*group
	space  *space
}

// listed is a place in a list without order, which makes it quick to leave however long the list is.
type listed struct{ indexedAt int }

func (l *listed) moveTo(at int) { l.indexedAt = at }

func removeAt[T interface{ moveTo(int) }](list []T, at int) []T {
	last := len(list) - 1
	list[at] = list[last]
	list[at].moveTo(at)
	clear(list[last:])
	return list[:last]
}

func (x *index) add(sub *subscription) {
	at := x.filters.Ensure(sub.interest.Filter)
	if !at.file(sub) {
		sub.indexedAt, at.plain = len(at.plain), append(at.plain, sub)
	}
	x.version++
}

func (x *index) remove(sub *subscription) {
	at := x.filters.Get(sub.interest.Filter)
	if !sub.unfile() {
		at.plain = removeAt(at.plain, sub.indexedAt)
	}
	x.tidy(sub.interest.Filter, at)
}

func (x *index) addGroup(g *group) {
	at := x.filters.Ensure(g.filter)
	g.indexedAt, at.groups = len(at.groups), append(at.groups, g)
	x.version++
}

func (x *index) removeGroup(g *group) {
	if at := x.filters.Get(g.filter); at != nil {
		at.groups = removeAt(at.groups, g.indexedAt)
		x.tidy(g.filter, at)
	}
}

func (x *index) tidy(filter string, at *subscribers) {
	if x.version++; len(at.plain) == 0 && len(at.groups) == 0 && at.space.empty() {
		x.filters.Delete(filter)
	}
}

// plan says who gets a publisher's messages on one topic. The last one is kept, since messages come in bursts.
type plan struct {
	topic     string
	publisher *clientSession
	place     *geo.Place
	fence     *geo.Fence
	version   uint64
	serial    uint64
	number    uint64 // see mqtt.Audience. It is part of the topic.

	targets []target
	groups  []*group
	matches []*subscribers
	fenced  bool // a fence may have kept it from a subscription to its topic
}

// target is one copy of the message. QoS is the highest that was subscribed with, and Retain is Retain As Published.
type target struct {
	session *clientSession
	denied  bool // by the ACL
	session.Terms
}

// planFor matches a message. The plan holds until the next call. publisher is nil for an injected message.
func (b *Broker) planFor(publisher *clientSession, m *mqtt.Message) *plan {
	p := &b.plan
	if p.topic == m.Topic && p.publisher == publisher && p.version == b.index.version && p.place == m.Place && p.fence == m.Fence {
		return p
	}
	p.topic, p.publisher, p.version = m.Topic, publisher, b.index.version
	p.place, p.fence, p.fenced = m.Place, m.Fence, false
	p.serial, p.number = p.serial+1, m.Audience.Number
	p.targets, p.groups = p.targets[:0], p.groups[:0]
	p.matches = b.index.filters.Match(m.Topic, p.matches[:0])
	for _, at := range p.matches {
		p.planGroups(at.groups, m)
		if m.Fence != nil || at.space != nil || b.geo.Rules.Fences != nil {
			b.planFenced(p, at, m)
			continue
		}
		for _, sub := range at.plain {
			p.include(sub)
		}
	}
	return p
}

// include adds a subscription that matches. Overlapping ones of a session share one copy, at the highest QoS and
// with every identifier, unless their prefixes differ: then each needs its own topic.
func (p *plan) include(sub *subscription) {
	s := sub.session
	if sub.catchingUp() || p.number != 0 && p.number < sub.interest.From || s == p.publisher && sub.Options.NoLocal() {
		return
	}
	if s.planned != p.serial {
		s.planned, s.plannedAt = p.serial, len(p.targets)
	}
	for i := s.plannedAt; i < len(p.targets); i++ {
		if t := &p.targets[i]; t.session == s && t.Prefix == sub.prefix {
			t.QoS, t.Retain = max(t.QoS, sub.Options.QoS()), t.Retain || sub.Options.RetainAsPublished()
			t.SubscriptionIDs = append(t.SubscriptionIDs, sub.identifiers()...)
			return
		}
	}
	p.targets = append(p.targets, target{session: s, denied: !s.canRead(p.topic), Terms: sub.terms()})
}
