// Package soak is the suite that keeps two linked nodes under a steady load of every kind, and fails if they grow.
// A third node is away, so that they keep dialling it and its outbox fills.
package soak

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/bench/rig"
)

// The limits are small, so that the load reaches each of them within minutes.
const (
	queueLimit    = 8 << 20
	retainedLimit = 2 << 20
	feedLimit     = 2 << 20
	outboxLimit   = 2 << 20
	auditLimit    = 2 << 20
	cacheLimit    = 4 << 20
)

// samples is how many are taken of each node in a run.
const samples = 360

// awayPeer is the third node's labels in a metric.
const awayPeer = `{member="m1",peer="n3"}`

// Suite returns the suite.
func Suite() rig.Suite { return rig.Suite{Name: "soak", Apart: true, Run: run} }

func settings() []string {
	return []string{
		fmt.Sprint("limits.session_queue=", queueLimit), fmt.Sprint("limits.retained=", retainedLimit), fmt.Sprint("limits.feed=", feedLimit),
		fmt.Sprint("limits.outbox=", outboxLimit), fmt.Sprint("audit.max_size=", auditLimit), fmt.Sprint("limits.cache=", cacheLimit),
	}
}

func run(ctx context.Context, r *rig.Rig) error {
	dir, err := r.Dir()
	if err != nil {
		return err
	}
	network, err := r.Testnet(ctx, dir, 3, 2, nil, settings()...)
	if err != nil {
		return err
	}
	defer network.Stop()
	nodes := network[:2]
	if err := leave(ctx, network[2], nodes[0]); err != nil {
		return err
	}
	mix := &mix{nodes: nodes, heard: map[string]time.Time{}}
	series := make([][]sample, len(nodes))
	loading, stop := context.WithCancel(ctx)
	defer stop()
	group, loading := errgroup.WithContext(loading)
	group.Go(func() error { return mix.run(loading) })
	group.Go(func() error {
		defer stop()
		return every(loading, r.SoakTime/samples, func(n int) error {
			for i, node := range nodes {
				s, err := take(loading, node, filepath.Join(dir, nodeName(i)))
				if err != nil {
					return fmt.Errorf("%s: %w; its log ends: %s", nodeName(i), err, node.Output())
				}
				if series[i] = append(series[i], s); n%(samples/30) == 0 {
					r.Logf("%6s %s %s", s.at.Sub(series[i][0].at).Round(time.Second), nodeName(i), s)
				}
			}
			if len(series[0]) == samples {
				stop()
			}
			return nil
		})
	})
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	return report(r, mix, series)
}

// leave stops a node as soon as the publishers' node knows what to keep for it.
func leave(ctx context.Context, node, publishers *rig.Server) error {
	c, err := dial(ctx, login{node: node, id: "away", expiry: forever, filters: []string{"qos1/#"}})
	if err != nil {
		return err
	}
	c.drop()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if interests, err := publishers.Metrics(ctx, "waybill_peer_interests"+awayPeer); err == nil && interests[0] > 0 {
			node.Stop()
			return nil
		}
	}
	return fmt.Errorf("n1 did not hear of n3's subscription; its log ends: %s", publishers.Output())
}

func nodeName(i int) string { return fmt.Sprint("n", i+1) }

// every calls step with 0, 1, 2 and so on, at most once in each period, until it fails or ctx ends.
func every(ctx context.Context, period time.Duration, step func(n int) error) error {
	ticker := time.NewTicker(max(period, time.Millisecond))
	defer ticker.Stop()
	for n := 0; ctx.Err() == nil; n++ {
		if err := step(n); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	return nil
}
