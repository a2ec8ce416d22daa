package sim

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

func run(t *testing.T, o Options) (Result, map[string]Strategy) {
	t.Helper()
	result, err := Run(t.Context(), o)
	assert.NoError(t, err)
	byName := map[string]Strategy{}
	for _, s := range result.Strategies {
		byName[s.Name] = s
	}
	return result, byName
}

// owed counts deliveries by testing each event against each subscription to its topic, and those that cross brokers.
func owed(t *testing.T, o Options) (deliveries, crossings int64) {
	t.Helper()
	w, err := o.Scenario.Build(o.Brokers, o.Clients, o.Seed)
	assert.NoError(t, err)
	type key struct{ client, slot int32 }
	places, byTopic := make([]*geo.Place, w.Clients), make([]map[key]world.Step, len(w.Topics))
	for _, step := range w.Steps {
		switch step.Action {
		case world.Move:
			places[step.Client] = step.Place
		case world.Subscribe:
			if byTopic[step.Topic] == nil {
				byTopic[step.Topic] = map[key]world.Step{}
			}
			byTopic[step.Topic][key{step.Client, int32(step.Slot)}] = step
		case world.Publish:
			reached := map[int32]bool{step.Broker: true}
			for _, sub := range byTopic[step.Topic] {
				if at := places[sub.Client]; geo.Passes(step.Place, step.Fence, at, sub.Fence.Around(at)) {
					deliveries++
					reached[sub.Broker] = true
				}
			}
			crossings += int64(len(reached) - 1)
		}
	}
	return deliveries, crossings
}

func TestAllStrategiesMakeTheSameDeliveries(t *testing.T) {
	scenarios := world.Scenarios()
	for _, o := range []Options{
		{Scenario: scenarios[0], Brokers: 70, Clients: 3000}, // a square of brokers with a short last row
		{Scenario: scenarios[0], Brokers: 1, Clients: 10},
		{Scenario: scenarios[1], Brokers: 3, Clients: 120},
		{Scenario: scenarios[2], Brokers: 3, Clients: 90},
		{Scenario: scenarios[3], Brokers: 3, Clients: 180},
		{Scenario: scenarios[2], Brokers: 9, Clients: 40},
	} {
		result, by := run(t, o)
		deliveries, crossings := owed(t, o)
		if len(by) != 9 || deliveries == 0 || o.Brokers == 70 && crossings == 0 {
			t.Fatalf("%s: %d strategies, %d deliveries and %d crossings", o.Scenario.Name, len(by), deliveries, crossings)
		}
		for _, s := range result.Strategies {
			if s.Deliveries != deliveries || s.MeanLatency < by["flood_e"].MeanLatency {
				t.Errorf("%s: %+v, want %d deliveries and no less delay than flooding", o.Scenario.Name, s, deliveries)
			}
		}
		for _, name := range []string{"flood_s", "disgb_e", "disgb_s", "both", "auto"} {
			s, flooding := by[name], by["flood_e"]
			if s.MeanLatency != flooding.MeanLatency || s.P99Latency != flooding.P99Latency || s.EventMessages-s.ExcessMessages != crossings {
				t.Errorf("%s: %+v, want the latency of %+v and %d useful messages", o.Scenario.Name, s, flooding, crossings)
			}
		}
		for claim, holds := range map[string]bool{
			"flood_e sends each event to all":          by["flood_e"].Messages == int64(result.Events*(o.Brokers-1)),
			"matching at the publisher has no excess":  by["flood_s"].ExcessMessages == 0 && by["disgb_s"].ExcessMessages == 0,
			"disgb_s sends no more than flood_s":       by["disgb_s"].Messages <= by["flood_s"].Messages,
			"both forwards no more than disgb_e":       by["both"].EventMessages <= by["disgb_e"].EventMessages,
			"both and disgb_e send no client location": by["both"].LocationMessages == 0 && by["disgb_e"].LocationMessages == 0,
		} {
			if !holds {
				t.Errorf("%s: it is false that %s: %+v", o.Scenario.Name, claim, by)
			}
		}
	}
}

func TestAutoKeepsUpWithTheBetterMode(t *testing.T) {
	scenarios := world.Scenarios()
	for _, o := range []Options{
		{Scenario: scenarios[0], Brokers: 5, Clients: 8000, Seed: 1},
		{Scenario: scenarios[1], Brokers: 3, Clients: 900, Seed: 1},
		{Scenario: scenarios[2], Brokers: 3, Clients: 900, Seed: 1},
		{Scenario: scenarios[3], Brokers: 3, Clients: 3600, Seed: 1},
	} {
		_, by := run(t, o)
		auto, better := by["auto"].Messages+by["auto"].LocationMessages, min(by["both"].Messages, by["disgb_e"].Messages)
		if auto*10 > better*11 {
			t.Errorf("%s: auto needs %d messages, and the better mode %d", o.Scenario.Name, auto, better)
		}
		t.Log(by["auto"], by["both"], by["disgb_e"])
	}
}

func TestRivalsSendWhatTheirRulesSay(t *testing.T) {
	w := &world.World{Topics: []string{"t"}}
	for i := range 9 { // Three groups of three, far apart.
		place, _ := geo.At(0, float64(i/3*60+i%3))
		w.Brokers = append(w.Brokers, world.Broker{Place: place, Clients: 9 - i})
	}
	for _, c := range []struct {
		topology
		subscription, event int
	}{
		{flood{9}, 8, 1},
		{hashRing{[]int32{4}}, 1, 2},
		{newQuorums(w), 4, 4 + 2},                 // the row and the column, then two copies
		{newBroadcastGroups(w), 2, 2 + 1 + 1 + 2}, // the group, the cloud, the far leader and its group
	} {
		trip := trip{delays: delaysIn(w)}
		trip.start(1)
		c.carry(&trip, &world.Step{Broker: 1}, []int32{8})
		if got := c.lodge(1, 0).messages; got != c.subscription || len(trip.stops)-1 != c.event {
			t.Errorf("%T: %d messages for a subscription and %d for an event", c.topology, got, len(trip.stops)-1)
		}
	}
}

func TestTheSeedDecidesTheResult(t *testing.T) {
	o := Options{Scenario: world.Scenarios()[0], Brokers: 16, Clients: 300, Seed: 7}
	first, _ := run(t, o)
	again, _ := run(t, o)
	o.Seed++
	other, _ := run(t, o)
	if !reflect.DeepEqual(first, again) || reflect.DeepEqual(first.Strategies, other.Strategies) {
		t.Errorf("one seed gave %v and %v, another %v", first, again, other)
	}
	var html strings.Builder
	if err := first.Page().Write(&html); err != nil || strings.Count(html.String(), "<svg") != 3 || strings.Contains(html.String(), "NaN") {
		t.Errorf("the report is %v:\n%s", err, &html)
	}
}

func TestARunStopsWhenItIsCancelled(t *testing.T) {
	for _, at := range []string{"matching", "dht"} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := Run(ctx, Options{Scenario: world.Scenarios()[0], Brokers: 4, Clients: 10, Progress: func(stage string, _, _ int) {
			if stage == at {
				cancel()
			}
		}})
		if cancel(); !errors.Is(err, context.Canceled) {
			t.Errorf("at %s: %v", at, err)
		}
	}
}
