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
// broker announces depends on its own clients alone. First each broker posts all its announcements. Then each reads
// its mail in the order of time, and routes its own events in between.
//
// In the mode Auto, announcements also depend on the events that arrive on links which are in Events. Those depend on
// the areas alone, so they are routed beforehand, and a broker is shown each only if its link is in Events by then.
type direct struct {
	mode  route.Mode
	areas bool
}

// letter is an announcement, and the step that caused it.
type letter struct {
	step, from int32
	change     route.Change
}

// post is one run of a direct strategy.
type post struct {
	*simulation
	configs   []route.Config
	greetings [][]route.Change // what each broker announces before it has clients
	mail      [][][]letter     // by receiver, then by sender
	arrivals  [][]int32        // by receiver: the steps whose events reach it in Events. Only Auto needs them.
}

func newPost(s *simulation, d direct) *post {
	p := &post{simulation: s, arrivals: make([][]int32, len(s.Brokers))}
	for _, b := range s.Brokers {
		config := route.Config{Mode: d.mode}
		if d.areas {
			config.Area = b.Area
		}
		n := newNode(s.World, config, -1, 1, nil)
		p.configs, p.greetings = append(p.configs, config), append(p.greetings, n.Snapshot(n.peers[0]))
		p.mail = append(p.mail, make([][]letter, len(s.Brokers)))
	}
	return p
}

func (d direct) run(ctx context.Context, s *simulation, stage string) (*tally, error) {
	p := newPost(s, d)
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
func (p *post) findArrivals(ctx context.Context, stage string) error {
	events := newPost(p.simulation, direct{mode: route.Events, areas: true})
	var mu sync.Mutex
	_, err := p.eachBroker(ctx, stage, func(broker int32, _ *tally) error {
		n, err := events.greeted(broker, nil)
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

// greeted is a broker that has heard the greetings of all others.
func (p *post) greeted(broker int32, announce func(int32, route.Change)) (n *node, err error) {
	n = newNode(p.World, p.configs[broker], broker, len(p.Brokers), announce)
	for from, peer := range n.peers {
		for _, c := range p.greetings[from] {
			if peer != nil {
				err = errors.Join(err, n.Apply(peer, c))
			}
		}
	}
	return n, err
}

func (p *post) announce(broker int32, t *tally) error {
	now, sent := int32(-1), make([][]letter, len(p.Brokers))
	n, err := p.greeted(broker, func(to int32, c route.Change) {
		if now >= 0 { // Before that it is the greeting.
			sent[to] = append(sent[to], letter{now, broker, c})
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
	for to, letters := range sent {
		p.mail[to][broker] = slices.Clone(letters) // without the spare capacity
		t.countLetters(letters)
	}
	return err
}

// countLetters takes what one broker sent to another. As in the paper, a subscription that replaces another is one
// message; the end of a location goes with that of its last subscription.
func (t *tally) countLetters(letters []letter) {
	var set, gone int64
	for i, l := range letters {
		switch kind := l.change.Kind(); {
		case kind == route.KindInterest && l.change.Gone:
			gone++
		case kind == route.KindInterest:
			set++
		case !l.change.Gone:
			t.locations++
		}
		if i == len(letters)-1 || letters[i+1].step != l.step {
			t.subscriptions += max(set, gone)
			set, gone = 0, 0
		}
	}
}

func (p *post) route(broker int32, t *tally) error {
	n, err := p.greeted(broker, nil)
	mail := slices.Concat(p.mail[broker]...)
	p.mail[broker] = nil
	slices.SortStableFunc(mail, func(a, b letter) int { return cmp.Compare(a.step, b.step) })
	trip := trip{delays: p.delays}
	var chosen []int32
	for _, now := range p.stepsOf[broker] {
		step := &p.Steps[now]
		if step.Action != world.Publish {
			continue
		}
		for ; err == nil && len(mail) > 0 && mail[0].step < now; mail = mail[1:] {
			err = n.Apply(n.peers[mail[0].from], mail[0].change)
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
