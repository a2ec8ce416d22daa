//go:build interop && linux

// Package faults runs nodes and replicas in network namespaces under mixed load and seeded faults, and has package check judge
// what their clients saw. It needs root. See docs/faults.md.
package faults

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/cli"
	"github.com/waybill-broker/waybill/test/faults/check"
	"github.com/waybill-broker/waybill/test/harness"
)

var (
	seedFlag = flag.Uint64("seed", 1, "decides the faults and the load")
	forFlag  = flag.Duration("for", 0, "begin rounds of faults for this long; there is always one")
	holdFlag = flag.Duration("hold", 3*time.Second, "the longest that a fault lasts once it has taken effect")
	rateFlag = flag.Int("rate", 10, "about how many messages each publisher sends in a second")
)

// shownBreaches is how many breaches of one promise are printed.
const shownBreaches = 10

func TestMain(m *testing.M) {
	harness.Main(m, func() int {
		if err := takeHostClock(); err != nil {
			panic(err)
		}
		return cli.Main()
	})
}

func TestInteropPromisesHoldUnderFaults(t *testing.T) {
	t.Logf("seed %d", *seedFlag)
	network := newNetwork(t)
	load := newLoad(network, *seedFlag, *rateFlag)
	load.startFeatures()
	faults := newFaults(network, load, *seedFlag, *holdFlag)
	began := time.Now()
	for more := true; more; more = time.Since(began) < *forFlag {
		faults.round()
	}
	t.Logf("%s of faults", time.Since(began).Round(time.Second))
	load.awaitFeatures()
	load.stop()
	network.awaitReplicas()
	report := judge(network, load)
	expectNoBreach(t, faults, report)
	if c := report.Counts; min(c.Delivered, c.KeptOut, c.Records, c.RetainedTopics, c.HeightsCompared, c.Receipts, c.Takeovers, c.LinkedMoves,
		c.Roamed, c.BridgedOut, c.BridgedIn, c.Posts, c.Notifications, c.Entities, c.SecretsFound, c.SecretsErased, c.Forgotten,
		int(c.Pruned), c.Crossed, c.NotCrossed, c.EventsBeforeUpgrade) == 0 {
		t.Errorf("a part of the load never ran: the counts are %+v", c)
	}
}

func expectNoBreach(t *testing.T, faults *faults, report check.Report) {
	for _, kind := range slices.Sorted(maps.Keys(faults.done)) {
		t.Logf("%4d %s", faults.done[kind], kind)
	}
	t.Logf("%+v", report.Counts)
	breaches := map[check.Promise]int{}
	for _, v := range report.Violations {
		if breaches[v.Promise]++; breaches[v.Promise] <= shownBreaches {
			t.Errorf("%s: %s", v.Promise, v.Detail)
		}
	}
	if len(breaches) > 0 {
		t.Errorf("breaches in all: %v", breaches)
	}
}
