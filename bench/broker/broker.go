// Package broker is the suite that sets one Waybill node beside other MQTT brokers.
package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

// settle lets a new broker finish starting before its memory is read.
const settle = 500 * time.Millisecond

// Suite returns the suite.
func Suite() rig.Suite {
	suite := rig.Suite{Name: "broker", Run: run}
	for _, row := range rows() {
		suite.Loads = append(suite.Loads, row.name)
	}
	return suite
}

// outcome is one broker's figure under one load, or why it has none.
type outcome struct {
	figure             float64
	serverCPU, loadCPU float64
	stolen             float64
	err                error
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Broker")
	r.Printf("Messages delivered a second: MQTT 3.1.1 on loopback, %d-byte payloads unless stated, each publisher at most %d messages ahead of "+
		"its acknowledgements and its slowest subscriber, and each of the 1,000 devices one. Waybill syncs what it owes to "+
		"persistent sessions; the others do not. Memory is the growth of the resident set over %s connections with a subscription each.",
		load.DefaultPayload, load.DefaultWindow, rig.Count(idleConnections))
	brokers, err := r.Contenders(ctx)
	if err != nil {
		return err
	}
	if len(brokers) == 0 {
		return errors.New("none of the chosen brokers can be run")
	}
	var failures error
	for _, cores := range r.Cores {
		place, apart := r.Place(cores)
		t := table{brokers: brokers, cores: cores, apart: apart}
		for _, row := range rows() {
			if !r.Wants(row.name) {
				continue
			}
			outcomes := compare(ctx, r, row, brokers, place)
			if ctx.Err() != nil {
				break
			}
			t.lines = append(t.lines, line{row, outcomes})
		}
		t.print(r)
		if err := ctx.Err(); err != nil {
			return err
		}
		failures = errors.Join(failures, t.ownFailures())
	}
	return failures
}

// compare returns each broker's median. The brokers take turns, so that a slow spell of the machine falls on all.
func compare(ctx context.Context, r *rig.Rig, row row, brokers []rig.Broker, place rig.Placement) []outcome {
	medians := make([]outcome, len(brokers))
	runs := make([][]outcome, len(brokers))
	for range r.Runs {
		for i, broker := range brokers {
			if medians[i].err != nil || ctx.Err() != nil {
				continue
			}
			o := runOnce(ctx, r, row, broker, place)
			r.Logf("%-10s %-17s %10s  %s", row.name, broker.Title, o.text(row.unit), o.detail())
			if o.err != nil {
				medians[i] = o
				continue
			}
			runs[i] = append(runs[i], o)
			medians[i] = rig.Median(runs[i], func(o outcome) float64 { return o.figure })
		}
	}
	return medians
}

// runOnce gives the load a fresh broker.
func runOnce(ctx context.Context, r *rig.Rig, row row, broker rig.Broker, place rig.Placement) outcome {
	if row.manyWebSockets && broker.Name == rig.Mosquitto {
		return outcome{err: errors.New("it accepts only a few WebSocket clients a second")}
	}
	dir, err := r.Dir()
	if err != nil {
		return outcome{err: err}
	}
	defer func() { _ = os.RemoveAll(dir) }()
	server, err := broker.StartWith(ctx, dir, place.Servers, row.setup)
	if err != nil {
		return outcome{err: err}
	}
	defer server.Stop()
	spec := row.spec(server.MQTT)
	spec.Transport = row.setup.Transport
	if row.unit == bytes {
		grown, err := growth(ctx, server, spec, r.Duration)
		return outcome{figure: float64(grown) / idleConnections, err: err}
	}
	sample, err := r.Measure(ctx, spec, place.Load, server)
	if err != nil {
		if output := server.Output(); output != "" {
			r.Logf("%s printed:\n%s", broker.Title, output)
		}
		return outcome{err: err}
	}
	o := outcome{figure: sample.Rate(), serverCPU: sample.ServerCPU, loadCPU: sample.LoadCPU, stolen: sample.Stolen}
	if row.unit == nanoseconds {
		o.figure = float64(sample.P50)
	}
	return o
}

// growth is how much more memory the server holds once the clients of spec have been idle for a while.
func growth(ctx context.Context, server *rig.Server, spec load.Spec, idleFor time.Duration) (int64, error) {
	time.Sleep(settle)
	before, err := server.Memory()
	if err != nil {
		return 0, err
	}
	clients, err := load.Open(ctx, spec)
	if err != nil {
		return 0, err
	}
	defer clients.Close()
	if _, err := clients.Run(ctx, idleFor); err != nil {
		return 0, fmt.Errorf("while idle: %w", err)
	}
	after, err := server.Memory()
	return after - before, err
}
