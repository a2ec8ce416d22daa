package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

func subscribe(n *node, filter string) *mqtt.Interest {
	i := &mqtt.Interest{Client: &mqtt.Client{ID: filter}, Filter: filter}
	n.Subscribed(i)
	return i
}

func TestEqualInterestsAreAnnouncedOnce(t *testing.T) {
	n := newNetwork(t, Config{}, Config{})
	b := n.node("b")
	first, second := subscribe(b, "t"), subscribe(b, "t")
	subscribe(b, "$SYS/#")
	b.Unsubscribed(first)
	n.settle()
	if len(n.sent) != 1 {
		t.Fatalf("%d changes were sent", len(n.sent))
	}
	n.expect("a", &mqtt.Message{Topic: "t"}, "b")
	b.Unsubscribed(second)
	n.settle()
	n.expect("a", &mqtt.Message{Topic: "t"}, "")
	n.expect("a", &mqtt.Message{Topic: "t", Retain: true}, "b")
}

func TestAFencedMessageSkipsFarNodes(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode) {
		n := newNetwork(t, Config{Mode: mode, Area: circle(0, 0, 100)}, Config{Mode: mode, Area: circle(0, 10, 100)})
		b, m := n.node("b"), &mqtt.Message{Topic: "t", Fence: circle(0, 0, 50)}
		i := subscribe(b, "t")
		b.Moved(i.Client, at(0, 10))
		n.settle()
		n.expect("a", m, "")
		b.Moved(i.Client, at(0, 0))
		n.settle()
		n.expect("a", m, "b")
		b.Moved(i.Client, at(0, 10))
		n.settle()
		n.expect("a", m, "")
	})
}

func TestAPublisherOutsideItsAreaIsHeardBeforeItsCellHasArrived(t *testing.T) {
	n := newNetwork(t, Config{Area: circle(0, 0, 100)}, Config{Area: circle(0, 10, 100)}, Config{})
	n.node("b").Subscribed(&mqtt.Interest{Client: &mqtt.Client{}, Filter: "t", Fence: circle(0, 10, 5)})
	if len(n.sent) != 1 || n.sent[0].to != "c" {
		t.Fatalf("the interest should go to c alone: %v", n.sent)
	}
	m := &mqtt.Message{Topic: "t", From: &mqtt.Client{}, Place: at(0, 10)}
	n.node("a").Moved(m.From, m.Place)
	n.expect("a", m, "bc")
	n.settle()
	n.expect("a", m, "b")
}

func TestANodeWithClientsAllOverCountsAsEverywhere(t *testing.T) {
	n := newNetwork(t, Config{}, Config{Mode: Events, Area: circle(0, 0, 1)})
	m := &mqtt.Message{Topic: "t", Fence: circle(-60, 0, 1)}
	var last *mqtt.Client
	for i := range maxCells + 1 {
		n.expect("a", m, "")
		last = &mqtt.Client{ID: fmt.Sprint(i)}
		n.node("b").Moved(last, at(float64(10+i/30*3), float64(i%30*3)))
		n.settle()
	}
	n.expect("a", m, "b")
	n.node("b").Moved(last, nil)
	n.settle()
	n.expect("a", m, "")
}

func TestAMovingSubscriberDoesNotFloodItsPeers(t *testing.T) {
	n := newNetwork(t, Config{}, Config{})
	b, car := n.node("b"), &mqtt.Client{ID: "car"}
	b.Subscribed(&mqtt.Interest{Client: car, Filter: "t", Fence: near(0.5)})
	for step := range 5000 { // 55 km, in steps of 11 m that waver
		lon := float64(step)/10_000 + float64(step%2)/1000
		b.Moved(car, at(0, lon))
		n.settle()
		n.expect("a", &mqtt.Message{Topic: "t", Place: at(0.004, lon)}, "b")
	}
	if len(n.sent) > 20 {
		t.Errorf("5,000 moves made %d changes", len(n.sent))
	}
	n.expect("a", &mqtt.Message{Topic: "t", Place: at(0, 0)}, "")
}

func TestOnlyImportsAreAskedFor(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode) {
		imported := "dock/#"
		ask := func(_, filter string) []string {
			if both, ok := topic.Intersect(filter, imported); ok {
				return []string{both}
			}
			return nil
		}
		n := newNetwork(t, Config{Member: "m1"}, Config{Member: "m2", Mode: mode, RemoteFilters: ask})
		subscribe(n.node("b"), "+/door")
		n.settle()
		n.expect("a", &mqtt.Message{Topic: "dock/door"}, "b")
		n.expect("a", &mqtt.Message{Topic: "yard/door"}, "")
		imported = "yard/#"
		n.node("b").RefreshFilters()
		n.settle()
		n.expect("a", &mqtt.Message{Topic: "dock/door"}, "")
		n.expect("a", &mqtt.Message{Topic: "yard/door"}, "b")
	})
}

