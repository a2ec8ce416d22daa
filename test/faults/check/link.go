package check

// This file checks the assets that cross between two networks. It compares no times, since their clocks differ.

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
)

func exportedIn(events []op.Event) map[string]bool {
	exported := map[string]bool{}
	for _, e := range events {
		if e.Op == op.Export {
			exported[e.Asset] = true
		}
	}
	return exported
}

// checkLink takes every asset that crosses to have been created at home.
func (c *checker) checkLink() {
	if c.Abroad == nil {
		return
	}
	c.checkExports(c.reference, c.Abroad)
	c.checkExports(c.Abroad, c.reference)
	exported, abroad := slices.Sorted(maps.Keys(exportedIn(c.events()))), liveOn(c.Abroad)
	for _, n := range c.Nodes {
		home := liveOn(&n)
		for _, id := range exported {
			if there := abroad[id+"@"+c.reference.Status.Network]; home[id] == there {
				c.breach(OneNetwork, "whether %s is live is %t on both %s and %s", id, there, n.Name, c.Abroad.Name)
			}
		}
	}
}

func liveOn(n *Node) map[string]bool {
	live := map[string]bool{}
	for _, a := range n.Assets {
		live[a.Asset] = !a.Closed && a.Export == nil && !a.Arriving()
	}
	return live
}

// checkExports expects each export to lock its asset, and to end as the other network has decided.
func (c *checker) checkExports(from, to *Node) {
	accepted, locked := acceptedExports(to.Events), map[string]uint64{}
	for _, e := range from.Events {
		export := locked[e.Asset]
		switch {
		case export == 0:
			if e.Op == op.Export {
				locked[e.Asset] = e.Seq
			}
			continue
		case e.Op == op.Moved && accepted[export]:
			c.Counts.Crossed++
		case e.Op == op.ExportFailed && !accepted[export]:
			c.Counts.NotCrossed++
		default:
			c.breach(OneNetwork, "on %s, event %d exported %s and event %d is %s; whether %s accepted it is %t",
				from.Name, export, e.Asset, e.Seq, e.Op, to.Name, accepted[export])
		}
		delete(locked, e.Asset)
	}
	for id, export := range locked {
		c.breach(OneNetwork, "on %s, %s is still locked by event %d", from.Name, id, export)
	}
}

// acceptedExports returns the seqs that those exports have in the other network.
func acceptedExports(events []op.Event) map[uint64]bool {
	accepted, offered := map[uint64]bool{}, map[string]uint64{}
	for _, e := range events {
		var arrival op.Arrival
		if e.Op == op.Import && json.Unmarshal(e.Body, &arrival) == nil {
			offered[e.Asset] = arrival.Seq
		} else if e.Op == op.Accept {
			accepted[offered[e.Asset]] = true
		}
	}
	return accepted
}
