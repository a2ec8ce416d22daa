package world

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/waybill-broker/waybill/internal/geo"
)

// client writes down the steps of one life.
type client struct {
	world      *World
	random     *rand.Rand
	area       Area
	broker, id int32
	nth        int // among the clients of its broker

	now             time.Duration
	place, reported *geo.Place
	speed           float64 // in km/h
	heading         float64
}

func (c *client) between(low, high float64) float64 { return low + c.random.Float64()*(high-low) }

func (c *client) chance(p float64) bool { return c.random.Float64() < p }

func (c *client) setOut(slowest, fastest float64) {
	c.speed, c.heading = c.between(slowest, fastest), c.between(0, 2*math.Pi)
}

// wait lets some seconds pass, and reports whether the simulation is still running. At the edge of its area, a client
// that moves stops and turns.
func (c *client) wait(least, most float64) bool {
	passed := time.Duration(c.between(least, most) * float64(time.Second))
	c.now += passed
	if c.speed > 0 {
		if next := travel(c.place, c.heading, c.speed*passed.Hours()*1000); c.area.Contains(next) {
			c.place = next
		} else {
			c.heading = c.between(0, 2*math.Pi)
		}
	}
	return c.now < Duration
}

func (c *client) do(s Step) {
	s.At, s.Broker, s.Client = c.now, c.broker, c.id
	c.world.Steps = append(c.world.Steps, s)
}

func (c *client) report() {
	if !c.place.Equal(c.reported) {
		c.reported = c.place
		c.do(Step{Action: Move, Place: c.place})
	}
}

func (c *client) subscribe(slot, topic int, fence *geo.Fence) {
	c.do(Step{Action: Subscribe, Slot: byte(slot), Topic: int32(topic), Fence: fence})
}

func (c *client) publish(topic int, fence *geo.Fence) {
	c.do(Step{Action: Publish, Topic: int32(topic), Place: c.reported, Fence: fence.Around(c.place)})
}

// near is a circle around the client, with a radius between two lengths in kilometres.
func (c *client) near(least, most float64) *geo.Fence {
	return valid(geo.Near(c.between(least, most) * 1000))
}
