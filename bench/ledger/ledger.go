// Package ledger measures four validators beside stock CometBFT, one node as its assets grow to a million, how soon a
// newcomer is in step, the disk that anchors take, the handover of a pallet, and crossings between two networks.
package ledger

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	stockPackage = "github.com/waybill-broker/waybill/bench/ledger/stock"
	// minRun is long enough for several of the baseline's blocks, which take over a second each.
	minRun   = 8 * time.Second
	busy     = 5000 // ops on their way, as many as the baseline's mempool holds
	burstOps = 100_000
)

// Suite is the ledger's section.
func Suite() rig.Suite {
	return rig.Suite{Name: "ledger", Loads: []string{"validators", "burst", "million", "newcomer", "anchors", "pallet", "crossing", "private", "file"}, Run: run}
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Ledger")
	for i, part := range []func(context.Context, *rig.Rig) error{compare, burst, million, newcomer, anchors, pallet, crossing, privateValues, privateFile} {
		if !r.Wants(Suite().Loads[i]) {
			continue
		}
		if err := part(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// baseline is what the stock program measured.
type baseline struct {
	p50, p99 time.Duration
	rate     float64
}

func measureStock(ctx context.Context, r *rig.Rig) (b baseline, err error) {
	dir, err := r.Dir()
	if err != nil {
		return b, err
	}
	program := filepath.Join(dir, "stock")
	if output, err := exec.CommandContext(ctx, "go", "build", "-tags", "interop", "-o", program, stockPackage).CombinedOutput(); err != nil {
		return b, fmt.Errorf("build the baseline, in a checkout: %w: %s", err, output)
	}
	output, err := exec.CommandContext(ctx, program, "-dir", dir, "-duration", max(minRun, r.Duration).String()).CombinedOutput()
	if err == nil {
		_, err = fmt.Sscan(string(output), &b.p50, &b.p99, &b.rate)
	}
	if err != nil {
		return b, fmt.Errorf("the baseline: %w: %s", err, output)
	}
	return b, nil
}

func compare(ctx context.Context, r *rig.Rig) error {
	stock, err := measureStock(ctx, r)
	if err != nil {
		return err
	}
	r.Logf("stock: %+v", stock)
	var results [4]load.Result
	for i, t := range []trial{{window: 1}, {window: busy}, {window: busy, signed: true}, {window: 1, oneDown: true}} {
		var runs []load.Result
		for range r.Runs {
			result, err := t.run(ctx, r)
			if err != nil {
				return err
			}
			r.Logf("%+v: %s/s", t, rig.Count(result.Rate()))
			runs = append(runs, result)
		}
		results[i] = rig.Median(runs, load.Result.Rate)
	}
	quiet, vouched, byActor, degraded := results[0], results[1], results[2], results[3]
	ratio := func(ours, theirs float64) string { return fmt.Sprintf("%.2f", ours/theirs) }
	r.Table([]string{"Four validators", "Stock CometBFT", "Waybill", "Ratio"}, [][]string{
		{"Submit to event, quiet, p50", rig.Delay(stock.p50), rig.Delay(quiet.P50), ratio(quiet.P50.Seconds(), stock.p50.Seconds())},
		{"Ops a second, vouched for by nodes", rig.Count(stock.rate), rig.Count(vouched.Rate()), ratio(vouched.Rate(), stock.rate)},
		{"Ops a second, each signed by its actor", rig.Count(stock.rate), rig.Count(byActor.Rate()), ratio(byActor.Rate(), stock.rate)},
		{"One of four down, p99; stock has all up", rig.Delay(stock.p99), rig.Delay(degraded.P99), ratio(degraded.P99.Seconds(), stock.p99.Seconds())},
	})
	return nil
}

// trial is a load of creates from n1 to n3, on a fresh network.
type trial struct {
	window          int
	signed, oneDown bool
}

func (t trial) run(ctx context.Context, r *rig.Rig) (result load.Result, err error) {
	n, err := startNetwork(ctx, r)
	if err != nil {
		return result, err
	}
	defer n.Stop()
	ops := Creates("order")
	if t.signed {
		if ops, err = n.signedCreates(ctx); err != nil {
			return result, err
		}
	}
	err = n.drive(ctx, ops, t.window, func(g *load.Generator) error {
		if t.oneDown {
			n.Network[3].Kill()
		}
		if _, err := g.Run(ctx, time.Second); err != nil {
			return err
		}
		result, err = g.Run(ctx, max(minRun, r.Duration))
		return err
	})
	return result, err
}

// burst has one client send as fast as MQTT lets it. The generator fails if an event is missing or out of order.
func burst(ctx context.Context, r *rig.Rig) error {
	n, err := startNetwork(ctx, r)
	if err != nil {
		return err
	}
	defer n.Stop()
	var took time.Duration
	var memory []int64
	err = n.drive(ctx, Creates("order"), load.MaxWindow, func(g *load.Generator) error {
		for count := int64(0); count < burstOps; {
			result, err := g.Run(ctx, 100*time.Millisecond)
			if err != nil {
				return err
			}
			used, err := n.Network[0].Memory()
			if err != nil {
				return err
			}
			count, took, memory = count+result.Delivered, took+result.Elapsed, append(memory, used)
		}
		return nil
	})
	if err == nil {
		r.Printf("A burst of %s ops from one client reached a subscriber on another validator in %.1f s, whole and in order. "+
			"The node that took it used at most %d MiB.", rig.Count(burstOps), took.Seconds(), slices.Max(memory)>>20)
	}
	return err
}
