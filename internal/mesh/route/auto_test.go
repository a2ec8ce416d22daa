package route

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// autoPair is a publishing node a and a node b in the mode Auto.
type autoPair struct {
	*network
	a, b     *node
	messages int // from a to b
	serial   int
}

func newAutoPair(t *testing.T, limit int) *autoPair {
	n := newNetwork(t, Config{Limit: limit}, Config{Mode: Auto, Limit: limit})
	return &autoPair{network: n, a: n.node("a"), b: n.node("b")}
}

func (p *autoPair) mode() Mode { return p.a.peers["b"].Mode() }

// churn makes and ends so many subscriptions, which is twice as many changes.
func (p *autoPair) churn(subscriptions int) {
	for range subscriptions {
		p.serial++
		p.b.Unsubscribed(subscribe(p.b, fmt.Sprint("brief/", p.serial)))
	}
	p.settle()
}

func (p *autoPair) publish(m *mqtt.Message, times int) {
	for range times {
		for range p.a.Choose(m, nil, nil) {
			p.messages++
			p.b.Received(p.b.peers["a"], m.Topic, m)
		}
		p.settle()
	}
}

func TestAutoFollowsTheCheaperModeWithoutFlapping(t *testing.T) {
	const seconds = 3600
	for _, load := range []struct{ subscriptions, unwanted int }{{5, 0}, {5, 2}, {5, 9}, {5, 10}, {5, 11}, {5, 50}, {1, 50}, {0, 50}} {
		p, random, switches := newAutoPair(t, 0), rand.New(rand.NewPCG(1, 2)), 0
		for range seconds {
			before := len(p.sent)
			p.churn(random.IntN(2*load.subscriptions + 1))
			p.publish(&mqtt.Message{Topic: "unwanted"}, random.IntN(2*load.unwanted+1))
			p.b.Tick()
			for _, e := range p.sent[before:] {
				if p.decode(e).Kind() == KindNode {
					switches++
				}
			}
		}
		cost, best := len(p.sent)+p.messages, seconds*min(2*load.subscriptions, load.unwanted)
		if cost > best*11/10+2*announcementMargin || switches > seconds/300 {
			t.Errorf("%+v: %d messages and %d changes of mode, where the better mode needs %d messages", load, cost, switches, best)
		}
	}
}

func TestWantedMessagesDoNotEndEvents(t *testing.T) {
	p := newAutoPair(t, 0)
	subscribe(p.b, "plain/+")
	p.churn(announcementMargin)
	p.b.Subscribed(&mqtt.Interest{Client: &mqtt.Client{}, Filter: "fenced", Fence: circle(0, 0, 10)})
	p.publish(&mqtt.Message{Topic: "plain/1"}, 100)
	p.publish(&mqtt.Message{Topic: "fenced", Place: at(0, 0)}, 100)
	p.publish(&mqtt.Message{Topic: "other", Retain: true}, 100)
	assert.Equal(t, p.mode(), Events)
	p.publish(&mqtt.Message{Topic: "fenced", Place: at(5, 5)}, 1000)
	assert.Equal(t, p.mode(), Both)
	p.expect("a", &mqtt.Message{Topic: "fenced", Place: at(0, 0)}, "b")
}

func TestOneLargeUnwantedMessageEndsEvents(t *testing.T) {
	p := newAutoPair(t, 0)
	p.churn(announcementMargin)
	assert.Equal(t, p.mode(), Events)
	p.publish(&mqtt.Message{Topic: "video", Payload: make([]byte, 1<<20)}, 1)
	assert.Equal(t, p.mode(), Both)
}

func TestAnIdleOrBrokenLinkRestsInBoth(t *testing.T) {
	p := newAutoPair(t, 0)
	p.churn(announcementMargin)
	assert.Equal(t, p.mode(), Events)
	for range maxIdleTicks + minBothTicks + 1 {
		p.b.Tick()
	}
	p.b.peers["a"].Linked = false
	p.churn(10 * announcementMargin)
	assert.Equal(t, p.mode(), Both)
}

