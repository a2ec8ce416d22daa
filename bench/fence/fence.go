// Package fence is the suite for fenced delivery: what a publish and a move cost a node that has many fences on one
// topic, beside a scan of those fences.
package fence

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/internal/geo"
)

const (
	topic       = "road"
	subscribers = 100  // connections, among which the subscriptions are dealt
	burst       = 1000 // packets that a client sends before it waits for the node
	checked     = 100  // publishes whose deliveries are compared with the scan's
)

// size is one row of the table.
type size struct {
	name   string
	fences int
}

func sizes() []size { return []size{{"fences100k", 100_000}, {"fences1m", 1_000_000}} }

// Suite returns the suite.
func Suite() rig.Suite {
	return rig.Suite{Name: "geo", Loads: rig.LoadNames(sizes(), func(s size) string { return s.name }), Run: run}
}

// result has the time of one of each.
type result struct {
	scan, search, publish, move time.Duration
	matches                     float64
	memory                      int64
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Geo")
	r.Printf("One topic with fenced subscriptions at a constant density, dealt to %d connections: nine in ten are circles of "+
		"%.0f to %.0f m, the rest polygons. A publish comes from a random place, at QoS 0. A move is a message on `$geo/location` "+
		"that takes a `near:` fence to a random place. Both are the node's whole CPU time on one core, from the socket to the "+
		"deliveries. The scan and the index only find the fences, in the benchmark's own process.",
		subscribers, minRadius, maxRadius)
	var rows [][]string
	var first time.Duration
	for _, s := range sizes() {
		if !r.Wants(s.name) {
			continue
		}
		got, err := measure(ctx, r, s.fences)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if first == 0 {
			first = got.publish
		}
		rows = append(rows, []string{
			rig.Count(float64(s.fences)), fmt.Sprintf("%.1f", got.matches), rig.Delay(got.scan), micros(got.search), micros(got.publish), micros(got.move),
			rig.Count(ratio(got.scan, got.search)), rig.Count(ratio(got.scan, got.publish)), fmt.Sprintf("%.2f", ratio(got.publish, first)),
			fmt.Sprintf("%.2f", ratio(got.move, got.publish)), rig.Count(float64(got.memory)/float64(s.fences)) + " B",
		})
	}
	r.Table([]string{
		"Subscriptions", "Matches", "Scan", "Index", "Publish", "Move",
		"Scan ÷ index", "Scan ÷ publish", "Publish ÷ first row", "Move ÷ publish", "Memory each",
	}, rows)
	return nil
}

func micros(d time.Duration) string    { return fmt.Sprintf("%.1f µs", d.Seconds()*1e6) }
func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

// trial is a node with a field's subscriptions.
type trial struct {
	*field
	server    *rig.Server
	publisher *load.Raw
	clients   []*load.Raw // the subscribers
}

func measure(ctx context.Context, r *rig.Rig, fences int) (got result, err error) {
	r.Logf("geo: subscribing with %s fences", rig.Count(float64(fences)))
	t := new(trial)
	if t.field, err = newField(fences); err != nil {
		return got, err
	}
	dir, err := r.Dir()
	if err != nil {
		return got, err
	}
	place, _ := r.Place(1)
	if t.server, err = r.Lone(ctx, dir, place.Servers); err != nil {
		return got, err
	}
	defer t.close()
	if got.memory, err = t.subscribe(ctx); err != nil {
		return got, err
	}
	if err := t.compareWithScan(); err != nil {
		return got, err
	}
	runs := make([]result, r.Runs)
	for i := range runs {
		r.Logf("geo: run %d of %d", i+1, r.Runs)
		if err := t.run(&runs[i], r.Duration); err != nil {
			return got, err
		}
	}
	got.scan = rig.Median(runs, func(x result) float64 { return x.scan.Seconds() }).scan
	got.search = rig.Median(runs, func(x result) float64 { return x.search.Seconds() }).search
	got.move = rig.Median(runs, func(x result) float64 { return x.move.Seconds() }).move
	middle := rig.Median(runs, func(x result) float64 { return x.publish.Seconds() })
	got.publish, got.matches = middle.publish, middle.matches
	return got, nil
}

func (t *trial) close() {
	for _, c := range append(t.clients, t.publisher) {
		if c != nil {
			c.Close()
		}
	}
	t.server.Stop()
}

// subscribe returns by how much the node's memory grew.
func (t *trial) subscribe(ctx context.Context) (int64, error) {
	before, err := t.server.Memory()
	if err != nil {
		return 0, err
	}
	if t.publisher, err = load.DialRaw(ctx, t.server.MQTT, "publisher"); err != nil {
		return 0, err
	}
	for i := range subscribers {
		c, err := load.DialRaw(ctx, t.server.MQTT, fmt.Sprint("subscriber", i))
		if err != nil {
			return 0, err
		}
		t.clients = append(t.clients, c)
		c.Subscribe(fmt.Sprintf("$geo/in/near:%.0f/%s", (minRadius+maxRadius)/2, topic)) // It holds nothing until the first move.
		for j := i; j < len(t.texts); j += subscribers {
			c.Subscribe("$geo/in/" + t.texts[j] + "/" + topic)
		}
		if err := c.Sync(); err != nil {
			return 0, err
		}
	}
	after, err := t.server.Memory()
	return after - before, err
}

// delivered counts all messages so far.
func (t *trial) delivered() (total int64, err error) {
	for _, c := range t.clients {
		err = errors.Join(err, c.Sync())
		total += c.Delivered()
	}
	return total, err
}

func (t *trial) compareWithScan() error {
	want := 0
	for range checked {
		text := t.location()
		p, err := new(geo.Atlas).Place(text)
		if err != nil {
			return err
		}
		want += t.scan(p)
		t.publisher.Publish("$geo/at/"+text+"/"+topic, nil)
	}
	if err := t.publisher.Sync(); err != nil {
		return err
	}
	got, err := t.delivered()
	if err == nil && got != int64(want) {
		err = fmt.Errorf("the node made %d deliveries where the scan finds %d", got, want)
	}
	return err
}

func (t *trial) run(got *result, d time.Duration) (err error) {
	if got.scan, err = t.timeEach(d/2, t.scan); err != nil {
		return err
	}
	if got.search, err = t.timeEach(d/4, t.search); err != nil {
		return err
	}
	before, err := t.delivered()
	if err != nil {
		return err
	}
	var sent int
	payload := make([]byte, load.DefaultPayload)
	got.publish, sent, err = t.cost(d, []*load.Raw{t.publisher}, func(c *load.Raw) {
		c.Publish("$geo/at/"+t.location()+"/"+topic, payload)
	})
	if err != nil {
		return err
	}
	after, err := t.delivered()
	if err != nil {
		return err
	}
	got.matches = float64(after-before) / float64(sent)
	got.move, _, err = t.cost(d/2, t.clients, func(c *load.Raw) { c.Publish("$geo/location", []byte(t.location())) })
	return err
}

// cost has the clients take turns to send bursts, and returns the node's CPU time for each packet.
func (t *trial) cost(d time.Duration, clients []*load.Raw, gather func(*load.Raw)) (each time.Duration, sent int, err error) {
	before, err := t.server.CPUTime()
	for start := time.Now(); err == nil && time.Since(start) < d; sent += burst {
		c := clients[sent/burst%len(clients)]
		for range burst {
			gather(c)
		}
		err = c.Sync()
	}
	if err != nil {
		return 0, 0, err
	}
	after, err := t.server.CPUTime()
	return (after - before) / time.Duration(sent), sent, err
}
