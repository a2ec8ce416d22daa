package ledger

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const queries = 300

// costs are those of a node with some number of assets.
type costs struct{ op, query time.Duration }

func million(ctx context.Context, r *rig.Rig) error {
	dir, err := r.Dir()
	if err != nil {
		return err
	}
	server, err := r.Lone(ctx, dir, nil)
	if err != nil {
		return err
	}
	defer server.Stop()
	g := growth{network: network{from: server, to: server}}
	var at [2]costs
	for i, size := range []int64{100_000, 1_000_000} {
		if err := g.growTo(ctx, size); err != nil {
			return err
		}
		if at[i].op, err = g.updateCost(ctx, max(minRun, r.Duration)); err != nil {
			return err
		}
		if at[i].query, err = g.queryCost(ctx); err != nil {
			return err
		}
		r.Logf("%d assets: %+v", size, at[i])
	}
	row := func(name string, small, large time.Duration) []string {
		return []string{name, rig.Delay(small), rig.Delay(large), fmt.Sprintf("%.2f", large.Seconds()/small.Seconds())}
	}
	r.Table([]string{"One node", "100,000 assets", "1,000,000", "Ratio"}, [][]string{
		row("An update of a random asset, under load", at[0].op, at[1].op),
		row("A query by a data field for 50 assets, p50", at[0].query, at[1].query),
	})
	return nil
}

// growth is a node and its assets, which are named STAGE-N.
type growth struct {
	network
	stages []int64 // how many each stage is known to have made
	total  int64
}

func (g *growth) growTo(ctx context.Context, size int64) error {
	stage := len(g.stages)
	g.stages = append(g.stages, 0)
	return g.drive(ctx, Creates(fmt.Sprint(stage)), busy, func(generator *load.Generator) error {
		for g.total < size {
			result, err := generator.Run(ctx, 50*time.Millisecond)
			if err != nil {
				return err
			}
			g.stages[stage] += result.Delivered
			g.total += result.Delivered
		}
		return nil
	})
}

func (g *growth) randomAsset() string {
	stage, n := 0, rand.Int64N(g.total)
	for ; n >= g.stages[stage]; stage++ {
		n -= g.stages[stage]
	}
	return fmt.Sprint(stage, "-", n)
}

func (g *growth) randomUpdate(_ int, n uint64, stamp string) (topic, payload string) {
	return "$asset/" + g.randomAsset() + "/update", fmt.Sprintf(`{"data":{"step":%d},"message":%q}`, n, stamp)
}

func (g *growth) updateCost(ctx context.Context, d time.Duration) (cost time.Duration, err error) {
	err = g.drive(ctx, g.randomUpdate, busy, func(generator *load.Generator) error {
		result, err := generator.Run(ctx, d)
		cost = result.Elapsed / time.Duration(max(1, result.Delivered))
		return err
	})
	return cost, err
}

func (g *growth) queryCost(ctx context.Context) (time.Duration, error) {
	if err := g.settle(ctx); err != nil {
		return 0, err
	}
	times := make([]time.Duration, queries)
	for i := range times {
		start := time.Now()
		if _, err := g.from.Call(ctx, http.MethodGet, fmt.Sprintf("/v1/assets?limit=50&data.lot=%d", rand.IntN(1000)), ""); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[queries/2], nil
}
