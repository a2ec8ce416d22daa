// Package world makes what a simulation runs on: brokers with their areas, and all that their clients do. It is pure.
//
// The set-ups are those of "DisGB: Using Geo-Context Information for Efficient Routing in Geo-Distributed Pub/Sub
// Systems", by Hasenburg and Bermbach.
package world

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mesh/route"
)

const (
	// Duration is how long the clients are active.
	Duration = 15 * time.Minute
	// ClientDelay is the one-way delay between a client and its broker, in milliseconds.
	ClientDelay = 5
	// MaxSubscriptions is the most that one client holds at a time.
	MaxSubscriptions = 5
	// Credit names the source of the cities.
	Credit = "Cities: SimpleMaps, https://simplemaps.com/data/world-cities (CC BY 4.0)."

	degree = geo.EarthRadius * math.Pi / 180 // in metres
)

// Delay is the one-way delay between two brokers, in milliseconds.
func Delay(from, to *geo.Place) int {
	const perKilometre = 0.021048
	return int(math.Ceil(from.Distance(to) / 1000 * perKilometre))
}

// World is one set-up.
type World struct {
	Brokers []Broker
	Clients int
	Topics  []string
	Steps   []Step // in order of time
}

// Broker is one site.
type Broker struct {
	Name    string
	Place   *geo.Place
	Area    Area
	Clients int

	population int
}

// Area is a broker's part of the world, which its clients never leave.
type Area interface {
	route.Area
	anywhere(*rand.Rand) *geo.Place
}

// Action is what a client does in a Step.
type Action byte

// The actions.
const (
	Move      Action = iota // reports Place; subscriptions whose fences move follow it
	Subscribe               // to Topic within Fence, in place of what it held in Slot
	Publish                 // on Topic within Fence, from Place, which it last reported
)

// Step is one action of one client. Broker, Client and Topic are indexes.
type Step struct {
	At                    time.Duration
	Broker, Client, Topic int32
	Action                Action
	Slot                  byte
	Place                 *geo.Place
	Fence                 *geo.Fence
}

// Build makes the same world for the same arguments, which must be within the scenario's limits.
func (s Scenario) Build(brokers, clients int, seed uint64) (*World, error) {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &World{Clients: clients, Topics: s.topics}
	if s.threeAreas && brokers == s.Brokers {
		w.Brokers = threeAreas()
	} else {
		var err error
		if w.Brokers, err = inCities(brokers, random); err != nil {
			return nil, err
		}
	}
	w.apportion()
	var id int32
	for b, broker := range w.Brokers {
		for nth := range broker.Clients {
			c := &client{world: w, random: random, area: broker.Area, broker: int32(b), id: id, nth: nth}
			c.place = c.area.anywhere(random)
			c.report()
			s.live(c)
			id++
		}
	}
	slices.SortStableFunc(w.Steps, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	return w, nil
}

// apportion deals the clients to the brokers in proportion to population.
func (w *World) apportion() {
	var total, passed, dealt int64
	for _, b := range w.Brokers {
		total += int64(b.population)
	}
	for i := range w.Brokers {
		passed += int64(w.Brokers[i].population)
		due := passed * int64(w.Clients) / total
		w.Brokers[i].Clients, dealt = int(due-dealt), due
	}
}

// valid unwraps a place or a fence that was made from figures known to be in range.
func valid[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
