package sim

// This file works out, once for all strategies, what each broker would do with each event.

import (
	"context"
	"errors"
	"slices"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

type event struct {
	// audience is who gets the event, if it reaches their brokers.
	audience []audience
	// wanted are the brokers chosen by a routing table that has heard of every subscription and location.
	wanted []int32
}

type audience struct{ broker, subscribers int32 }

// match fills in the events. Their two halves are found apart, so that a fault in routing shows as lost deliveries.
func (s *simulation) match(ctx context.Context) error {
	const stage, progressEvery = "matching", 4096
	s.events = make([]event, len(s.Steps))
	subscribers := subscribers{clients: make([]subscriber, s.Clients), topics: make([]topicIndex, len(s.Topics))}
	hub := newNode(s.World, route.Config{}, -1, len(s.Brokers), nil)
	var refused error
	nodes := make([]*node, len(s.Brokers))
	for i := range nodes {
		nodes[i] = newNode(s.World, route.Config{Mode: route.Subscriptions}, -1, 1, func(_ int32, c route.Change) {
			refused = errors.Join(refused, hub.Apply(hub.peers[i], c))
		})
		nodes[i].link()
	}
	for i := range s.Steps {
		if step := &s.Steps[i]; step.Action == world.Publish {
			s.events[i] = event{subscribers.of(step), hub.choose(step, nil)}
		} else {
			subscribers.follow(step)
			nodes[step.Broker].follow(step)
		}
		if i%progressEvery == 0 {
			if s.progress(stage, i, len(s.Steps)); ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
	}
	return refused
}

// subscribers are the subscriptions of all brokers.
type subscribers struct {
	clients []subscriber
	topics  []topicIndex
	found   []*subscriber
}

type topicIndex struct {
	fenced geo.Index[*subscriber]
	open   []*subscriber // no scenario replaces a subscription that has no fence
}

type subscriber struct {
	broker int32
	place  *geo.Place
	slots  [world.MaxSubscriptions]filing
}

type filing struct {
	index *geo.Index[*subscriber]
	entry *geo.Entry[*subscriber]
}

func (s *subscribers) follow(step *world.Step) {
	c, topic := &s.clients[step.Client], &s.topics[step.Topic]
	switch {
	case step.Action == world.Move:
		c.broker, c.place = step.Broker, step.Place
		for _, f := range c.slots {
			if f.entry != nil {
				f.index.Move(f.entry, f.entry.Fence().Around(c.place))
			}
		}
	case step.Fence == nil:
		topic.open = append(topic.open, c)
	default:
		if old := c.slots[step.Slot]; old.entry != nil {
			old.index.Remove(old.entry)
		}
		c.slots[step.Slot] = filing{&topic.fenced, topic.fenced.Add(step.Fence.Around(c.place), c)}
	}
}

// of counts, for each broker, the subscribers that pass all three checks.
func (s *subscribers) of(step *world.Step) (all []audience) {
	topic := &s.topics[step.Topic]
	s.found = topic.fenced.Search(step.Place, append(s.found[:0], topic.open...))
	for _, c := range s.found {
		if !step.Fence.Contains(c.place) {
			continue
		}
		if i := slices.IndexFunc(all, func(a audience) bool { return a.broker == c.broker }); i >= 0 {
			all[i].subscribers++
		} else {
			all = append(all, audience{c.broker, 1})
		}
	}
	return all
}
