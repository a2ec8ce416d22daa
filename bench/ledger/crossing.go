package ledger

// Crossings between two networks of four, beside local ops in the same run.

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

const (
	crossingsAtOnce = 1000
	singleCrossings = 15 // the median counts
	crossingRounds  = 7  // of crossingsAtOnce; likewise
	crossingTimeout = time.Minute
)

// watched is a network whose events are followed at its node "to".
type watched struct {
	network
	genesis op.Genesis
	events  chan op.Name
}

// crossingTimes are from the submit to the last event: of creates, of their exports' offers, and of accepts to the close.
type crossingTimes struct{ local, offered, moved time.Duration }

func crossing(ctx context.Context, r *rig.Rig) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	first, err := startNetwork(ctx, r)
	if err != nil {
		return err
	}
	defer first.Stop()
	nodes, err := startBeside(ctx, r, first)
	defer nodes.Stop()
	if err != nil {
		return err
	}
	a, b := &watched{network: first}, &watched{network: network{nodes, nodes[0], nodes[2]}}
	for _, step := range []func() error{
		func() error { return a.watch(ctx) }, func() error { return b.watch(ctx) },
		func() error { return a.link(ctx, b) }, func() error { return b.link(ctx, a) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	var rows [][]string
	for _, part := range []struct {
		name           string
		rounds, assets int
	}{
		{"One asset, in new networks", singleCrossings, 1},
		{"1,000 at once", crossingRounds, crossingsAtOnce},
		{"One asset, after those", singleCrossings, 1},
	} {
		rounds := make([]crossingTimes, part.rounds)
		for i := range rounds {
			if rounds[i], err = a.cross(ctx, b, fmt.Sprint(len(rows), "-", i, "-"), part.assets); err != nil {
				return err
			}
			r.Logf("%s: %+v", part.name, rounds[i])
		}
		local := medianOf(rounds, func(t crossingTimes) time.Duration { return t.local })
		offered := medianOf(rounds, func(t crossingTimes) time.Duration { return t.offered })
		moved := medianOf(rounds, func(t crossingTimes) time.Duration { return t.moved })
		rows = append(rows, []string{part.name, rig.Delay(local), rig.Delay(offered), fmt.Sprintf("%.1f", offered.Seconds()/local.Seconds()), rig.Delay(moved)})
	}
	r.Table([]string{"Two networks of four, p50", "Create to event", "Export to offer", "Ratio", "Accept to close at the source"}, rows)
	return nil
}

// startBeside starts a second network, on ports above those of the first. It returns the nodes that did start.
func startBeside(ctx context.Context, r *rig.Rig, first network) (nodes rig.Network, _ error) {
	const portOffset = 120
	dir, dirErr := r.Dir()
	address, addressErr := netip.ParseAddrPort(first.from.MQTT)
	if err := cmp.Or(dirErr, addressErr); err != nil {
		return nil, err
	}
	_, err := r.Command(ctx, "testnet", "--dir", dir, "--nodes", "4", "--members", "4", "--base-port", fmt.Sprint(address.Port()+portOffset))
	for err == nil && len(nodes) < len(first.Network) {
		var node *rig.Server
		if node, err = r.Serve(ctx, filepath.Join(dir, fmt.Sprint("n", len(nodes)+1)), nil); err == nil {
			nodes = append(nodes, node)
		}
	}
	return nodes, err
}

func medianOf(rounds []crossingTimes, of func(crossingTimes) time.Duration) time.Duration {
	return of(rig.Median(rounds, func(t crossingTimes) float64 { return of(t).Seconds() }))
}

func (w *watched) watch(ctx context.Context) (err error) {
	if err := w.settle(ctx); err != nil {
		return err
	}
	w.events = make(chan op.Name, 4*crossingsAtOnce)
	go func() {
		for event, err := range clientOf(w.to).Watch(ctx, client.WatchOptions{}) {
			if err != nil {
				return
			}
			select {
			case w.events <- event.Op:
			case <-ctx.Done():
			}
		}
	}()
	w.genesis, err = clientOf(w.from).Genesis(ctx)
	return err
}

// link has the second node of each network relay, so that neither the ops nor their events pass through a relayer.
func (w *watched) link(ctx context.Context, other *watched) error {
	for _, node := range w.Network[:3] {
		if err := clientOf(node).Link(ctx, other.genesis, receipt.Trust{}); err != nil {
			return err
		}
	}
	return clientOf(w.Network[1]).SetVia(ctx, other.genesis.Network, op.Via{URLs: []string{"http://" + other.Network[1].HTTP}})
}

// cross creates assets, and takes them to another network.
func (w *watched) cross(ctx context.Context, other *watched, prefix string, count int) (t crossingTimes, err error) {
	creates, exports, accepts := make([]op.Op, count), make([]op.Op, count), make([]op.Op, count)
	for i := range count {
		id := fmt.Sprint(prefix, i)
		creates[i] = op.Op{Op: op.Create, Asset: id, Body: order(uint64(i), "")}
		exports[i] = op.Op{Op: op.Export, Asset: id, Body: op.Body{Network: other.genesis.Network, To: op.Addressees{"m1"}}}
		accepts[i] = op.Op{Op: op.Accept, Asset: id + "@" + w.genesis.Network}
	}
	if t.local, err = w.timeOps(ctx, creates, w, op.Create); err != nil {
		return t, err
	}
	if t.offered, err = w.timeOps(ctx, exports, other, op.Import); err != nil {
		return t, err
	}
	t.moved, err = other.timeOps(ctx, accepts, w, op.Moved)
	return t, err
}

// timeOps submits ops once the network is quiet, and waits for an event of each in a network.
func (w *watched) timeOps(ctx context.Context, ops []op.Op, at *watched, event op.Name) (time.Duration, error) {
	time.Sleep(150 * time.Millisecond) // The block that proves the last ops has been committed by then.
	ctx, cancel := context.WithTimeout(ctx, crossingTimeout)
	defer cancel()
	start, submitted := time.Now(), make(chan error, 1)
	go func() {
		_, err := clientOf(w.from).SubmitAll(ctx, ops)
		submitted <- err
	}()
	for seen := 0; seen < len(ops); {
		select {
		case name := <-at.events:
			if name == event {
				seen++
			}
		case <-ctx.Done():
			return 0, fmt.Errorf("%d of %d %s events came: %w", seen, len(ops), event, ctx.Err())
		}
	}
	took := time.Since(start)
	return took, <-submitted
}
