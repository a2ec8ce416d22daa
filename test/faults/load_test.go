//go:build interop && linux

package faults

// This file holds the clients at each node, and notes what they do and see.

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/faults/check"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	// crates is how many assets the carriers compete for.
	crates = 3
	// opsRarer is how many messages there are to an op, which costs every node a block.
	opsRarer = 8
	// retainedEra is how long all nodes write one retained topic. Each topic's last value so dates from another fault.
	retainedEra = time.Second
)

type load struct {
	*network
	ctx      context.Context // ends with the test
	began    time.Time
	pause    time.Duration // between a publisher's messages, on average
	seeds    *rand.Rand
	stopping atomic.Bool
	working  atomic.Int32 // publishers and carriers
	running  sync.WaitGroup
	rover    *rover      // may be nil
	linked   atomic.Bool // the rules are upgraded, and both networks have linked the other

	mu      sync.Mutex
	history check.History
}

func newLoad(n *network, seed uint64, rate int) *load {
	l := &load{network: n, ctx: n.t.Context(), began: time.Now(), pause: time.Second / time.Duration(rate), seeds: rand.New(rand.NewPCG(seed, 0))}
	l.history.Exports, l.history.Imports = n.exports, n.imports
	n.t.Cleanup(l.running.Wait)
	return l
}

// start begins the work that every node has. Any further subscriber must be there already.
func (l *load) start() {
	n, pause := l.network, l.pause
	for i, s := range n.sites {
		here, there := berlin, munich
		if i%2 == 1 {
			here, there = there, here
		}
		l.watch(s, check.Subscriber{Name: "plain", Filter: "data/#", At: here})
		l.watch(s, check.Subscriber{Name: "fenced", Filter: "data/#", At: there, Fence: here})
		l.watch(s, check.Subscriber{Name: "feeds", Filter: "$feed/+/+/#"})
		l.watch(s, check.Subscriber{Name: "events", Filter: "$asset/+/events"})
	}
	l.awaitInterests()
	for i := range crates {
		l.create(n.sites[i%len(n.sites)], "carrier", fmt.Sprint("crate-", i))
	}
	for _, s := range n.sites {
		l.create(s, "device", "tally-"+s.name)
		l.publish(s, "once", 2, pause, l.reading)
		l.publish(s, "often", 1, pause, l.reading)
		l.publish(s, "open", 2, 2*pause, record("$feed/"+s.name+"/open"))
		l.publish(s, "guarded", 2, 4*pause, record("$feed/"+s.name+"/guarded"))
		l.publish(s, "tally", 2, opsRarer*pause, tally)
		l.repeat(opsRarer*pause, l.carrier(s))
		l.repeat(2*pause, func(*rand.Rand, int) { l.noteState(s) })
	}
}

// stop returns when every publisher and carrier has had its last answer.
func (l *load) stop() {
	l.stopping.Store(true)
	assert.Eventually(l.t, "the clients' last answers", func() bool { return l.working.Load() == 0 })
}

func (l *load) note(f func(*check.History)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f(&l.history)
}

func (l *load) noteState(s *site) {
	if status, err := s.client("").Status(l.ctx); err == nil {
		state := check.State{Node: s.name, Height: status.Ledger.Height, Hash: status.Ledger.AppHash, PrunedTo: status.Ledger.PrunedTo, Time: time.Now()}
		l.note(func(h *check.History) { h.States = append(h.States, state) })
	}
}

func (l *load) connect(d *device) *device {
	l.running.Go(func() { d.stayConnected(l.ctx) })
	assert.Eventually(l.t, d.id+" to connect", func() bool { return d.client.Load() != nil })
	return d
}

// enter adds a subscriber to the history, and returns its place there.
func (l *load) enter(s *site, subscriber check.Subscriber) (i int) {
	subscriber.Name, subscriber.Node = s.name+"-"+subscriber.Name, s.name
	l.note(func(h *check.History) { i, h.Subscribers = len(h.Subscribers), append(h.Subscribers, subscriber) })
	return i
}

func (l *load) noteDelivery(subscriber int, d check.Delivery) {
	l.note(func(h *check.History) { h.Subscribers[subscriber].Got = append(h.Subscribers[subscriber].Got, d) })
}

func (l *load) watch(s *site, subscriber check.Subscriber) { l.listen(s, l.enter(s, subscriber)) }

// listen connects the device of a subscriber that has been entered.
func (l *load) listen(at *site, i int) *device {
	var subscriber check.Subscriber
	l.note(func(h *check.History) { subscriber = h.Subscribers[i] })
	d := l.connect(&device{site: at, id: subscriber.Name, at: subscriber.At, receive: func(p *paho.Publish) { l.noteDelivery(i, deliveryOf(p)) }})
	d.subscribe(subscriber.Filter, subscriber.Fence)
	return d
}

// deliveryOf leaves it to the checker to object to what cannot be read.
func deliveryOf(p *paho.Publish) check.Delivery {
	d := check.Delivery{Topic: p.Topic, Time: time.Now()}
	if strings.HasPrefix(p.Topic, "$asset/") {
		d.Event = new(op.Event)
		_ = json.Unmarshal(p.Payload, d.Event)
		return d
	}
	if d.ID = string(bytes.TrimRight(p.Payload, " ")); strings.HasPrefix(p.Topic, "$feed/") {
		d.Topic = path.Dir(p.Topic)
		d.Number, _ = strconv.ParseUint(path.Base(p.Topic), 10, 64)
	}
	return d
}

