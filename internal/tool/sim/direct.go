package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

// direct is a strategy that real nodes can run. Every broker has a route.Router of its own.
//
// The tables of all brokers would not fit in memory together, and need not: clients stay in their areas, so what a
// broker announces depends on its own clients alone. First each broker sends all its announcements. Then each reads
// its inbox in the order of time, and routes its own events in between.
//
// In the mode Auto, announcements also depend on the events that arrive on links which are in Events. Those depend on
// the areas alone, so they are routed beforehand, and a broker is shown each only if its link is in Events by then.
type direct struct {
	mode  route.Mode
	areas bool
}

// announcement is a change of a broker's routes, and the step that caused it.
type announcement struct {
	step, from int32
	change     route.Change
}

// directRun is one run of a direct strategy.
type directRun struct {
	*simulation
	configs   []route.Config
	snapshots [][]route.Change   // what each broker announces before it has clients
	inbox     [][][]announcement // by receiver, then by sender
	arrivals  [][]int32          // by receiver: the steps whose events reach it in Events. Only Auto needs them.
}

func newDirectRun(s *simulation, d direct) *directRun {
	p := &directRun{simulation: s, arrivals: make([][]int32, len(s.Brokers))}
	for _, b := range s.Brokers {
		config := route.Config{Mode: d.mode}
		if d.areas {
			config.Area = b.Area
		}
		n := newNode(s.World, config, -1, 1, nil)
		p.configs, p.snapshots = append(p.configs, config), append(p.snapshots, n.Snapshot(n.peers[0]))
		p.inbox = append(p.inbox, make([][]announcement, len(s.Brokers)))
	}
	return p
}

func (d direct) run(ctx context.Context, s *simulation, stage string) (*tally, error) {
	p := newDirectRun(s, d)
	if d.mode == route.Auto {
		if err := p.findArrivals(ctx, stage+": areas"); err != nil {
			return nil, err
		}
	}
	announced, err := s.eachBroker(ctx, stage+": subscriptions", p.announce)
	if err != nil {
		return nil, err
	}
	routed, err := s.eachBroker(ctx, stage+": events", p.route)
	routed.add(announced)
	return routed, err
}

// findArrivals routes every event to brokers that are all in Events.
func (p *directRun) findArrivals(ctx context.Context, stage string) error {
	events := newDirectRun(p.simulation, direct{mode: route.Events, areas: true})
	var mu sync.Mutex
	_, err := p.eachBroker(ctx, stage, func(broker int32, _ *tally) error {
		n, err := events.newBroker(broker, nil)
		var chosen []int32
		for _, now := range p.stepsOf[broker] {
			if p.Steps[now].Action != world.Publish {
				continue
			}
			chosen = n.choose(&p.Steps[now], chosen[:0])
			mu.Lock()
			for _, to := range chosen {
				p.arrivals[to] = append(p.arrivals[to], now)
			}
			mu.Unlock()
		}
		return err
	})
	return err
}

// newBroker returns a broker that has the snapshots of all others.
func (p *directRun) newBroker(broker int32, announce func(int32, route.Change)) (n *node, err error) {
	n = newNode(p.World, p.configs[broker], broker, len(p.Brokers), announce)
	for from, peer := range n.peers {
		for _, c := range p.snapshots[from] {
			if peer != nil {
				err = errors.Join(err, n.Apply(peer, c))
			}
		}
	}
	return n, err
}

func (p *directRun) announce(broker int32, t *tally) error {
	now, sent := int32(-1), make([][]announcement, len(p.Brokers))
	n, err := p.newBroker(broker, func(to int32, c route.Change) {
		if now >= 0 { // Before that it is part of the snapshot.
			sent[to] = append(sent[to], announcement{now, broker, c})
		}
	})
	n.link()
	steps := slices.Concat(p.stepsOf[broker], p.arrivals[broker])
	slices.Sort(steps)
	var clock time.Duration
	for _, now = range steps {
		step := &p.Steps[now]
		for ; clock+time.Second <= step.At; clock += time.Second {
			n.Tick()
		}
		switch from := n.peers[step.Broker]; {
		case step.Action != world.Publish:
			n.follow(step)
		case from != nil && n.RequestedMode(from) == route.Events:
			m := n.message(step)
			n.Received(from, m.Topic, &m)
		}
	}
	for to, announcements := range sent {
		p.inbox[to][broker] = slices.Clone(announcements) // without the spare capacity
		t.countAnnouncements(announcements)
	}
	return err
}

// countAnnouncements takes what one broker sent to another. As in the paper, a subscription that replaces another is one
// message; the end of a location goes with that of its last subscription.
func (t *tally) countAnnouncements(announcements []announcement) {
	var set, gone int64
	for i, l := range announcements {
		switch kind := l.change.Kind(); {
		case kind == route.KindInterest && l.change.Gone:
			gone++
		case kind == route.KindInterest:
			set++
		case !l.change.Gone:
			t.locations++
		}
		if i == len(announcements)-1 || announcements[i+1].step != l.step {
			t.subscriptions += max(set, gone)
			set, gone = 0, 0
		}
	}
}

func (p *directRun) route(broker int32, t *tally) error {
	n, err := p.newBroker(broker, nil)
	inbox := slices.Concat(p.inbox[broker]...)
	p.inbox[broker] = nil
	slices.SortStableFunc(inbox, func(a, b announcement) int { return cmp.Compare(a.step, b.step) })
	trip := trip{delays: p.delays}
	var chosen []int32
	for _, now := range p.stepsOf[broker] {
		step := &p.Steps[now]
		if step.Action != world.Publish {
			continue
		}
		for ; err == nil && len(inbox) > 0 && inbox[0].step < now; inbox = inbox[1:] {
			err = n.Apply(n.peers[inbox[0].from], inbox[0].change)
		}
		trip.start(broker)
		chosen = n.choose(step, chosen[:0])
		for _, to := range chosen {
			trip.send(origin, to)
		}
		t.count(&trip, p.events[now])
	}
	return err
}
