// Package ngsi is the suite for the context broker: its rates beside a server that only decodes JSON, and how its costs
// grow with entities and subscriptions.
package ngsi

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	baselinePackage = "github.com/waybill-broker/waybill/bench/ngsi/baseline"

	rateSensors       = 10_000
	idleSubscriptions = 10_000
	batchSize         = 1000
	drainTimeout      = time.Minute
	idleCPUTime       = 30 * time.Millisecond // in a second
	// scaleRunFactor makes a run of the scale load long enough for several garbage collections. With a million entities
	// one takes a second, so the cost of a short run would say only whether it had met one.
	scaleRunFactor = 10
)

// The loads.
const (
	ratesLoad = "ngsi-rates"
	scaleLoad = "ngsi-scale"
)

// Suite returns the suite.
func Suite() rig.Suite {
	return rig.Suite{Name: "ngsi", Loads: []string{ratesLoad, scaleLoad}, Run: run}
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## NGSI-v2")
	r.Printf("The server has one core, and %d connections each send one request at a time. An update is an upsert of two attributes "+
		"of a random entity, answered once it is on disk. The baseline is a Go HTTP handler that only decodes the same update. "+
		"A cost is the server's whole CPU time for each request.", connections)
	place, _ := r.Place(1)
	t := &trial{Rig: r, place: place, runs: r.Runs, duration: r.Duration}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // The load then fits on a core that the server leaves free.
	if r.Wants(ratesLoad) {
		if err := t.withNode(ctx, t.rates); err != nil {
			return err
		}
	}
	if r.Wants(scaleLoad) {
		t.runs, t.duration = 1, scaleRunFactor*r.Duration
		return t.withNode(ctx, t.scale)
	}
	return nil
}

type trial struct {
	*rig.Rig
	place   rig.Placement
	node    *rig.Server
	address string // of the node's NGSI listener

	runs     int
	duration time.Duration // of each
}

type sample struct {
	rate float64
	cost time.Duration
}

func (t *trial) withNode(ctx context.Context, measure func(context.Context) error) error {
	dir, err := t.Dir()
	if err == nil {
		t.address, err = rig.FreeAddress(ctx)
	}
	if err == nil {
		t.node, err = t.Lone(ctx, dir, t.place.Servers, "listen.ngsi="+t.address, "ngsi.allowed_targets=[127.0.0.1]")
	}
	if err != nil {
		return err
	}
	defer t.node.Stop()
	return measure(ctx)
}

func (t *trial) addSensors(ctx context.Context, from, to int) error {
	t.Logf("ngsi: creating entities up to %s", rig.Count(float64(to)))
	_, err := drive(ctx, t.address, 2, posting("/v2/op/update", from, to, batchSize, func(first int) []byte {
		body := []byte(`{"actionType":"append","entities":[`)
		for n := first; n < first+batchSize; n++ {
			body = append(appendSensor(body, n), ',')
		}
		return append(body[:len(body)-1], "]}"...)
	}))
	return err
}

// measure returns the median run of a load. finish, unless it is nil, waits for the work that a run has left.
func (t *trial) measure(ctx context.Context, name string, server *rig.Server, address string, load call, finish func(int64) error) (sample, error) {
	t.Logf("ngsi: %s", name)
	runs := make([]sample, t.runs)
	for i := range runs {
		before, beforeErr := server.CPUTime()
		start := time.Now()
		done, err := drive(ctx, address, connections, lasting(t.duration, load))
		if err == nil && finish != nil {
			err = finish(done)
		}
		after, afterErr := server.CPUTime()
		if err = cmp.Or(err, beforeErr, afterErr); err != nil {
			return sample{}, fmt.Errorf("%s: %w", name, err)
		}
		runs[i] = sample{float64(done) / time.Since(start).Seconds(), (after - before) / time.Duration(max(done, 1))}
	}
	return rig.Median(runs, func(s sample) float64 { return s.rate }), nil
}

func micros(d time.Duration) string { return fmt.Sprintf("%.1f µs", d.Seconds()*1e6) }

