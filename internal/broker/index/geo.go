package index

// This file is the index over places, which each filter has for its own subscriptions.

import (
	"iter"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/geo"
)

// geoIndexThreshold is the number of subscriptions to a filter from which looking up those inside a message's fence
// is quicker than checking each.
const geoIndexThreshold = 64

// placeIndex is the part of a filter that is searched by place.
type placeIndex struct {
	// fenced has the subscriptions that have a fence, by that fence.
	fenced geo.Index[*session.Subscription]
	// located has the others, by where their clients are. It is nil until IndexLocations has built it.
	located *geo.Points[*session.Subscription]
}

func (f *filter) ensurePlaceIndex() *placeIndex {
	if f.byPlace == nil {
		f.byPlace = new(placeIndex)
	}
	return f.byPlace
}

func (p *placeIndex) hasFenced() bool { return p != nil && p.fenced.Len() > 0 }

func (p *placeIndex) hasLocations() bool { return p != nil && p.located != nil }

// geoIndex knows where each subscription is in a placeIndex, and which must be updated when their client moves.
type geoIndex struct {
	entries   map[*session.Subscription]*geoEntry
	followers map[*session.Session][]*geoEntry
}

type geoEntry struct {
	sub      *session.Subscription
	in       *placeIndex                       // nil for a shared subscription
	fence    *geo.Entry[*session.Subscription] // if it is in placeIndex.fenced
	pin      geo.Pin                           // if it is in placeIndex.located
	follows  bool
	position int // among the followers of its session
}

func newGeoIndex() geoIndex {
	return geoIndex{entries: map[*session.Subscription]*geoEntry{}, followers: map[*session.Session][]*geoEntry{}}
}

func (g *geoIndex) addFenced(f *filter, sub *session.Subscription) {
	in := f.ensurePlaceIndex()
	g.add(&geoEntry{sub: sub, in: in, fence: in.fenced.Add(sub.Interest.Fence, sub), follows: sub.FenceMoves})
}

func (g *geoIndex) addUnfenced(f *filter, sub *session.Subscription) {
	if f.byPlace.hasLocations() {
		e := &geoEntry{sub: sub, in: f.byPlace, follows: true}
		g.add(e)
		e.update()
	}
}

func (g *geoIndex) addShared(sub *session.Subscription) {
	if sub.FenceMoves {
		g.add(&geoEntry{sub: sub, follows: true})
	}
}

func (g *geoIndex) add(e *geoEntry) {
	g.entries[e.sub] = e
	if e.follows {
		followers := g.followers[e.sub.Session]
		e.position = len(followers)
		g.followers[e.sub.Session] = append(followers, e)
	}
}

func (g *geoIndex) remove(sub *session.Subscription) {
	e := g.entries[sub]
	if e == nil {
		return
	}
	delete(g.entries, sub)
	if e.fence != nil {
		e.in.fenced.Remove(e.fence)
	} else if e.in != nil {
		e.in.located.Remove(e.pin)
	}
	if !e.follows {
		return
	}
	followers := g.followers[sub.Session]
	followers[len(followers)-1].position = e.position
	if len(followers) == 1 {
		delete(g.followers, sub.Session)
	} else {
		g.followers[sub.Session] = removeUnordered(followers, e.position)
	}
}

// update indexes the subscription for where its client is now.
func (e *geoEntry) update() {
	sub, place := e.sub, e.sub.Session.Place
	if sub.FenceMoves {
		sub.Interest.Fence = sub.Interest.Fence.Around(place)
		if e.fence != nil {
			e.in.fenced.Move(e.fence, sub.Interest.Fence)
		}
		return
	}
	e.in.located.Remove(e.pin)
	e.pin = geo.Pin{}
	if place != nil {
		e.pin = e.in.located.Add(place, sub)
	}
}

// Moved follows a change of a session's Place. It also moves the fences that lie around the client.
func (x *Index) Moved(s *session.Session) {
	x.version++
	for _, e := range x.geo.followers[s] {
		e.update()
	}
}

// MovingFences yields the subscriptions of a session whose fences lie around its client.
func (x *Index) MovingFences(s *session.Session) iter.Seq[*session.Subscription] {
	return func(yield func(*session.Subscription) bool) {
		for _, e := range x.geo.followers[s] {
			if e.sub.FenceMoves && !yield(e.sub) {
				return
			}
		}
	}
}

// WantsLocationsIndexed reports whether IndexLocations has anything to do.
func (result *Matches) WantsLocationsIndexed() bool { return len(result.scanned) > 0 }

// IndexLocations indexes the subscribers of the filters that a match had to check one by one against a message's
// fence. A broker without such messages never pays for that index.
func (x *Index) IndexLocations(matches *Matches) {
	for _, f := range matches.scanned {
		if f.byPlace.hasLocations() {
			continue
		}
		f.ensurePlaceIndex().located = new(geo.Points[*session.Subscription])
		for _, sub := range f.unfenced {
			x.geo.addUnfenced(f, sub)
		}
	}
	matches.scanned = nil
}
