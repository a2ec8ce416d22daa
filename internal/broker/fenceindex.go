package broker

// This file is the index over space, beneath the one over topics: each filter files its own subscriptions.

import (
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// crowd is the number of subscriptions from which finding those inside a message's fence beats asking each.
const crowd = 64

// space is made for a filter when it first needs it.
type space struct {
	// fenced has the subscriptions with a fence. They are not among the filter's plain ones.
	fenced geo.Index[*subscription]
	// located has the plain ones, by where their clients are, from when a fenced message first met a crowd of them.
	located *geo.Points[*subscription]
}

func (at *subscribers) ensureSpace() *space {
	if at.space == nil {
		at.space = new(space)
	}
	return at.space
}

func (sp *space) empty() bool { return sp == nil || sp.fenced.Len() == 0 }

// file puts a subscription that is not shared in its filter's space, if it belongs there. It reports whether it is
// to be found only there.
func (at *subscribers) file(sub *subscription) (only bool) {
	if fence := sub.interest.Fence; fence != nil {
		g := sub.ensureGeo()
		g.space = at.ensureSpace()
		g.entry = g.space.fenced.Add(fence, sub)
		return true
	}
	if at.space != nil && at.space.located != nil {
		sub.ensureGeo().space = at.space
		sub.startFollowing()
		sub.follow()
	}
	return false
}

// unfile undoes file, and reports the same.
func (sub *subscription) unfile() (only bool) {
	switch g := sub.geo; {
	case g == nil || g.space == nil:
	case g.entry != nil:
		g.space.fenced.Remove(g.entry)
		return true
	default:
		g.space.located.Remove(g.pin)
	}
	return false
}

func (sub *subscription) startFollowing() {
	s, g := sub.session.ensureGeo(), sub.geo
	g.follows, g.followerAt, s.followers = true, len(s.followers), append(s.followers, sub)
}

func (sub *subscription) stopFollowing() {
	if g := sub.geo; g != nil && g.follows {
		s := sub.session.geo
		last := len(s.followers) - 1
		s.followers[last].geo.followerAt, s.followers[g.followerAt] = g.followerAt, s.followers[last]
		s.followers[last], s.followers = nil, s.followers[:last]
	}
}

// follow files a subscription anew for where its client is now.
func (sub *subscription) follow() {
	g, place := sub.geo, sub.session.Place
	if g.moves {
		if sub.interest.Fence = sub.interest.Fence.Around(place); g.entry != nil {
			g.space.fenced.Move(g.entry, sub.interest.Fence)
		}
		return
	}
	g.space.located.Remove(g.pin)
	if g.pin = (geo.Pin{}); place != nil {
		g.pin = g.space.located.Add(place, sub)
	}
}

// planFenced adds the subscriptions of one filter that pass both geo checks, where a fence may be in play.
func (b *Broker) planFenced(p *plan, at *subscribers, m *mqtt.Message) {
	found, plain := b.geo.found[:0], at.plain
	if m.Fence != nil && len(plain) >= crowd {
		found, plain = at.crowd().Within(m.Fence, found), nil
	}
	if at.space != nil {
		found = at.space.fenced.Search(m.Place, found)
	}
	b.geo.warmed += warm(found)
	for _, candidates := range [...][]*subscription{plain, found} {
		for _, sub := range candidates {
			if sub.session.isInside(m.Fence) {
				p.includeRuled(sub, m, b.geo.Rules.Fences != nil)
			}
		}
	}
	p.fenced = p.fenced || m.Fence != nil && len(at.plain) > 0 || !at.space.empty()
	clear(found)
	b.geo.found = found
}

// warm reads a little from each part of the subscriptions that their delivery will need. Those that an index finds
// lie all over memory, and the processor fetches them side by side only in loops as short as these.
// Without it, a publish among 100,000 fences takes about 30% more CPU time in the geo benchmark.
func warm(found []*subscription) (sum int) {
	for _, sub := range found {
		sum += int(sub.Options) + len(sub.interest.Group) + len(sub.prefix) + int(sub.identifier[0])
	}
	for _, sub := range found {
		if sub.prefix != "" {
			sum += int(sub.prefix[0]) + int(sub.prefix[len(sub.prefix)-1])
		}
		sum += sub.session.plannedAt
	}
	return sum
}

func (p *plan) includeRuled(sub *subscription, m *mqtt.Message, ruled bool) {
	if !ruled || sub.passesRules(m, sub.session.Place) {
		p.include(sub)
	} else {
		p.fenced = true
	}
}

func (at *subscribers) crowd() *geo.Points[*subscription] {
	sp := at.ensureSpace()
	if sp.located == nil {
		sp.located = new(geo.Points[*subscription])
		for _, sub := range at.plain {
			at.file(sub)
		}
	}
	return sp.located
}

// planGroups adds the shared subscriptions that have a member who passes the geo checks.
func (p *plan) planGroups(groups []*group, m *mqtt.Message) {
	for _, g := range groups {
		if !g.picky(m) || g.members.Any(func(sub *subscription) bool { return sub.passes(m) }) {
			p.groups = append(p.groups, g)
		} else {
			p.fenced = true
		}
	}
}

// picky reports whether a fence could keep the message from some member.
func (g *group) picky(m *mqtt.Message) bool { return m.Fence != nil || g.fenced > 0 }

// onlineFor reports whether a member who passes the geo checks is connected.
func (g *group) onlineFor(m *mqtt.Message) bool {
	return g.online > 0 &&
		(!g.picky(m) || g.members.Any(func(sub *subscription) bool { return sub.session.client != nil && sub.passes(m) }))
}

// soleTaker is the member to whom fences leave a message, if they leave it to just one. It then waits in that
// member's own queue, where it is not checked again and holds up nobody else's work.
func (g *group) soleTaker(m *mqtt.Message) (sole *subscription) {
	if !g.picky(m) || g.members.Any(func(sub *subscription) bool {
		if !sub.takes(m) {
			return false
		}
		second := sole != nil
		sole = sub
		return second
	}) {
		return nil
	}
	return sole
}

// whyNobody says why no member takes a message.
func (g *group) whyNobody(m *mqtt.Message) mqtt.Cause {
	if g.members.Any(func(sub *subscription) bool { return sub.session.canRead(m.Topic) }) {
		return mqtt.CauseFence
	}
	return mqtt.CauseForbidden
}
