package audit

// Whether the trail's directory follows audit.max_size under the heaviest load.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/broker"
	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	diskPoll = 20 * time.Millisecond
	// settle is how long the node is left alone before its directory counts as at rest.
	settle = 3 * time.Second
)

func disk(ctx context.Context, r *rig.Rig) error {
	var rows [][]string
	for _, limit := range []int{8 << 20, 64 << 20} {
		highest, rest, err := overfill(ctx, r, limit)
		if err != nil {
			return err
		}
		rows = append(rows, []string{rig.MiB(float64(limit)), rig.MiB(float64(highest)), rig.MiB(float64(rest))})
	}
	r.Printf("The trail's directory, as `du` counts it, while QoS 0 at full speed fills it about eight times over, and %s later.", settle)
	r.Table([]string{"`audit.max_size`", "Highest", "At rest"}, rows)
	return nil
}

// overfill publishes a message for each byte of the limit.
func overfill(ctx context.Context, r *rig.Rig, limit int) (highest, rest int64, err error) {
	dir, err := r.Dir()
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	node, err := r.Lone(ctx, dir, nil, fmt.Sprint("audit.max_size=", limit))
	if err != nil {
		return 0, 0, err
	}
	defer node.Stop()
	done := make(chan error, 1)
	go func() { done <- flood(ctx, r, node, limit) }()
	var failure error
	for {
		select {
		case err := <-done:
			return highest, rest, errors.Join(err, failure)
		case <-time.After(diskPoll):
			if rest, err = rig.DiskUse(filepath.Join(dir, "audit")); err != nil {
				failure = err
			}
			highest = max(highest, rest)
		}
	}
}

// flood keeps its clients throughout. New subscribers could get the last messages of earlier publishers.
func flood(ctx context.Context, r *rig.Rig, node *rig.Server, messages int) error {
	loads := broker.RateLoads()
	pairs := loads[slices.IndexFunc(loads, func(l broker.Load) bool { return l.Name == "pairs0" })]
	generator, err := load.Open(ctx, pairs.Spec(node.MQTT))
	if err != nil {
		return err
	}
	defer generator.Close()
	for sent := 0; sent < messages; {
		sample, err := generator.Run(ctx, r.Duration)
		if err != nil {
			return err
		}
		sent += int(sample.Delivered)
	}
	time.Sleep(settle)
	return nil
}
