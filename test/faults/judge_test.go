//go:build interop && linux

package faults

// This file asks the nodes what they have recorded and what they hold, for the checker.

import (
	"context"
	"encoding/json"
	"iter"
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
	if n.far != nil {
		n.await("the last crossings", append(n.without(), n.far), func(s node.Status) bool {
			return len(s.Ledger.Links) == 1 && s.Ledger.Links[0].Outgoing+s.Ledger.Links[0].Incoming == 0
		})
	}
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
			if n.far != nil {
				nodes[i].Entities = s.entities()
				l.findSecrets(s, &nodes[i])
			}
		}
		var abroad *check.Node
		if n.far != nil {
			abroad = new(n.far.ledger())
		}
		l.note(func(h *check.History) {
			h.Nodes, h.Abroad = nodes, abroad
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
	held := s.ledger()
	held.Retained = s.retained()
	readLog(s.logs(), &held)
	genesis := assert.Must(op.ParseGenesis(assert.Must(os.ReadFile(n.genesis))))
	for events := range slices.Chunk(held.Events, len(held.Events)/receiptsPerNode+1) {
		event := events[0]
		proven, err := prove(ctx, s.client(""), genesis, event)
		switch {
		case err == nil:
			held.Receipts = append(held.Receipts, check.Receipt{Proves: *proven.Event})
		case client.Code(err) != op.Pruned || s.status().Ledger.PrunedTo < event.Seq:
			held.Receipts = append(held.Receipts, check.Receipt{Proves: event, Failure: err.Error()})
		}
	}
	// A node that prunes may have no event left, and must still prove the present.
	state, err := s.client("").StateReceipt(ctx, "tally-"+s.name)
	if err == nil {
		_, err = receipt.Verify(state, genesis, receipt.Trust{})
	}
	if err != nil {
		held.Receipts = append(held.Receipts, check.Receipt{Failure: "of a state: " + err.Error()})
	}
	return held
}

// ledger reads again if the node has pruned between two pages, or another replica has taken over.
func (s *site) ledger() check.Node {
	held, c := check.Node{Name: s.name, Member: s.member, KeepEvents: s.keepEvents}, s.client("")
	assert.Eventually(s.t, "the ledger of "+s.name, func() bool {
		return collect(c.Events(s.t.Context(), client.EventFilter{}), &held.Events) && collect(c.Assets(s.t.Context(), client.AssetFilter{}), &held.Assets)
	})
	held.Status = s.status().Ledger
	return held
}

func collect[T any](items iter.Seq2[T, error], into *[]T) (whole bool) {
	*into = nil
	for item, err := range items {
		if err != nil {
			return false
		}
		*into = append(*into, item)
	}
	return true
}

func prove(ctx context.Context, c *client.Client, genesis op.Genesis, event op.Event) (*receipt.Proven, error) {
	r, err := c.EventReceipt(ctx, event.Asset, event.Version)
	if err != nil {
		return nil, err
	}
	return receipt.Verify(r, genesis, receipt.Trust{})
}

func (n *network) verifyTrail(s *site) check.Trail {
	result := s.command("audit", "verify", "--genesis", n.genesis, "--json")
	var report evidence.Report
	if json.Unmarshal([]byte(result.Stdout), &report) != nil {
		return check.Trail{Failure: result.Stderr}
	}
	return check.Trail{Anchored: report.AnchoredTo, Failure: result.Stderr, Incomplete: strings.Contains(result.Stderr, evidence.ErrMissing.Error())}
}

// retained returns what a new subscriber gets, less the entities that are published.
func (s *site) retained() map[string]string {
	count, values := s.status().Retained, map[string]string{}
	var c *harness.Client
	s.within(func() { c = harness.Dial(s.t, mqttAddress, harness.Login{}) })
	defer c.Close()
	c.Subscribe("#", 1)
	for range count {
		if p := c.Next(); strings.HasPrefix(p.Topic, "kept/") {
			values[p.Topic] = string(p.Payload)
		}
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
