package ledger

// How soon a newcomer is in step with a long ledger, by replaying its blocks and from a snapshot.

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

// Each asset has ten events on average: its creation, and updates.
const historyAssets, historyEvents = 100_000, 1_000_000

func newcomer(ctx context.Context, r *rig.Rig) error {
	dir, err := r.Dir()
	if err != nil {
		return err
	}
	nodes, err := r.Testnet(ctx, dir, 1, 1, nil)
	if err != nil {
		return err
	}
	defer nodes.Stop()
	g := growth{network: network{from: nodes[0], to: nodes[0]}}
	if err := g.writeHistory(ctx); err != nil {
		return err
	}
	status, err := statusOf(ctx, g.from)
	if err != nil {
		return err
	}
	r.Logf("%d events of %d assets, in %d blocks", status.Seq, g.total, status.Height)
	bySnapshot, err := timeToJoin(ctx, r, dir, g.from, "snapshot", "--trust", status.Trust)
	if err != nil {
		return err
	}
	byReplay, err := timeToJoin(ctx, r, dir, g.from, "replay")
	if err != nil {
		return err
	}
	r.Table([]string{"A newcomer", "By replay", "From a snapshot", "Ratio"}, [][]string{{
		fmt.Sprintf("%s events of %s assets", rig.Count(float64(status.Seq)), rig.Count(float64(g.total))),
		fmt.Sprintf("%.1f s", byReplay.Seconds()), fmt.Sprintf("%.1f s", bySnapshot.Seconds()),
		fmt.Sprintf("%.1f", byReplay.Seconds()/bySnapshot.Seconds()),
	}})
	return nil
}

func (g *growth) writeHistory(ctx context.Context) error {
	if err := g.growTo(ctx, historyAssets); err != nil {
		return err
	}
	err := g.drive(ctx, g.randomUpdate, busy, func(generator *load.Generator) error {
		for events := g.total; events < historyEvents; {
			result, err := generator.Run(ctx, 50*time.Millisecond)
			if err != nil {
				return err
			}
			events += result.Delivered
		}
		return nil
	})
	if err != nil {
		return err
	}
	return g.settle(ctx)
}

// timeToJoin adds a follower to the testnet in root. It counts from its start until it has every event and follows consensus.
func timeToJoin(ctx context.Context, r *rig.Rig, root string, founder *rig.Server, name string, joinFlags ...string) (time.Duration, error) {
	dir, memberKey := filepath.Join(root, name), filepath.Join(root, "n1", "member.key")
	for _, args := range [][]string{
		// It dials the founder, and nothing listens at the address on its card.
		{"init", "--dir", dir, "--member", "m1", "--node", name, "--advertise", "127.0.0.1:1", "--member-key", memberKey, "--follower"},
		{"network", "add", filepath.Join(dir, "card.json"), "--member-key", memberKey, "--url", "http://" + founder.HTTP},
		append([]string{"network", "join", "--dir", dir, "--genesis", filepath.Join(root, "genesis.json")}, joinFlags...),
	} {
		if _, err := r.Command(ctx, args...); err != nil {
			return 0, err
		}
	}
	goal, err := statusOf(ctx, founder)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	follower, err := r.Lone(ctx, dir, nil)
	if err != nil {
		return 0, err
	}
	defer follower.Stop()
	for ; ; time.Sleep(50 * time.Millisecond) {
		status, err := statusOf(ctx, follower)
		switch {
		case err != nil:
			return 0, err
		case status.Failure != "":
			return 0, fmt.Errorf("the ledger of the newcomer failed: %s", status.Failure)
		case status.Height >= goal.Height && !status.CatchingUp:
			r.Logf("in step by %s after %.1f s", name, time.Since(start).Seconds())
			return time.Since(start), nil
		}
	}
}
