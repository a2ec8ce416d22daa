// Package sim compares strategies for routing between brokers, by routing and matching every event of a made-up world.
//
// Announcements take effect at once, so all strategies owe the same deliveries and differ only in the messages and the
// time that those cost. The same options give the same result.
package sim

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/tool/report"
	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

// maxWorkers bounds memory, since each worker holds one broker's routing table.
const maxWorkers = 4

// Options say what to simulate.
type Options struct {
	Scenario         world.Scenario
	Brokers, Clients int
	Seed             uint64
	// Progress, if set, is called as each stage goes on, by one goroutine at a time.
	Progress func(stage string, done, total int)
}

// Check says which option is out of range.
func (o Options) Check() error {
	if o.Brokers < 1 || o.Brokers > world.MaxBrokers {
		return fmt.Errorf("--brokers is %d: give 1 to %d", o.Brokers, world.MaxBrokers)
	}
	if o.Clients < 1 || o.Clients > o.Scenario.MaxClients {
		return fmt.Errorf("--clients is %d: the scenario %s takes 1 to %s", o.Clients, o.Scenario.Name, report.Count(o.Scenario.MaxClients))
	}
	return nil
}

// Result is the outcome of one run.
type Result struct {
	Scenario   string     `json:"scenario"`
	Brokers    int        `json:"brokers"`
	Clients    int        `json:"clients"`
	Seed       uint64     `json:"seed"`
	Events     int        `json:"events"`
	Strategies []Strategy `json:"strategies"`

	about string
}

// Strategy is what one strategy cost. Messages are those between brokers.
type Strategy struct {
	Name                 string  `json:"name"`
	Messages             int64   `json:"messages"` // of events and subscriptions, as the paper counts them
	EventMessages        int64   `json:"event_messages"`
	SubscriptionMessages int64   `json:"subscription_messages"`
	LocationMessages     int64   `json:"location_messages"`
	ExcessMessages       int64   `json:"excess_messages"` // those event messages that led to no delivery
	Deliveries           int64   `json:"deliveries"`
	MeanLatency          float64 `json:"mean_latency_ms"` // from publisher to subscriber
	P99Latency           float64 `json:"p99_latency_ms"`
}

// simulation is what all strategies share. It does not change while they run.
type simulation struct {
	*world.World
	progress func(stage string, done, total int)
	delays   [][]int32 // between brokers; the last is the cloud
	stepsOf  [][]int32 // each broker's steps
	events   []event   // by step
}

// Run simulates all strategies. The options must have passed Check.
func Run(ctx context.Context, o Options) (Result, error) {
	if o.Progress == nil {
		o.Progress = func(string, int, int) {}
	}
	o.Progress("clients", 0, 1)
	w, err := o.Scenario.Build(o.Brokers, o.Clients, o.Seed)
	if err != nil {
		return Result{}, err
	}
	s := &simulation{World: w, progress: o.Progress, delays: delaysIn(w), stepsOf: make([][]int32, len(w.Brokers))}
	result := Result{Scenario: o.Scenario.Name, Brokers: o.Brokers, Clients: o.Clients, Seed: o.Seed, about: o.Scenario.About}
	for i, step := range w.Steps {
		s.stepsOf[step.Broker] = append(s.stepsOf[step.Broker], int32(i))
		if step.Action == world.Publish {
			result.Events++
		}
	}
	if err := s.match(ctx); err != nil {
		return Result{}, err
	}
	for _, strategy := range []struct {
		name string
		strategy
	}{
		{"flood_e", direct{mode: route.Events}},
		{"flood_s", relayed{flood{len(w.Brokers)}}},
		{"disgb_e", direct{mode: route.Events, areas: true}},
		{"disgb_s", direct{mode: route.Subscriptions, areas: true}},
		{"dht", relayed{newHashRing(w)}},
		{"gqps", relayed{newQuorums(w)}},
		{"bg", relayed{newBroadcastGroups(w)}},
		{"both", direct{mode: route.Both, areas: true}},
		{"auto", direct{mode: route.Auto, areas: true}},
	} {
		t, err := strategy.run(ctx, s, strategy.name)
		if err != nil {
			return Result{}, err
		}
		result.Strategies = append(result.Strategies, t.summary(strategy.name))
	}
	return result, nil
}

type strategy interface {
	run(ctx context.Context, s *simulation, stage string) (*tally, error)
}

func delaysIn(w *world.World) [][]int32 {
	places := make([]*geo.Place, len(w.Brokers), len(w.Brokers)+1)
	for i, b := range w.Brokers {
		places[i] = b.Place
	}
	places = append(places, world.Cloud())
	delays := make([][]int32, len(places))
	for i, from := range places {
		for _, to := range places {
			delays[i] = append(delays[i], int32(world.Delay(from, to)))
		}
	}
	return delays
}

// eachBroker runs work for every broker, on all processors, and adds up what it counts.
func (s *simulation) eachBroker(ctx context.Context, stage string, work func(broker int32, t *tally) error) (*tally, error) {
	var (
		mu   sync.Mutex
		sum  tally
		done int
	)
	s.progress(stage, 0, len(s.Brokers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxWorkers))
	for broker := range int32(len(s.Brokers)) {
		group.Go(func() error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			var t tally
			err := work(broker, &t)
			mu.Lock()
			defer mu.Unlock()
			sum.add(&t)
			done++
			s.progress(stage, done, len(s.Brokers))
			return err
		})
	}
	return &sum, group.Wait()
}
