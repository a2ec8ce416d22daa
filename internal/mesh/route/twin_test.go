package route

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// twin drives a network at random, and knows every subscription without any table.
type twin struct {
	*network
	random   *rand.Rand
	sessions []*session
}

type session struct {
	node      *node
	client    *mqtt.Client
	place     *geo.Place
	interests []*mqtt.Interest
}

func oneOf[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func newTwin(t *testing.T, seed uint64, modes ...Mode) *twin {
	t.Helper()
	w := &twin{random: rand.New(rand.NewPCG(seed, 0))}
	var configs []Config
	for i := range 4 {
		configs = append(configs, Config{
			Member: oneOf(w.random, "m1", "m1", "m2"),
			Mode:   oneOf(w.random, modes...),
			Area:   oneOf(w.random, nil, circle(0, float64(3*i), 150), circle(0, float64(3*i), 60)),
		})
	}
	w.network = newNetwork(t, configs...)
	for i := range 12 {
		w.sessions = append(w.sessions, &session{node: w.nodes[i%4], client: &mqtt.Client{ID: fmt.Sprint(i)}})
	}
	return w
}

func (w *twin) place() *geo.Place { return at(w.random.Float64()*2-1, w.random.Float64()*10) }

func (w *twin) fence() *geo.Fence {
	km := oneOf(w.random, 30.0, 200, 500)
	fixed := assert.Must(geo.Circle(w.place(), km*1000))
	return oneOf(w.random, nil, fixed, near(km), fixed.Narrow(near(300)))
}

func (w *twin) change(s *session) {
	switch step := w.random.IntN(8); {
	case step < 3:
		i := &mqtt.Interest{Client: s.client, Filter: oneOf(w.random, "a", "a/b", "a/+", "#"), Fence: w.fence()}
		if w.random.IntN(4) == 0 {
			i.Group = "$share/g/" + i.Filter
		}
		s.interests = append(s.interests, i)
		s.node.Subscribed(i)
	case step < 5 && len(s.interests) > 0:
		s.node.Unsubscribed(s.interests[0])
		s.interests = s.interests[1:]
	default:
		s.place = oneOf(w.random, nil, w.place(), w.place(), w.place())
		s.node.Moved(s.client, s.place)
	}
}

// publish checks that no subscriber is missed, and that the modes send no more than they say.
func (w *twin) publish(from *session) {
	m := &mqtt.Message{Topic: oneOf(w.random, "a", "a/b", "c"), From: from.client, Place: from.place, Fence: w.fence().Around(from.place)}
	plain, groups := map[*node]bool{}, map[*node][]string{}
	for _, s := range w.sessions {
		for _, i := range s.interests {
			placed := *i
			placed.Fence = i.Fence.Around(s.place)
			if !placed.Matches(m, s.place) {
				continue
			}
			if i.Group == "" {
				plain[s.node] = true
			} else if !slices.Contains(groups[s.node], i.Group) {
				groups[s.node] = append(groups[s.node], i.Group)
			}
		}
	}
	var local []mqtt.GroupRoute
	for _, g := range groups[from.node] {
		local = append(local, mqtt.GroupRoute{Group: g})
	}
	sent, takers := map[*node]bool{from.node: true}, map[string]int{}
	for _, target := range from.node.Choose(m, local, nil) {
		to := w.node(target.Peer.Node)
		own := to.config.Member == from.node.config.Member
		if sent[to] || own && to.config.Mode == Subscriptions && !plain[to] && len(target.Groups) == 0 {
			w.t.Fatalf("%s needlessly sent %+v to %s", from.node.name, m, to.name)
		}
		sent[to] = true
		for _, g := range target.Groups {
			takers[to.config.Member+g]++
			if own && !slices.Contains(groups[to], g) {
				w.t.Fatalf("%s has no member of %s for %+v", to.name, g, m)
			}
		}
	}
	for _, g := range local {
		if !g.Elsewhere {
			takers[from.node.config.Member+g.Group]++
		}
	}
	for _, to := range w.nodes {
		if plain[to] && !sent[to] {
			w.t.Fatalf("%s did not send %+v to %s", from.node.name, m, to.name)
		}
		for _, g := range groups[to] {
			if n := takers[to.config.Member+g]; n != 1 {
				w.t.Fatalf("%d nodes of %s took %+v for %s", n, to.config.Member, m, g)
			}
		}
	}
}

func encode(changes []Change) (records []string) {
	for _, c := range changes {
		records = append(records, string(c.Append(nil)))
	}
	return records
}

func applied(p *Peer) (changes []Change) {
	for _, e := range p.facts {
		changes = append(changes, Change{fact: e.fact})
	}
	return sortChanges(changes)
}

func (w *twin) checkTablesEqualSnapshots() {
	for _, from := range w.nodes {
		for name, p := range from.peers {
			to := w.node(name)
			got, want := encode(applied(to.peers[from.name])), encode(from.Snapshot(p))
			if !slices.Equal(got, want) {
				w.t.Fatalf("%s has received %x, but %s has sent it %x", name, got, from.name, want)
			}
		}
	}
}

func (w *twin) checkNoLocationCrossedMembers() {
	for _, l := range w.sent {
		c := w.decode(l)
		crossed := w.node(l.from).config.Member != w.node(l.to).config.Member
		if crossed && (c.Kind() == KindLocation || c.fact.exact || c.fact.fence.Moves()) {
			w.t.Fatalf("%s told %s of another member where a subscriber is: %+v", l.from, l.to, c.fact)
		}
	}
}

func (w *twin) checkNothingIsLeft() {
	for _, s := range w.sessions {
		for _, i := range s.interests {
			s.node.Unsubscribed(i)
		}
		s.node.Moved(s.client, nil)
	}
	w.settle()
	for _, n := range w.nodes {
		for _, p := range n.peers {
			if len(p.facts) != 2 { // The node, and its interest in everything or its fallback.
				w.t.Fatalf("%s still holds %d facts of %s", n.name, len(p.facts), p.Node)
			}
			n.RemovePeer(p)
			if p.bytes != 0 {
				w.t.Fatalf("%d bytes are still counted", p.bytes)
			}
		}
		if left := n.interests.Len() + n.fallbacks.Len() + len(n.clients) + len(n.shared) + len(n.subscriptions) + len(n.standing); left != 0 {
			w.t.Fatalf("%s still holds %d things", n.name, left)
		}
	}
}

func TestTheTableAgreesWithItsNaiveTwin(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newTwin(t, seed, Both, Events, Subscriptions)
			for range 200 {
				w.change(oneOf(w.random, w.sessions...))
				w.settle()
				for range 4 {
					w.publish(oneOf(w.random, w.sessions...))
				}
			}
			w.checkTablesEqualSnapshots()
			w.checkNoLocationCrossedMembers()
			w.checkNothingIsLeft()
		})
	}
}
