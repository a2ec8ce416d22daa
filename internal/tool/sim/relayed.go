package sim

import (
	"context"
	"slices"

	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

// relayed is a strategy in which whoever matches an event knows all the subscriptions that could match it. Every such
// broker would choose alike, so they share one table: see event.wanted.
type relayed struct{ topology }

// topology says which way things go.
type topology interface {
	// lodge says where a broker's subscription to a topic is kept, and how many messages take it there. Equal places
	// share one copy of the subscriber's location.
	lodge(broker, topic int32) lodging
	// carry sends an event on from the start of the trip.
	carry(t *trip, step *world.Step, wanted []int32)
}

type lodging struct {
	place    int32
	messages int
}

// lodger is a client, as far as its subscriptions cost messages.
type lodger struct {
	lodgings []lodging                   // where its location is known
	moving   [world.MaxSubscriptions]int // the messages that renew each subscription when it moves
}

func (r relayed) run(ctx context.Context, s *simulation, stage string) (*tally, error) {
	lodgers := make([]lodger, s.Clients)
	return s.eachBroker(ctx, stage, func(broker int32, t *tally) error {
		trip := trip{delays: s.delays}
		for _, now := range s.stepsOf[broker] {
			switch step := &s.Steps[now]; step.Action {
			case world.Move:
				lodgers[step.Client].move(t)
			case world.Subscribe:
				lodgers[step.Client].subscribe(t, step, r.lodge(broker, step.Topic))
			case world.Publish:
				trip.start(broker)
				r.carry(&trip, step, s.events[now].wanted)
				t.count(&trip, s.events[now])
			}
		}
		return nil
	})
}

func (c *lodger) move(t *tally) {
	for _, l := range c.lodgings {
		t.locations += int64(l.messages)
	}
	for _, messages := range c.moving {
		t.subscriptions += int64(messages)
	}
}

func (c *lodger) subscribe(t *tally, step *world.Step, l lodging) {
	t.subscriptions += int64(l.messages)
	if c.moving[step.Slot] = 0; step.Fence.Moves() {
		c.moving[step.Slot] = l.messages
	}
	if !slices.Contains(c.lodgings, l) {
		c.lodgings = append(c.lodgings, l)
		t.locations += int64(l.messages)
	}
}