func TestStaleInterestsStayWithinThePeersLimit(t *testing.T) {
	p := newAutoPair(t, 20_000)
	var plain []*mqtt.Interest
	for i := range 20 {
		plain = append(plain, subscribe(p.b, fmt.Sprint(i)))
	}
	p.churn(announcementMargin)
	for _, i := range plain {
		p.b.Unsubscribed(i)
	}
	for i := range 100 {
		p.b.Subscribed(&mqtt.Interest{Client: &mqtt.Client{}, Filter: "t", Group: fmt.Sprint(i)})
	}
	p.settle() // It fails if the peer refuses a change.
	assert.Equal(t, p.mode(), Events)
}

// The twin changes the mode of links at random, and publishes after each single change that this sends.
func TestNoMessageIsLostOrRepeatedWhileALinkChangesMode(t *testing.T) {
	for seed := range uint64(15) {
		w := newTwin(t, seed, Auto)
		for range 200 {
			w.change(oneOf(w.random, w.sessions...))
			w.settle()
			n := oneOf(w.random, w.nodes...)
			if p := oneOf(w.random, n.Router.peers...); p.auto.events {
				n.leaveEvents(p)
			} else {
				n.enterEvents(p)
			}
			for len(w.queue) > 0 {
				w.deliverNext()
				w.publish(oneOf(w.random, w.sessions...))
			}
			w.checkTablesEqualSnapshots()
		}
		w.checkNoLocationCrossedMembers()
	}
}

func TestChangesOfAreaShareOneRescanInShortSteps(t *testing.T) {
	n := newNetwork(t, Config{}, Config{Area: circle(0, 50, 100)})
	a, b := n.node("a"), n.node("a").peers["b"]
	for i := range 4 * stepSize {
		a.Subscribed(&mqtt.Interest{Client: &mqtt.Client{}, Filter: fmt.Sprint(i), Fence: circle(0, 0, 10)})
	}
	for i := range 1000 {
		assert.NoError(t, a.Apply(b, Change{fact: &fact{id: id{byte(KindNode)}, area: circle(0, float64(i%2*50), 100)}}))
	}
	assert.NoError(t, a.Apply(b, Change{fact: &fact{id: cellID(KindCell, at(0, 0).Cell(cellLevel))}}))
	assert.Equal(t, len(n.sent), 0)
	for more := true; more; {
		before := len(n.sent)
		more = a.Advance(b)
		if sent := len(n.sent) - before; sent > stepSize {
			t.Fatalf("one step announced %d changes", sent)
		}
	}
	assert.Equal(t, len(n.sent), 4*stepSize+1)
	assert.Equal(t, n.decode(n.sent[4*stepSize]).Kind(), KindEcho)
}

func TestASnapshotReplacesFactsWithoutAGap(t *testing.T) {
	interest := func(filter string) Change {
		return Change{fact: &fact{id: hashID(KindInterest, []byte(filter)), filter: filter}}
	}
	r := New(Config{Limit: 2 * interest("old").fact.cost()})
	p := r.AddPeer("b", "")
	wanted := func() []string {
		return slices.DeleteFunc([]string{"old", "any", "new"}, func(name string) bool { return len(r.Choose(&mqtt.Message{Topic: name}, nil, nil)) == 0 })
	}
	assert.NoError(t, r.Apply(p, interest("old")))
	assert.NoError(t, r.Apply(p, interest("any")))
	r.BeginSnapshot(p)
	assert.NoError(t, r.Apply(p, interest("new")))
	r.Advance(p)
	assert.DeepEqual(t, wanted(), []string{"old", "any", "new"})
	assert.NoError(t, r.Apply(p, interest("any")))
	assert.ErrorContains(t, r.Apply(p, interest("two")), "more than a node may")
	r.EndSnapshot(p)
	for r.Advance(p) {
	}
	assert.DeepEqual(t, wanted(), []string{"any", "new"})
	assert.Equal(t, p.previousBytes, 0)
}
