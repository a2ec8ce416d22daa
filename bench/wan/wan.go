// Package wan is the suite that repeats the set-up of "A Decentralized Context Broker Using Byzantine Fault Tolerant
// Consensus": validators in four cities and two followers, beside one central Mosquitto over the same links.
package wan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/bench/wan/line"
)

const (
	streamLoad = "wanstream"
	roundsLoad = "wanrounds"
)

func burstSizes() []int { return []int{100, 1000, 10_000, 100_000} }

func burstLoad(size int) string { return fmt.Sprint("wan", size) }

// Suite returns the suite. It needs root.
func Suite() rig.Suite {
	suite := rig.Suite{Name: "wan", Apart: true, Run: run}
	for _, size := range burstSizes() {
		suite.Loads = append(suite.Loads, burstLoad(size))
	}
	suite.Loads = append(suite.Loads, streamLoad, roundsLoad)
	return suite
}

// trials gathers the rows of the three tables.
type trials struct {
	*rig.Rig
	bursts          []burst
	streams, quiets [][]string
}

func run(ctx context.Context, r *rig.Rig) (err error) {
	if slices.Contains(r.Brokers, rig.Waybill) {
		if _, err := r.Waybill(ctx); err != nil { // It cannot be built from inside a namespace.
			return err
		}
	}
	links, err := line.New(siteCount, delay)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, links.Close()) }()
	r.Printf("## Across the world")
	if err := checkLinks(ctx, r, links.Hosts); err != nil {
		return err
	}
	t := &trials{Rig: r}
	if slices.Contains(r.Brokers, rig.Mosquitto) {
		err = t.mosquitto(ctx, links.Hosts)
	}
	for _, transport := range []string{"quic", "tcp"} {
		if err == nil && slices.Contains(r.Brokers, rig.Waybill) {
			err = t.waybill(ctx, links.Hosts, transport)
		}
	}
	t.printBursts()
	if len(t.streams) > 0 {
		r.Table([]string{"New York to Bangalore, QoS 1", "Messages of 4 KiB, a second", "One after each PUBACK, a second"}, t.streams)
	}
	if len(t.quiets) > 0 {
		r.Table([]string{"One op at a time, factory to warehouse", "p50", "p99", "Failed rounds"}, t.quiets)
	}
	r.Printf("The links dropped %d packets, and the average one came %s late.", links.Dropped(), rig.Delay(links.Lateness()))
	return err
}

func (t *trials) mosquitto(ctx context.Context, hosts []*line.Host) error {
	b, err := startMosquitto(ctx, t.Rig, hosts)
	if err != nil {
		return err
	}
	defer b.Stop()
	return t.messages(ctx, b, centralTitle)
}

func (t *trials) waybill(ctx context.Context, hosts []*line.Host, transport string) error {
	start := time.Now()
	b, err := startWaybill(ctx, t.Rig, hosts, transport)
	if err != nil {
		return err
	}
	defer b.Stop()
	t.Logf("six nodes linked over %s in %.1f s", transport, time.Since(start).Seconds())
	// Consensus always runs on TCP, so the ledger is measured once.
	if err := t.messages(ctx, b, "Mesh, "+transport); err != nil || transport != "tcp" {
		return err
	}
	if err := t.sendBursts(ctx, b, ledgerTitle); err != nil {
		return err
	}
	return t.quiet(ctx, b)
}

func (t *trials) messages(ctx context.Context, b brokers, title string) error {
	if err := t.sendBursts(ctx, b, title); err != nil {
		return err
	}
	return t.stream(ctx, b, title)
}
