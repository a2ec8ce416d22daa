// Package costs is the suite of inputs whose cost could grow faster than their job, and of what others notice meanwhile.
package costs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

type row struct {
	name, title string
	sets        []string
	// prepare is not measured. The input is, and returns a remark for the table.
	prepare func(context.Context, *rig.Server) error
	input   func(context.Context, *rig.Server) (string, error)
}

func rows() []row {
	return []row{
		{name: "wide", title: "One 1.1 MiB message to 1,000 persistent sessions", prepare: leaveSessions(1000), input: sendOne(1100 << 10)},
		{
			name: "wider", title: "One of 16 MiB to 10,000", sets: []string{"limits.max_packet_size=17MiB"},
			prepare: leaveSessions(10_000), input: sendOne(16 << 20),
		},
		{name: "offline20", title: "Small messages to 20,000 offline sessions", prepare: leaveSessions(20_000), input: sendSeveral},
		{name: "offline40", title: "The same to 40,000", prepare: leaveSessions(40_000), input: sendSeveral},
		{name: "offline80", title: "The same to 80,000", prepare: leaveSessions(80_000), input: sendSeveral},
		{name: "stalled", title: "200 clients subscribe to 100,000 retained values, and read nothing", prepare: retainMany, input: stallMany},
		{name: "asleep", title: "An idle, empty node", prepare: func(context.Context, *rig.Server) error { return nil }},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	return rig.Suite{Name: "costs", Loads: rig.LoadNames(rows(), func(r row) string { return r.name }), Run: run}
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Costs")
	r.Printf("One run each, on one core. Another client pings every millisecond meanwhile.")
	var table [][]string
	for _, row := range rows() {
		if !r.Wants(row.name) {
			continue
		}
		cells, err := measure(ctx, r, row)
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		r.Logf("%-10s %q", row.name, cells)
		table = append(table, append([]string{row.title}, cells...))
	}
	r.Table([]string{"Input", "Result", "Slowest ping", "Peak memory"}, table)
	return nil
}

func measure(ctx context.Context, r *rig.Rig, row row) ([]string, error) {
	dir, err := r.Dir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	place, _ := r.Place(1)
	node, err := r.Lone(ctx, dir, place.Servers, row.sets...)
	if err != nil {
		return nil, err
	}
	defer node.Stop()
	if err := row.prepare(ctx, node); err != nil {
		return nil, err
	}
	time.Sleep(time.Second)
	result, slowestPing := "", "–"
	if row.input == nil {
		result, err = countWakeUps(node)
	} else {
		slowestPing, err = pingDuring(ctx, node, func() (err error) {
			result, err = row.input(ctx, node)
			return err
		})
	}
	memory, memoryErr := node.PeakMemory()
	return []string{result, slowestPing, fmt.Sprint(memory>>20, " MiB")}, errors.Join(err, memoryErr)
}

func pingDuring(ctx context.Context, node *rig.Server, work func() error) (slowest string, err error) {
	pinger, err := load.DialRaw(ctx, node.MQTT, "pinger")
	if err != nil {
		return "", err
	}
	defer pinger.Close()
	done := make(chan error, 1)
	go func() { done <- work() }()
	for worst := time.Duration(0); ; {
		start := time.Now()
		if err := pinger.Sync(); err != nil {
			return "", errors.Join(err, <-done)
		}
		worst = max(worst, time.Since(start))
		select {
		case err := <-done:
			return rig.Delay(worst), err
		case <-time.After(time.Millisecond):
		}
	}
}

func everyone(node *rig.Server) load.Endpoint {
	return load.Endpoint{Address: node.MQTT, Topics: []string{"to/all"}}
}

func leaveSessions(n int) func(context.Context, *rig.Server) error {
	return func(ctx context.Context, node *rig.Server) error {
		var group errgroup.Group
		group.SetLimit(64)
		for i := range n {
			group.Go(func() error { return everyone(node).LeaveSession(ctx, fmt.Sprint("device", i)) })
		}
		return group.Wait()
	}
}

// sendOne also has sessions come for the message: a thousand, or as many as take 2 GiB.
func sendOne(size int) func(context.Context, *rig.Server) (string, error) {
	return func(ctx context.Context, node *rig.Server) (string, error) {
		took, err := everyone(node).TimePublish(ctx, make([]byte, size))
		if err != nil {
			return "", err
		}
		var group errgroup.Group
		collectors := min(1000, 2<<30/size)
		for i := range collectors {
			group.Go(func() error { return everyone(node).AwaitQueued(ctx, fmt.Sprint("device", i)) })
		}
		return fmt.Sprintf("Acknowledged in %s; %s then collect it at once", rig.Delay(took), rig.Count(float64(collectors))), group.Wait()
	}
}

func sendSeveral(ctx context.Context, node *rig.Server) (string, error) {
	delays := make([]time.Duration, 9)
	for i := range delays {
		var err error
		if delays[i], err = everyone(node).TimePublish(ctx, make([]byte, load.DefaultPayload)); err != nil {
			return "", err
		}
	}
	return "Acknowledged in " + rig.Delay(rig.Median(delays, time.Duration.Seconds)), nil
}

func retainMany(ctx context.Context, node *rig.Server) error {
	client, err := load.DialRaw(ctx, node.MQTT, "retainer")
	if err != nil {
		return err
	}
	defer client.Close()
	for i := range 100_000 {
		client.Retain(fmt.Sprint("state/", i), make([]byte, load.DefaultPayload))
	}
	return client.Sync()
}

func stallMany(ctx context.Context, node *rig.Server) (string, error) {
	for i := range 200 {
		client, err := load.Endpoint{Address: node.MQTT, Topics: []string{"#"}}.Stall(ctx, fmt.Sprint("slow", i))
		if err != nil {
			return "", err
		}
		defer func() { _ = client.Close() }()
	}
	time.Sleep(2 * time.Second)
	return "–", nil
}

func countWakeUps(node *rig.Server) (string, error) {
	const seconds = 20 // long enough for the timers that fire every few seconds to average out
	before, err := node.WakeUps()
	time.Sleep(seconds * time.Second)
	after, laterErr := node.WakeUps()
	return fmt.Sprint((after-before)/seconds, " wake-ups a second"), errors.Join(err, laterErr)
}