// awaitInterests makes one more subscription on each node. Once that has reached a peer, the earlier ones have.
func (l *load) awaitInterests() {
	var heard sync.Map
	var greeters []*device
	for _, s := range l.sites {
		d := l.connect(&device{site: s, id: s.name + "-greeter", receive: func(p *paho.Publish) { heard.Store(p.Topic+s.name, true) }})
		d.subscribe("ready/#", "")
		greeters = append(greeters, d)
	}
	for _, from := range greeters {
		topic := "ready/" + from.site.name
		assert.Eventually(l.t, "interests to reach "+from.site.name, func() bool {
			from.publish(l.ctx, &check.Message{QoS: 1}, topic, nil)
			return !slices.ContainsFunc(l.sites, func(to *site) bool {
				_, ok := heard.Load(topic + to.name)
				return !ok
			})
		})
	}
}

func (l *load) create(s *site, user, asset string) {
	ctx, cancel := context.WithTimeout(l.ctx, harness.Patience)
	defer cancel()
	_, err := s.client(user).Submit(ctx, op.Op{Op: op.Create, Asset: asset})
	assert.NoError(l.t, err)
}

// repeat calls work until the load stops, with random pauses of this length on average.
func (l *load) repeat(pause time.Duration, work func(r *rand.Rand, n int)) {
	r := rand.New(rand.NewPCG(l.seeds.Uint64(), 0))
	l.working.Add(1)
	l.running.Go(func() {
		defer l.working.Add(-1)
		for n := 1; !l.stopping.Load() && l.ctx.Err() == nil; n++ {
			work(r, n)
			sleep(l.ctx, time.Duration(r.Int64N(int64(2*pause))))
		}
	})
}

// composer fills in a message's topic and places, and returns the prefixes of its topic and its payload.
type composer func(r *rand.Rand, m *check.Message) (prefixes, payload string)

func (l *load) publish(s *site, name string, qos byte, pause time.Duration, compose composer) {
	d := l.connect(&device{site: s, id: s.name + "-" + name})
	l.repeat(pause, func(r *rand.Rand, n int) {
		m := check.Message{ID: fmt.Sprint(d.id, "-", n), Publisher: d.id, Node: s.name, QoS: qos}
		prefixes, payload := compose(r, &m)
		d.publish(l.ctx, &m, prefixes+m.Topic, []byte(payload))
		l.note(func(h *check.History) { h.Messages = append(h.Messages, m) })
	})
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// padded makes some payloads longer than a packet of the network.
func padded(r *rand.Rand, id string) string {
	return id + strings.Repeat(" ", pick(r, 0, 0, 100, 4000))
}

func (l *load) reading(r *rand.Rand, m *check.Message) (prefixes, payload string) {
	if r.IntN(8) == 0 {
		m.Topic, m.Retain, m.Deletes = fmt.Sprint("kept/", int(time.Since(l.began)/retainedEra)), true, r.IntN(4) == 0
		if m.Deletes {
			return "", ""
		}
		return "", m.ID
	}
	m.Topic = "data/" + pick(r, "open", "open", "open", "guarded", "picky") + "/" + m.Node
	m.At, m.Fence = pick(r, berlin, munich), pick(r, "", "", berlin, munich)
	if prefixes = "$geo/at/" + string(m.At) + "/"; m.Fence != "" {
		prefixes += "$geo/in/" + around(m.Fence) + "/"
	}
	return prefixes, padded(r, m.ID)
}

func record(feed string) composer {
	return func(r *rand.Rand, m *check.Message) (prefixes, payload string) {
		m.Topic = feed
		return "", padded(r, m.ID)
	}
}

func tally(_ *rand.Rand, m *check.Message) (prefixes, payload string) {
	m.Topic = "$asset/tally-" + m.Node + "/update"
	return "", fmt.Sprintf(`{"state":"counted","message":%q}`, m.ID)
}

// carrier offers the crates that it holds to all, races for the others, and now and then tries what it may not.
func (l *load) carrier(s *site) func(*rand.Rand, int) {
	c := s.client("carrier")
	var others op.Addressees
	for _, peer := range l.validators() {
		if peer.member != s.member {
			others = append(others, op.Addressee(peer.member))
		}
	}
	return func(r *rand.Rand, n int) {
		o := op.Op{Op: op.Accept, Asset: fmt.Sprint("crate-", r.IntN(crates)), Body: op.Body{OpID: fmt.Sprint(s.name, "-carry-", n)}}
		unruly := r.IntN(5) == 0
		crate, err := c.Asset(l.ctx, o.Asset)
		if err != nil {
			return
		}
		if holds := crate.Holder == op.Actor(s.member+"/carrier"); holds != unruly {
			o.Op, o.To = op.Offer, others
		}
		l.submit(c, o)
	}
}

// submit sends an op, which needs an id, until it has an answer. It reports whether the op took effect.
func (l *load) submit(c *client.Client, o op.Op) bool {
	return l.settle(func() (*op.Event, error) { return c.Submit(l.ctx, o) })
}

func (l *load) settle(send func() (*op.Event, error)) bool {
	for ; l.ctx.Err() == nil; sleep(l.ctx, retryPause) {
		event, err := send()
		if err == nil {
			l.note(func(h *check.History) { h.Answers = append(h.Answers, *event) })
		}
		if err == nil || client.Code(err) != "" {
			return err == nil
		}
	}
	return false
}
