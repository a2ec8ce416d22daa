//go:build interop && linux

package faults

// This file asks the nodes what they have recorded and what they hold, for the checker.

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/faults/check"
	"github.com/waybill-broker/waybill/test/harness"
)

// receiptsPerNode are spread evenly over the events.
const receiptsPerNode = 50

// judge looks again until the promises hold or its patience ends, since nothing says that the last feed or retained
// value has arrived. What clients have seen stays seen, so only a message that is late can be made good.
func judge(n *network, l *load) (report check.Report) {
	n.awaitHealth()
	n.await("the last ops", n.sites, func(s node.Status) bool { return s.Ledger.Waiting == 0 })
	var trails []check.Trail
	for _, s := range n.sites {
		trails = append(trails, n.verifyTrail(s))
	}
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(time.Second) {
		var nodes []check.Node
		for i, s := range n.sites {
			nodes = append(nodes, n.examine(s))
			nodes[i].Trail = trails[i]
			l.noteState(s)
		}
		l.note(func(h *check.History) {
			h.Nodes = nodes
			report = check.Check(h)
		})
		if len(report.Violations) == 0 || time.Now().After(deadline) {
			return report
		}
	}
}

func (n *network) examine(s *site) check.Node {
	ctx, cancel := context.WithTimeout(n.t.Context(), harness.Patience)
	defer cancel()
	c, held := s.client(""), check.Node{Name: s.name, Status: s.status().Ledger, Retained: s.retained()}
	readLog(s.logs(), &held)
	for event, err := range c.Watch(ctx, client.WatchOptions{}) {
		assert.NoError(n.t, err)
		if held.Events = append(held.Events, event); event.Seq == held.Status.Seq {
			break
		}
	}
	for asset, err := range c.Assets(ctx, client.AssetFilter{}) {
		assert.NoError(n.t, err)
		held.Assets = append(held.Assets, asset)
	}
	file, err := os.ReadFile(n.genesis)
	assert.NoError(n.t, err)
	genesis, err := op.ParseGenesis(file)
	assert.NoError(n.t, err)
	for events := range slices.Chunk(held.Events, len(held.Events)/receiptsPerNode+1) {
		held.Receipts = append(held.Receipts, prove(ctx, c, genesis, events[len(events)-1]))
	}
	return held
}

func prove(ctx context.Context, c *client.Client, genesis op.Genesis, event op.Event) check.Receipt {
	r, err := c.EventReceipt(ctx, event.Asset, event.Version)
	if err != nil {
		return check.Receipt{Proves: event, Failure: err.Error()}
	}
	proven, err := receipt.Verify(r, genesis, receipt.Trust{})
	if err != nil {
		return check.Receipt{Proves: event, Failure: err.Error()}
	}
	return check.Receipt{Proves: *proven.Event}
}

func (n *network) verifyTrail(s *site) check.Trail {
	result := s.command("audit", "verify", "--genesis", n.genesis, "--json")
	var report evidence.Report
	if json.Unmarshal([]byte(result.Stdout), &report) != nil {
		return check.Trail{Failure: result.Stderr}
	}
	return check.Trail{Anchored: report.AnchoredTo, Failure: result.Stderr, Incomplete: strings.Contains(result.Stderr, evidence.ErrMissing.Error())}
}

// retained returns what a new subscriber gets.
func (s *site) retained() map[string]string {
	count, values := s.status().Retained, map[string]string{}
	var c *harness.Client
	s.within(func() { c = harness.Dial(s.t, mqttAddress, harness.Login{}) })
	defer c.Close()
	c.Subscribe("kept/#", 1)
	for len(values) < count {
		p := c.Next()
		values[p.Topic] = string(p.Payload)
	}
	return values
}

// readLog finds the gaps in a node's log, which unlike its audit trail outlasts the next restore.
func readLog(log string, into *check.Node) {
	for text := range strings.Lines(log) {
		var line struct {
			Time, Taken     time.Time
			Msg, Peer, Feed string
			Messages        int
			After           uint64
		}
		switch {
		case json.Unmarshal([]byte(text), &line) != nil:
		case strings.HasPrefix(line.Msg, "restored from a backup"):
			into.Restores = append(into.Restores, check.Restore{Backup: line.Taken, Time: line.Time})
		case strings.HasPrefix(line.Msg, "a gap:"):
			into.Gaps = append(into.Gaps, check.Gap{Peer: line.Peer, Messages: line.Messages, Time: line.Time})
		case strings.HasPrefix(line.Msg, "a peer holds more of our own feed"):
			into.Renumberings = append(into.Renumberings, check.Renumbering{Feed: line.Feed, After: line.After})
		}
	}
}
