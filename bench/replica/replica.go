// Package replica is the suite for a node on three replicas: what they cost, and how soon another takes over.
package replica

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	replicas = 3
	pairs    = 10

	// The targets: the rate of three replicas as a share of one node's, and as a multiple of a NATS cluster's.
	leastOfSingle, leastTimesNATS = 0.25, 5

	// A NATS cluster refuses MQTT clients until it has elected its leaders.
	electionTimeout = time.Minute
)

// Suite returns the suite.
func Suite() rig.Suite {
	return rig.Suite{Name: "replica", Loads: []string{"replicated", "failover"}, Run: func(ctx context.Context, r *rig.Rig) (err error) {
		r.Printf("## Replicas")
		if r.Wants("replicated") {
			err = compareRates(ctx, r)
		}
		if r.Wants("failover") {
			err = errors.Join(err, timeFailovers(ctx, r))
		}
		return err
	}}
}

// contender starts its servers in a directory, and returns them with the one that clients use.
type contender struct {
	title   string
	start   func(ctx context.Context, dir string) (rig.Network, *rig.Server, error)
	samples []rig.Sample
}

func contenders(r *rig.Rig) []*contender {
	single := &contender{title: "One Waybill node", start: func(ctx context.Context, dir string) (rig.Network, *rig.Server, error) {
		s, err := r.Lone(ctx, dir, nil)
		if err != nil {
			return nil, nil, err
		}
		return rig.Network{s}, s, nil
	}}
	group := &contender{title: "Three replicas", start: func(ctx context.Context, dir string) (rig.Network, *rig.Server, error) {
		return startGroup(ctx, r, dir)
	}}
	if !slices.Contains(r.Brokers, rig.NATS) {
		return []*contender{single, group}
	}
	nats := &contender{title: "NATS"}
	nats.start = func(ctx context.Context, dir string) (rig.Network, *rig.Server, error) {
		title, cluster, err := r.NATSCluster(ctx, dir, replicas)
		if err != nil {
			return nil, nil, err
		}
		nats.title = title + ", three servers with replicated streams"
		return cluster, cluster[0], awaitClient(ctx, cluster[0].MQTT)
	}
	return []*contender{single, group, nats}
}

// startGroup returns the replicas even if none serves, so that the caller stops them.
func startGroup(ctx context.Context, r *rig.Rig, dir string) (rig.Network, *rig.Server, error) {
	group, err := r.Replicas(ctx, dir, replicas)
	if err != nil {
		return nil, nil, err
	}
	active, err := group.Active(ctx)
	return group, active, err
}

func awaitClient(ctx context.Context, address string) error {
	for end := time.Now().Add(electionTimeout); ; time.Sleep(retryPause) {
		s, err := load.OpenSession(ctx, address, "first")
		if err == nil {
			s.Close()
		}
		if err == nil || ctx.Err() != nil || time.Now().After(end) {
			return err
		}
	}
}

func compareRates(ctx context.Context, r *rig.Rig) error {
	r.Printf("Messages delivered a second by %d pairs at QoS 1 to persistent sessions. All servers and the load share this machine's "+
		"cores and its disk. Waybill acknowledges once two replicas have synced; NATS does not sync.", pairs)
	all := contenders(r)
	for range r.Runs {
		for _, c := range all {
			sample, err := c.runOnce(ctx, r)
			if err != nil {
				return fmt.Errorf("%s: %w", c.title, err)
			}
			r.Logf("%-17s %10s  servers %s, load %s", c.title, rig.Count(sample.Rate()), rig.Percent(sample.ServerCPU), rig.Percent(sample.LoadCPU))
			c.samples = append(c.samples, sample)
		}
	}
	var rows [][]string
	own := rig.Median(all[1].samples, rig.Sample.Rate).Rate()
	for i, c := range all {
		rate := rig.Median(c.samples, rig.Sample.Rate).Rate()
		row := []string{c.title, rig.Count(rate), fmt.Sprintf("%.2f×", own/rate), ""}
		if target := []float64{leastOfSingle, 0, leastTimesNATS}[i]; target > 0 {
			row[3] = fmt.Sprintf("%v×: %s", target, verdict(own/rate >= target))
		}
		rows = append(rows, row)
	}
	r.Table([]string{"Broker", "Messages a second", "Three replicas are", "Target"}, rows)
	return nil
}

func (c *contender) runOnce(ctx context.Context, r *rig.Rig) (rig.Sample, error) {
	dir, err := r.Dir()
	if err != nil {
		return rig.Sample{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	servers, serving, err := c.start(ctx, dir)
	defer servers.Stop()
	if err != nil {
		return rig.Sample{}, err
	}
	return r.Measure(ctx, load.Spec{Groups: load.Pairs(serving.MQTT, serving.MQTT, pairs), QoS: 1, Persistent: true}, nil, servers...)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "missed"
}
