// Package locate gives locations and fences to devices that know nothing of either: it reads positions from their
// payloads, and picks the fences that the operator has set for their topics. It is pure.
package locate

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Rules are a node's geo.locate and geo.fences. Their topics are valid filters. The zero value has none.
type Rules struct {
	Sources []Source
	Fences  []FenceRule
}

// Source says how to read positions from the payloads on a topic.
type Source struct {
	Topic  string
	Format Format
	// Device, if it is set, is a filter for the leading levels of a topic that name a device. It has no #.
	Device string
}

// FenceRule gives fences to the messages and subscriptions of some users. Either fence may be nil, and may move.
type FenceRule struct {
	Topic     string
	Users     []string // none is everyone
	Publish   *geo.Fence
	Subscribe *geo.Fence
}

// Empty reports whether there is no rule at all.
func (r *Rules) Empty() bool { return len(r.Sources) == 0 && len(r.Fences) == 0 }

// Reads reports whether any source looks for positions on a topic.
func (r *Rules) Reads(name string) bool {
	return slices.ContainsFunc(r.Sources, func(s Source) bool { return topic.Matches(s.Topic, name) })
}

// Locate reads a message with the first source for its topic that finds a position in it. If found is set, place is
// the sender's location from now on: nil if the device says that it is lost, or if err says why its position is unusable.
func (r *Rules) Locate(atlas *geo.Atlas, name string, payload []byte) (place *geo.Place, found bool, err error) {
	for _, s := range r.Sources {
		if topic.Matches(s.Topic, name) {
			if place, found, err = s.Format.read(atlas, trimMark(payload)); found {
				return place, true, err
			}
		}
	}
	return nil, false, nil
}

func (f *FenceRule) binds(user string) bool {
	return len(f.Users) == 0 || slices.Contains(f.Users, cmp.Or(user, "anonymous")) || slices.Contains(f.Users, "*")
}

// PublishFence is what all the rules for a user's message leave of the world, or nil if there is none.
func (r *Rules) PublishFence(user, name string) (fence *geo.Fence) {
	for i := range r.Fences {
		if f := &r.Fences[i]; f.Publish != nil && f.binds(user) && topic.Matches(f.Topic, name) {
			fence = fence.Narrow(f.Publish)
		}
	}
	return fence
}

// SubscribeFence is the same for a subscription, from the rules that hold for every topic of its filter.
// The rules that hold for only some of them are returned in partial, so that a wider filter is no way around a rule.
func (r *Rules) SubscribeFence(user, filter string) (fence *geo.Fence, partial Partial) {
	for i := range r.Fences {
		switch f := &r.Fences[i]; {
		case f.Subscribe == nil || !f.binds(user):
		case topic.Covers(f.Topic, filter):
			fence = fence.Narrow(f.Subscribe)
		case topic.Overlaps(f.Topic, filter):
			partial = append(partial, f)
		}
	}
	return fence, partial
}

// Partial are rules that fence a subscription on some of its topics.
type Partial []*FenceRule

// Passes reports whether the publisher of a message is inside the fence of each rule for its topic.
func (p Partial) Passes(name string, publisher, subscriber *geo.Place) bool {
	for _, f := range p {
		if topic.Matches(f.Topic, name) && !f.Subscribe.Around(subscriber).Contains(publisher) {
			return false
		}
	}
	return true
}
