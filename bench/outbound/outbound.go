// Package outbound measures bridges beside Mosquitto's, and webhooks beside a bare HTTP client.
package outbound

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
)

const million = 1_000_000

// trial is one run, in a directory of its own. It returns messages a second.
type trial func(ctx context.Context, r *rig.Rig, dir string) (rate float64, err error)

// comparison is a row of the first table.
type comparison struct {
	load, title, target string
	waybill, peer       trial
}

// backlog is a row of the second.
type backlog struct {
	load, title string
	counts      []int // several, to show whether memory grows with the backlog
	drain       func(ctx context.Context, r *rig.Rig, dir string, count int) (drained, error)
}

// drained is how a backlog has left a node.
type drained struct {
	rate float64
	peak int64 // of the node's resident memory, from the end of the filling on
}

func comparisons() []comparison {
	return []comparison{
		{"bridge", "Bridge, 10 pairs", "at least 1", bridgeRate(startWaybillBridge, 10), bridgeRate(startMosquittoBridge, 10)},
		{"bridgepair", "Bridge, 1 pair", "at least 1", bridgeRate(startWaybillBridge, 1), bridgeRate(startMosquittoBridge, 1)},
		{"webhook", "Webhook, signed", "at least 0.5", webhookRate, bareClientRate},
	}
}

func backlogs() []backlog {
	return []backlog{
		{"bridgebacklog", "Bridge", []int{million, 2 * million, 4 * million}, drainBridge},
		{"webhookbacklog", "Webhook", []int{100_000, 300_000, million}, drainWebhook},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	rates := rig.LoadNames(comparisons(), func(c comparison) string { return c.load })
	drains := rig.LoadNames(backlogs(), func(b backlog) string { return b.load })
	return rig.Suite{Name: "outbound", Loads: append(rates, drains...), Run: run}
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Bridges and webhooks")
	r.Printf("QoS 1 on loopback, with nothing pinned. A bridge leads to a Mosquitto, and its peer is a second Mosquitto that bridges to the same. " +
		"A bridge's backlog drains to a second node. A webhook's peer is a Go client that posts the same bodies in order.")
	return errors.Join(compareRates(ctx, r), drainBacklogs(ctx, r))
}

func compareRates(ctx context.Context, r *rig.Rig) error {
	var rows [][]string
	var failures error
	for _, c := range comparisons() {
		if !r.Wants(c.load) {
			continue
		}
		rates, err := c.medians(ctx, r)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", c.load, err))
			continue
		}
		rows = append(rows, []string{c.title, rig.Count(rates[0]), rig.Count(rates[1]), fmt.Sprintf("%.2f", rates[0]/rates[1]), c.target})
	}
	if len(rows) > 0 {
		r.Table([]string{"Messages a second", "Waybill", "Peer", "Ratio", "Target"}, rows)
	}
	return failures
}

// medians has the two take turns, so that a slow spell of the machine falls on both.
func (c comparison) medians(ctx context.Context, r *rig.Rig) (rates [2]float64, err error) {
	var runs [2][]float64
	for range r.Runs {
		for i, try := range []trial{c.waybill, c.peer} {
			rate, err := inNewDir(r, func(dir string) (float64, error) { return try(ctx, r, dir) })
			if err != nil {
				return rates, err
			}
			r.Logf("%-11s %-8s %10s", c.load, []string{"waybill", "peer"}[i], rig.Count(rate))
			runs[i] = append(runs[i], rate)
		}
	}
	for i := range runs {
		rates[i] = rig.Median(runs[i], func(rate float64) float64 { return rate })
	}
	return rates, nil
}

func drainBacklogs(ctx context.Context, r *rig.Rig) error {
	var rows [][]string
	for _, b := range backlogs() {
		if !r.Wants(b.load) {
			continue
		}
		for _, count := range b.counts {
			d, err := inNewDir(r, func(dir string) (drained, error) { return b.drain(ctx, r, dir, count) })
			if err != nil {
				return fmt.Errorf("%s: %w", b.load, err)
			}
			r.Logf("%-14s %10s %s", b.load, rig.Count(float64(count)), rig.MiB(float64(d.peak)))
			rows = append(rows, []string{b.title + ", " + rig.Count(float64(count)), rig.Count(d.rate), rig.MiB(float64(d.peak))})
		}
	}
	if len(rows) > 0 {
		r.Table([]string{"Backlog, checked for order", "Drained a second", "Peak memory"}, rows)
	}
	return nil
}

func inNewDir[T any](r *rig.Rig, work func(dir string) (T, error)) (result T, err error) {
	dir, err := r.Dir()
	if err != nil {
		return result, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	return work(dir)
}

// measureDrain times drain, which calls sample now and then.
func measureDrain(node *rig.Server, count int, drain func(sample func()) error) (d drained, err error) {
	var memoryErr error
	start := time.Now()
	err = drain(func() {
		resident, err := node.Memory()
		d.peak, memoryErr = max(d.peak, resident), err
	})
	d.rate = float64(count) / time.Since(start).Seconds()
	return d, errors.Join(err, memoryErr)
}
