package mesh

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/test/harness"
)

// inAreas gives the nodes their modes, and areas along the equator at longitudes 0, 5 and 10.
func (n *network) inAreas(modes ...route.Mode) *network {
	for i, s := range n.nodes {
		area, err := new(geo.Atlas).Fence(fmt.Sprintf("circle:0,%d,200000", 5*i))
		assert.NoError(n.t, err)
		s.options.Area, s.options.Mode = area, modes[i%len(modes)]
	}
	return n
}

func TestRoamingClientsGetTheSameFromThreeNodesAsFromOne(t *testing.T) {
	t.Parallel()
	one, three := []string{"m1", "m1", "m1"}, []string{"m1", "m2", "m3"}
	for seed, c := range []struct {
		members []string
		modes   []route.Mode
		workers int // a group does not span members
	}{
		{one, []route.Mode{route.Events}, 3},
		{one, []route.Mode{route.Subscriptions}, 3},
		{one, []route.Mode{route.Both}, 3},
		{one, []route.Mode{route.Auto}, 3},
		{one, []route.Mode{route.Both, route.Subscriptions, route.Events}, 3},
		{three, []route.Mode{route.Both, route.Subscriptions, route.Events}, 0},
	} {
		t.Run(fmt.Sprintf("%v %v", c.members, c.modes), func(t *testing.T) {
			spread, lone := plan(t, c.members...).inAreas(c.modes...), planAnother(t, "m1")
			spread.start()
			lone.start()
			ours, theirs, total := newRoamers(spread, uint64(seed), c.workers), newRoamers(lone, uint64(seed), c.workers), 0
			for round := range 12 {
				got, want := ours.play(round), theirs.play(round)
				total += len(want)
				if !slices.Equal(got, want) {
					t.Fatalf("in round %d three nodes delivered\n%q\nand one node\n%q", round, got, want)
				}
			}
			if total < 100 {
				t.Errorf("only %d deliveries were compared", total)
			}
		})
	}
}

func TestAStrayClientsLocationAndFenceOutlastARestart(t *testing.T) {
	for mode := range route.Auto + 1 {
		t.Run(mode.String(), func(t *testing.T) {
			n := plan(t, "m1", "m1").inAreas(mode)
			a, b, _ := n.start()
			login := harness.Login{ID: "car", Persistent: true}
			car := b.dial(login).Subscribe("$geo/in/near:1000/hazard", 1)
			car.Publish("$geo/location", "40,40", 1)
			car.Close()
			b.restartOn(b.backup())
			n.settle()
			// The sender is outside its area too, and gone before anyone has heard of that.
			sender := a.client()
			sender.Publish("$geo/at/40,40.001/$geo/in/near:500/hazard", "ice", 1)
			sender.Close()
			b.dial(login).Expect("$geo/in/near:1000/hazard", "ice")
		})
	}
}

func TestReferences(t *testing.T) {
	for _, c := range []struct{ listener, mesh, client, want string }{
		{"0.0.0.0:1883", "n2.example:7883", "192.0.2.9", "n2.example:1883"},
		{"[::]:1883", "[2001:db8::2]:7883", "192.0.2.9", "[2001:db8::2]:1883"},
		{"192.0.2.2:1883", "", "192.0.2.9", "192.0.2.2:1883"},
		{"127.0.0.1:1883", "127.0.0.1:7883", "127.0.0.1", "127.0.0.1:1883"},
		{"127.0.0.1:1883", "127.0.0.1:7883", "192.0.2.9", ""},
		{"localhost:1883", "n2.example:7883", "127.0.0.1", ""},
		{"0.0.0.0:1883", "", "192.0.2.9", ""},
		{"nonsense", "n2.example:7883", "192.0.2.9", ""},
	} {
		if got := redirectAddress(c.listener, c.mesh, netip.MustParseAddr(c.client)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// roamers are clients that wander over all three areas, and the gaps between them.
type roamers struct {
	*network
	random  *rand.Rand
	clients []*harness.Client
	workers int // so many of the clients share one subscription, and hold no other
}

// newRoamers deals its clients to three sites, or puts them all on one.
func newRoamers(n *network, seed uint64, workers int) *roamers {
	r := &roamers{network: n, random: rand.New(rand.NewPCG(seed, 0)), workers: workers}
	for i := range 12 {
		c := n.nodes[i%len(n.nodes)].dial(harness.Login{ID: fmt.Sprint(i)}).Subscribe("done", 1)
		r.clients = append(r.clients, c)
		if i < workers {
			c.Subscribe("$share/g/$geo/in/near:400000/t/a", 1)
		}
	}
	return r
}

func (r *roamers) oneOf(texts ...string) string { return texts[r.random.IntN(len(texts))] }

func (r *roamers) place() string {
	return fmt.Sprintf("%.4f,%.4f", r.random.Float64()*2-1, r.random.Float64()*12-1)
}

func (r *roamers) fence() string {
	lon := r.random.IntN(10)
	polygon := fmt.Sprintf("$geo/in/POLYGON((%d -1,%d -1,%[2]d 1,%[1]d 1))/", lon, lon+2)
	return r.oneOf("", polygon, "$geo/in/circle:"+r.place()+",150000/", "$geo/in/near:"+r.oneOf("100000", "400000")+"/")
}

// play lets clients move and subscribe, then publish. It returns who got what.
func (r *roamers) play(round int) (deliveries []string) {
	for i, c := range r.clients {
		if round == 0 || r.random.IntN(3) == 0 {
			c.Publish("$geo/location", r.place(), 1)
		}
		if i >= r.workers && r.random.IntN(4) == 0 {
			c.Subscribe(r.fence()+r.oneOf("t/a", "t/b", "t/+", "t/#"), 1)
		}
	}
	r.settle()
	for i, c := range r.clients {
		payload := fmt.Sprint(round, "-", i)
		c.Publish(r.fence()+r.oneOf("t/a", "t/b"), payload, 1)
		if i == round {
			c.Retain(r.fence()+"t/kept/"+payload, payload)
		}
	}
	for _, c := range r.clients[:3] {
		c.Publish("done", "", 1)
	}
	for i, c := range r.clients {
		who := fmt.Sprint(i)
		if i < r.workers {
			who = "group"
		}
		for done := 0; done < 3; {
			if m := c.Next(); m.Topic == "done" {
				done++
			} else {
				deliveries = append(deliveries, fmt.Sprintf("%s: %s on %s", who, m.Payload, m.Topic))
			}
		}
	}
	slices.Sort(deliveries)
	return deliveries
}