func (t *trial) rates(ctx context.Context) error {
	baseline, err := t.Program(ctx, baselinePackage, t.place.Servers)
	if err != nil {
		return err
	}
	base, err := t.measure(ctx, "baseline", baseline, baseline.HTTP, update(rateSensors), nil)
	baseline.Stop()
	listener, listenErr := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err = cmp.Or(err, listenErr); err != nil {
		return err
	}
	var owed atomic.Int64 // notifications that have not arrived
	receiver := &http.Server{ReadHeaderTimeout: drainTimeout, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { owed.Add(-1) })}
	go func() { _ = receiver.Serve(listener) }()
	defer func() { _ = receiver.Close() }()
	url := "http://" + listener.Addr().String()

	rows := [][]string{{"Baseline", rig.Count(base.rate), "1.00", micros(base.cost)}}
	add := func(name string, load call, finish func(int64) error) (got sample) {
		if err == nil {
			got, err = t.measure(ctx, name, t.node, t.address, load, finish)
			rows = append(rows, []string{name, rig.Count(got.rate), fmt.Sprintf("%.2f", got.rate/base.rate), micros(got.cost)})
		}
		return got
	}
	subscribe := func(count int, body func(int) []byte) {
		if err == nil {
			_, err = drive(ctx, t.address, connections, posting("/v2/subscriptions", 0, count, 1, body))
		}
	}
	err = t.addSensors(ctx, 0, rateSensors)
	add("Read by id", read(rateSensors), nil)
	alone := add("Update", update(rateSensors), nil)
	subscribe(idleSubscriptions, func(n int) []byte { return idleSubscription(n, url) })
	beside := add("Update, beside 10,000 subscriptions that do not match", update(rateSensors), nil)
	subscribe(1, func(int) []byte {
		return []byte(`{"subject":{"entities":[{"idPattern":".*","type":"Sensor"}]},"notification":{"http":{"url":"` + url + `"}}}`)
	})
	add("The same, and one notification delivered for each", update(rateSensors), func(done int64) error {
		for deadline := time.Now().Add(drainTimeout); owed.Add(done) > 0; done = 0 {
			if time.Now().After(deadline) {
				return fmt.Errorf("%d notifications did not arrive", owed.Load())
			}
			time.Sleep(time.Millisecond)
		}
		return nil
	})
	if err != nil {
		return err
	}
	t.Table([]string{"10,000 entities", "Requests/s", "÷ baseline", "Cost"}, rows)
	t.Printf("Those subscriptions make an update cost %.2f times as much. They differ from it by id, pattern, type, attribute, "+
		"threshold, value or place.", beside.cost.Seconds()/alone.cost.Seconds())
	return nil
}

// awaitIdle waits for the compactions that writes have left, which would otherwise be charged to the next load.
func (t *trial) awaitIdle() error {
	for deadline := time.Now().Add(drainTimeout); time.Now().Before(deadline); {
		before, beforeErr := t.node.CPUTime()
		time.Sleep(time.Second)
		after, afterErr := t.node.CPUTime()
		if err := cmp.Or(beforeErr, afterErr); err != nil || after-before <= idleCPUTime {
			return err
		}
	}
	return fmt.Errorf("the node is still busy %v after its load", drainTimeout)
}

func (t *trial) scale(ctx context.Context) error {
	names, loads := []string{"Update", "Query by value", "Query by place"}, []func(int) call{update, queryByValue, queryByPlace}
	rows, costs, memory, have := [][]string{}, make([][]time.Duration, len(loads)), []string{"Memory"}, 0
	for _, sensors := range []int{100_000, 1_000_000} {
		if err := cmp.Or(t.addSensors(ctx, have, sensors), t.awaitIdle()); err != nil {
			return err
		}
		have = sensors
		for i, load := range loads {
			got, err := t.measure(ctx, names[i], t.node, t.address, load(sensors), func(int64) error { return t.awaitIdle() })
			if err != nil {
				return err
			}
			costs[i] = append(costs[i], got.cost)
		}
		bytes, err := t.node.Memory()
		if err != nil {
			return err
		}
		memory = append(memory, rig.MiB(float64(bytes)))
	}
	for i, cost := range costs {
		rows = append(rows, []string{names[i], micros(cost[0]), micros(cost[1]), fmt.Sprintf("%.2f", cost[1].Seconds()/cost[0].Seconds())})
	}
	t.Printf("Each of these costs is of one run of %v, with the compactions that it leaves.", t.duration)
	t.Table([]string{"Cost; a query finds five", "100,000 entities", "1,000,000", "Ratio"}, append(rows, append(memory, "")))
	return nil
}
