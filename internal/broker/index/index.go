// Package index finds the subscriptions that match a message: by topic first, and beneath each filter by place.
// The store's lock guards an Index. Match writes nothing to it, nor to any session or subscription, so many can run at once.
package index

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/share"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
)

// Index holds the subscriptions of one broker. Make one with New.
type Index struct {
	filters match.Tree[filter]
	geo     geoIndex
	version uint64 // rises with each change that could alter the result of a match
	count   int
	bytes   int64
}

// filter is all that subscribes with one plain topic filter.
type filter struct {
	unfenced []*session.Subscription // each at its IndexPosition
	groups   []*share.Group
	byPlace  *placeIndex // nil until it is needed
}

// New makes an empty Index.
func New() *Index { return &Index{geo: newGeoIndex()} }

// Size counts the subscriptions, and estimates their memory.
func (x *Index) Size() (subscriptions int, bytes int64) { return x.count, x.bytes }

// Invalidate discards every cached match, as when the rights of sessions have changed.
func (x *Index) Invalidate() { x.version++ }

// Add adds a subscription. group is the one that it has just joined, or nil if it is not shared.
func (x *Index) Add(sub *session.Subscription, group *share.Group) {
	x.version++
	x.count++
	x.bytes += sub.Size()
	f := x.filters.Ensure(sub.Interest.Filter)
	switch {
	case group != nil:
		if group.Len() == 1 {
			f.groups = append(f.groups, group)
		}
		x.geo.addShared(sub)
	case sub.Interest.Fence != nil:
		x.geo.addFenced(f, sub)
	default:
		sub.IndexPosition, f.unfenced = len(f.unfenced), append(f.unfenced, sub)
		x.geo.addUnfenced(f, sub)
	}
}

// Remove undoes Add. group is the one that the subscription has just left, or nil.
func (x *Index) Remove(sub *session.Subscription, group *share.Group) {
	x.version++
	x.count--
	x.bytes -= sub.Size()
	x.geo.remove(sub)
	f := x.filters.Get(sub.Interest.Filter)
	switch {
	case group != nil:
		if group.Len() == 0 {
			f.groups = removeUnordered(f.groups, slices.Index(f.groups, group))
		}
	case sub.Interest.Fence == nil:
		f.unfenced[len(f.unfenced)-1].IndexPosition = sub.IndexPosition
		f.unfenced = removeUnordered(f.unfenced, sub.IndexPosition)
	}
	if len(f.unfenced) == 0 && len(f.groups) == 0 && !f.byPlace.hasFenced() {
		x.filters.Delete(sub.Interest.Filter)
	}
}

// removeUnordered moves the last element to position i, and drops the last position.
func removeUnordered[T any](list []T, i int) []T {
	last := len(list) - 1
	list[i] = list[last]
	clear(list[last:])
	return list[:last]
}
