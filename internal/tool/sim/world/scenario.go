package world

import (
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/geo"
)

// Scenario is a way for clients to behave.
type Scenario struct {
	Name             string
	About            string
	Brokers, Clients int // as the authors set it up
	MaxClients       int // keeps a run within minutes and a few gigabytes

	threeAreas bool // with its own number of brokers, they stand where the experiments had them
	topics     []string
	live       func(*client)
}

// Scenarios lists the authors' simulation, and then their three experiments.
func Scenarios() []Scenario {
	numbered := make([]string, 1000)
	for i := range numbered {
		numbered[i] = fmt.Sprint("topic/", i)
	}
	experiment := func(name, about string, live func(*client), topics ...string) Scenario {
		return Scenario{Name: name, About: about, Brokers: 3, Clients: 3600, MaxClients: 20_000, threeAreas: true, topics: topics, live: live}
	}
	return []Scenario{
		{
			Name: "disgb", About: "Vehicles each hold five of 1,000 topics. They publish within 5 degrees and listen within 10.",
			Brokers: 25, Clients: 100_000, MaxClients: 200_000, topics: numbered, live: drive,
		},
		experiment("open-data", "Fixed sensors publish with no fence. A third of the clients listen within circles of 1 to 100 km.",
			shareOpenData, "temperature", "humidity", "pressure"),
		experiment("hiking", "Walkers send and hear road reports within 500 m, and texts within 1 to 50 km.",
			hike, "road", "text"),
		experiment("context", "Fixed senders publish within 1 to 100 km. A third of the clients walk, and listen with no fence.",
			spreadContext, "temperature", "announcement"),
	}
}

// Named finds a scenario, however its name is cased or hyphenated.
func Named(name string) (Scenario, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	var names []string
	for _, s := range Scenarios() {
		if strings.EqualFold(bare(name), bare(s.Name)) {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return Scenario{}, fmt.Errorf("there is no scenario %q: the scenarios are %s", name, strings.Join(names, ", "))
}

// drive has rounds of a length that gives the authors' six events and eight subscriptions for each client.
func drive(c *client) {
	const degreeKm = degree / 1000
	var topics []int
	listening := c.near(10*degreeKm, 10*degreeKm)
	for len(topics) < MaxSubscriptions {
		if topic := c.random.IntN(len(c.world.Topics)); !slices.Contains(topics, topic) {
			c.subscribe(len(topics), topic, listening)
			topics = append(topics, topic)
		}
	}
	c.setOut(50, 100)
	for round, running := 0, c.wait(1, 10); running; round, running = round+1, c.wait(60, 280) {
		if round > 0 && round%5 == 0 {
			c.report()
		}
		c.publish(topics[c.random.IntN(len(topics))], c.near(5*degreeKm, 5*degreeKm))
	}
}

func (c *client) listens() bool { return c.nth%3 == 2 }

func (c *client) walk() { c.setOut(2, 8) }

func shareOpenData(c *client) {
	topics := len(c.world.Topics)
	if !c.listens() {
		for c.wait(5, 15) {
			c.publish(c.random.IntN(topics), nil)
		}
		return
	}
	jump := func(topic int) {
		c.subscribe(topic, topic, valid(geo.Circle(c.area.anywhere(c.random), c.between(1, 100)*1000)))
	}
	for topic := range topics {
		jump(topic)
	}
	for c.wait(120, 600) {
		jump(c.random.IntN(topics))
	}
}

func hike(c *client) {
	const road, text = 0, 1
	c.subscribe(road, road, c.near(0.5, 0.5))
	c.subscribe(text, text, c.near(1, 50))
	for c.walk(); c.wait(5, 30); {
		c.report()
		if c.chance(0.1) {
			c.publish(road, c.near(0.5, 0.5))
		}
		if c.chance(0.5) {
			c.publish(text, c.near(1, 50))
		}
	}
}

func spreadContext(c *client) {
	const temperature, announcement = 0, 1
	if c.listens() {
		c.subscribe(temperature, temperature, nil)
		c.subscribe(announcement, announcement, nil)
		for c.walk(); c.wait(5, 30); {
			c.report()
		}
		return
	}
	for c.wait(10, 60) {
		if c.chance(0.9) {
			c.publish(temperature, c.near(1, 25))
		} else {
			c.publish(announcement, c.near(10, 100))
		}
	}
}
