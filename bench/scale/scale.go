// Package scale is the suite that shows how one node's memory and speed change with what it holds.
package scale

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

// A stock is something that a node can hold many of.
type stock struct {
	name, title string
	small       int // the large run has ten times as many
	measure     func(ctx context.Context, r *rig.Rig, dir string, n int) (figures, error)
}

type figures struct {
	memory int64
	rate   float64
}

func stocks() []stock {
	return []stock{
		{"subscriptions", "Subscriptions, half with a wildcard", 100_000, measureFilled(subscriptions)},
		{"retained", "Retained topics", 100_000, measureFilled(retained)},
		{"backlog", "Queued messages, drained after a crash", 1_000_000, backlog},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	return rig.Suite{Name: "scale", Loads: rig.LoadNames(stocks(), func(s stock) string { return s.name }), Run: run}
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Scale")
	r.Printf("Memory is how far the resident set grew from that of an empty node. The rate is that of 10 pairs at QoS 0, " +
		"each cycling through 100 topics, beside what the node holds; for the backlog it is that of the drain.")
	var rows [][]string
	for _, s := range stocks() {
		if !r.Wants(s.name) {
			continue
		}
		for _, n := range []int{s.small, 10 * s.small} {
			dir, err := r.Dir()
			if err != nil {
				return err
			}
			f, err := s.measure(ctx, r, dir, n)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			rows = append(rows, []string{s.title, rig.Count(float64(n)), fmt.Sprint(f.memory/1e6, " MB"), rig.Count(f.rate)})
			r.Logf("%v", rows[len(rows)-1])
		}
	}
	r.Table([]string{"Held", "Count", "Memory", "Messages a second"}, rows)
	return nil
}

// Both kinds share their first level with the load's topics, so that no lookup can end there.

func subscriptions(c *client, n int) error {
	return c.subscribe(n, func(i int) string { return fmt.Sprintf("bench/idle%d/%s", i/2, []string{"state", "+"}[i%2]) })
}

func retained(c *client, n int) error {
	return c.publish(n, true, func(i int) string { return fmt.Sprintf("bench/idle%d/state", i) })
}

// measureFilled measures a node in which fill has put n things.
func measureFilled(fill func(*client, int) error) func(context.Context, *rig.Rig, string, int) (figures, error) {
	return func(ctx context.Context, r *rig.Rig, dir string, n int) (f figures, err error) {
		place, _ := r.Place(1)
		server, err := r.Lone(ctx, dir, place.Servers)
		if err != nil {
			return f, err
		}
		defer server.Stop()
		empty, err := server.Memory()
		if err != nil {
			return f, err
		}
		err = withClient(server.MQTT, "holder", false, func(c *client) error {
			fillErr := fill(c, n)
			full, memoryErr := server.Memory()
			sample, loadErr := r.Measure(ctx, changingTopics(server.MQTT), place.Load, server)
			f = figures{full - empty, sample.Rate()}
			return errors.Join(fillErr, memoryErr, loadErr)
		})
		return f, err
	}
}

// changingTopics makes the node match every message anew.
func changingTopics(address string) load.Spec {
	groups := load.Pairs(address, address, 10)
	for i, g := range groups {
		g.Subscribers[0].Topics, g.Publishers[0].Topics = []string{fmt.Sprintf("bench/%d/+", i)}, nil
		for j := range 100 {
			g.Publishers[0].Topics = append(g.Publishers[0].Topics, fmt.Sprintf("bench/%d/%02d", i, j))
		}
	}
	return load.Spec{Groups: groups}
}

func backlog(ctx context.Context, r *rig.Rig, dir string, n int) (f figures, err error) {
	place, _ := r.Place(1)
	server, err := r.Lone(ctx, dir, place.Servers)
	if err != nil {
		return f, err
	}
	empty, err := server.Memory()
	err = errors.Join(err, Queue(server.MQTT, n))
	server.Kill()
	if err != nil {
		return f, err
	}
	if server, err = r.Lone(ctx, dir, place.Servers); err != nil {
		return f, err
	}
	defer server.Stop()
	start := time.Now()
	err = Drain(server.MQTT, n, func() {
		now, _ := server.Memory() // It could be read a moment ago.
		f.memory = max(f.memory, now-empty)
	})
	f.rate = float64(n) / time.Since(start).Seconds()
	return f, err
}