func TestConnectedNodesTakeTurnsInAGroup(t *testing.T) {
	const name = "$share/g/t"
	n := newNetwork(t, Config{}, Config{}, Config{}, Config{Mode: Events}, Config{Member: "other"})
	for _, at := range n.nodes {
		at.Subscribed(&mqtt.Interest{Client: &mqtt.Client{}, Filter: "t", Group: name})
		at.GroupOnline(name, true)
	}
	expect := func(want string, allowed func(*Peer) bool) {
		t.Helper()
		n.settle()
		var takers []string
		for range 4 {
			local := []mqtt.GroupRoute{{Group: name, Online: true}}
			for _, target := range n.node("a").Choose(&mqtt.Message{Topic: "t"}, local, allowed) {
				if slices.Equal(target.Groups, []string{name}) {
					takers = append(takers, target.Peer.Node)
				}
			}
			if !local[0].Elsewhere {
				takers = append(takers, "a")
			}
		}
		slices.Sort(takers)
		if strings.Join(takers, "") != want {
			t.Errorf("the messages went to %v, want %s", takers, want)
		}
	}
	expect("abcdeeee", nil)
	n.node("b").GroupOnline(name, false)
	n.node("a").peers["c"].Linked = false
	expect("aaddeeee", nil)
	expect("aaaa", func(*Peer) bool { return false })
}

func TestARestartAnnouncesOnlyWhatChanged(t *testing.T) {
	var told []Change
	start := func(filters ...string) (changes []Change) {
		r := &node{Router: New(Config{Mode: Subscriptions, Announce: func(_ *Peer, c Change) { changes = append(changes, c) }})}
		p := r.AddPeer("b", "")
		for _, filter := range filters {
			r.Moved(subscribe(r, filter).Client, at(1, 2))
		}
		r.Sync(p, told)
		told = r.Snapshot(p)
		return changes
	}
	start("x", "y")
	if changes := start("y", "x"); len(changes) != 0 {
		t.Errorf("%d changes for the same subscriptions", len(changes))
	}
	var got []string
	for _, c := range start("x", "z") {
		got = append(got, fmt.Sprint(c.Kind(), c.Gone))
	}
	if want := []string{"4 false", "5 false", "5 true", "4 true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANodeWithTooManySubscriptionsAsksForEverything(t *testing.T) {
	n := newNetwork(t, Config{Limit: 20_000}, Config{Limit: 20_000})
	var interests []*mqtt.Interest
	for i := range 1000 {
		interests = append(interests, subscribe(n.node("b"), fmt.Sprint(i)))
	}
	n.settle()
	n.expect("a", &mqtt.Message{Topic: "999"}, "b")
	for _, i := range interests[10:] {
		n.node("b").Unsubscribed(i)
	}
	n.settle()
	n.expect("a", &mqtt.Message{Topic: "999"}, "")
	n.expect("a", &mqtt.Message{Topic: "9"}, "b")
}

func TestEndlessInterestsAreRefused(t *testing.T) {
	r := New(Config{Limit: 20_000})
	p := r.AddPeer("b", "")
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		err = r.Apply(p, Change{fact: &fact{id: hashID(KindInterest, fmt.Append(nil, i)), filter: "t"}})
	}
	if !errors.Is(err, ErrTooMuch) || p.bytes > 20_000 {
		t.Errorf("after %d interests and %d bytes: %v", p.Interests(), p.bytes, err)
	}
}

func busyNode(t fataler) (*node, *mqtt.Message) {
	n := newNetwork(t, Config{}, Config{}, Config{}, Config{})
	for i := range 3000 {
		subscribe(n.nodes[1+i%3], fmt.Sprint("plant/", i/2, "/state"))
	}
	subscribe(n.node("b"), "plant/+/alarm")
	n.settle()
	return n.node("a"), &mqtt.Message{Topic: "plant/7/state"}
}

func TestChooseDoesNotAllocate(t *testing.T) {
	a, m := busyNode(t)
	if n := testing.AllocsPerRun(100, func() { a.Choose(m, nil, nil) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkChoose(b *testing.B) {
	a, m := busyNode(b)
	for b.Loop() {
		a.Choose(m, nil, nil)
	}
}

func TestOnlyLinkedNodesOfOurMemberAreHomes(t *testing.T) {
	listeners, there := []Listener{{"mqtt", "host:1883"}}, circle(0, 10, 100)
	n := newNetwork(t, Config{Area: circle(0, 9, 100)}, Config{Area: there, Listeners: listeners}, Config{Area: there, Listeners: listeners},
		Config{Area: there, Listeners: listeners, Member: "other"}, Config{Listeners: listeners})
	a := n.node("a")
	a.peers["b"].Linked = false
	for lon, want := range map[float64]string{9.5: "", 10.5: "c", 20: ""} {
		got := ""
		for p := range a.RedirectTargets(at(0, lon)) {
			got += p.Node
		}
		if got != want {
			t.Errorf("at longitude %v: %q, want %q", lon, got, want)
		}
	}
	if listeners := a.peers["d"].listeners; len(listeners) > 0 {
		t.Errorf("another member announced the listeners %v, want none", listeners)
	}
}
