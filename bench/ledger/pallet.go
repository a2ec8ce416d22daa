package ledger

// What it costs to hand over a pallet, as the number of its cartons grows.

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

const (
	palletHandovers = 5   // for each size; the median counts
	cartonsPerBatch = 500 // created and packed at a time
)

func pallet(ctx context.Context, r *rig.Rig) error {
	n, err := startNetwork(ctx, r)
	if err != nil {
		return err
	}
	defer n.Stop()
	var rows [][]string
	var first time.Duration
	for _, cartons := range []int{1, 1000, op.MaxContents} {
		id := fmt.Sprint("pallet-", cartons)
		if err := n.packPallet(ctx, id, cartons); err != nil {
			return err
		}
		took, err := n.timeHandovers(ctx, id)
		if err != nil {
			return err
		}
		if first == 0 {
			first = took
		}
		rows = append(rows, []string{rig.Count(float64(cartons)), rig.Delay(took), fmt.Sprintf("%.1f", took.Seconds()/first.Seconds())})
	}
	r.Table([]string{"Cartons on a pallet", "Accept to result, p50", "Ratio to one carton"}, rows)
	return nil
}

func clientOf(s *rig.Server) *client.Client { return &client.Client{URL: "http://" + s.HTTP} }

func (n network) packPallet(ctx context.Context, id string, cartons int) error {
	if err := n.settle(ctx); err != nil {
		return err
	}
	ops := []op.Op{{Op: op.Create, Asset: id}}
	for done := 0; done < cartons; done, ops = done+cartonsPerBatch, nil {
		pack := op.Op{Op: op.Pack, Asset: id}
		for i := done; i < min(cartons, done+cartonsPerBatch); i++ {
			carton := op.Op{Op: op.Create, Asset: fmt.Sprint(id, "-", i), Body: order(uint64(i), "")}
			ops, pack.Assets = append(ops, carton), append(pack.Assets, carton.Asset)
		}
		results, err := clientOf(n.from).SubmitAll(ctx, append(ops, pack))
		if err != nil {
			return err
		}
		if err := results[len(results)-1].Err(); err != nil {
			return fmt.Errorf("pack %s: %w", id, err)
		}
	}
	return nil
}

// timeHandovers passes a pallet to and fro between two members, and returns the median time of an accept.
func (n network) timeHandovers(ctx context.Context, id string) (time.Duration, error) {
	var times []time.Duration
	clients, members := []*client.Client{clientOf(n.from), clientOf(n.to)}, []op.Addressee{"m1", "m3"}
	for i := range palletHandovers {
		holder, taker := i%2, 1-i%2
		if _, err := clients[holder].Submit(ctx, op.Op{Op: op.Offer, Asset: id, Body: op.Body{To: op.Addressees{members[taker]}}}); err != nil {
			return 0, err
		}
		if err := n.settle(ctx); err != nil {
			return 0, err
		}
		start := time.Now()
		if _, err := clients[taker].Submit(ctx, op.Op{Op: op.Accept, Asset: id}); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start))
	}
	return rig.Median(times, time.Duration.Seconds), nil
}
