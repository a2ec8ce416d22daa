package check

// This file checks the ledger, and the proofs that rest on it.

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// events are those of the first node, against which all others are held.
func (c *checker) events() []op.Event { return c.Nodes[0].Events }

func (c *checker) holds(e op.Event) bool {
	return e.Seq > 0 && e.Seq <= uint64(len(c.events())) && reflect.DeepEqual(c.events()[e.Seq-1], e)
}

func (c *checker) checkLedger() {
	c.Counts.Events = len(c.events())
	for _, n := range c.Nodes {
		differs := slices.IndexFunc(n.Events, func(e op.Event) bool { return !c.holds(e) })
		if differs >= 0 || len(n.Events) != len(c.events()) {
			c.breach(NoFork, "%s has %d events, and %s %d; the first to differ is %d", n.Name, len(n.Events), c.Nodes[0].Name, len(c.events()), differs+1)
		}
	}
	for _, e := range c.Answers {
		if !c.holds(e) {
			c.breach(OpsKept, "op %s was answered with event %d, which the ledger lacks", e.OpID, e.Seq)
		}
	}
	c.checkStates()
	c.checkOps()
	c.checkCustody()
	c.checkEvidence()
}

func (c *checker) checkStates() {
	first, compared := map[int64]State{}, map[int64]bool{}
	for _, s := range c.States {
		switch other, seen := first[s.Height]; {
		case !seen:
			first[s.Height] = s
		case s.Hash != other.Hash:
			c.breach(NoFork, "at height %d, %s showed the hash %s and %s %s", s.Height, other.Node, other.Hash, s.Node, s.Hash)
		case s.Node != other.Node:
			compared[s.Height] = true
		}
	}
	c.Counts.HeightsCompared = len(compared)
}

// checkOps treats the ledger as a subscriber to the ops that were sent by MQTT. They have no op_id, so that nothing
// but the journal keeps them from taking effect twice.
func (c *checker) checkOps() {
	ledger, taken := Subscriber{Name: "the ledger", Filter: "$asset/#"}, map[string]bool{}
	for _, e := range c.events() {
		var body struct{ Message string }
		if json.Unmarshal(e.Body, &body) == nil && body.Message != "" {
			ledger.Got = append(ledger.Got, Delivery{ID: body.Message, Topic: "$asset/" + e.Asset + "/" + string(e.Op), Time: e.Time.Std()})
		}
		key := string(e.Actor) + " " + e.OpID
		if e.OpID != "" && taken[key] {
			c.breach(OpsOnce, "event %d repeats op %s", e.Seq, key)
		}
		taken[key] = true
	}
	c.checkDeliveries(&ledger, terms{OpsKept, OpsOnce, OpsKept, new(int), &c.Counts.OpsLostInGaps, false})
}

// custody is an asset as its events leave it. Offers are to every actor, and have no lease.
type custody struct {
	holder  op.Actor
	offered bool
	version uint64
}

func (c *checker) checkCustody() {
	assets := map[string]custody{}
	for _, e := range c.events() {
		a := assets[e.Asset]
		allowed := e.Actor == a.holder
		switch e.Op {
		case op.Create:
			allowed, a.holder = a.version == 0, e.Actor
		case op.Offer:
			a.offered = true
		case op.Withdraw:
			a.offered = false
		case op.Accept:
			allowed, a.holder, a.offered = a.offered, e.Actor, false
			c.Counts.Handovers++
		}
		if a.version++; !allowed || e.Version != a.version {
			c.breach(OneHolder, "event %d is %s by %s at version %d, and %s was %+v", e.Seq, e.Op, e.Actor, e.Version, e.Asset, assets[e.Asset])
		}
		assets[e.Asset] = a
	}
	for _, n := range c.Nodes {
		held := map[string]custody{}
		for _, a := range n.Assets {
			held[a.Asset] = custody{a.Holder, a.Offer != nil, a.Version}
		}
		if !reflect.DeepEqual(held, assets) {
			c.breach(OneHolder, "%s has the assets %+v, and the events give %+v", n.Name, held, assets)
		}
	}
}

// checkEventStream expects every event once. A restored node goes back to where its backup was.
func (c *checker) checkEventStream(s *Subscriber) {
	var newest uint64
	last := map[uint64]time.Time{}
	for _, d := range s.Got {
		switch seq := d.Event.Seq; {
		case !c.holds(*d.Event):
			c.breach(NoFork, "%s got an event %d that the ledger lacks", s.Name, seq)
		case seq > newest+1, seq <= newest && !c.restored(s.Node, last[seq], d.Time):
			c.breach(EventStreams, "%s got event %d after %d", s.Name, seq, newest)
		}
		newest, last[d.Event.Seq] = max(newest, d.Event.Seq), d.Time
	}
	if newest < uint64(len(c.events())) {
		c.breach(EventStreams, "%s got %d of %d events", s.Name, newest, len(c.events()))
	}
}

func (c *checker) checkEvidence() {
	c.Counts.DoubleSignings = len(c.Nodes[0].Status.Evidence)
	for _, n := range c.Nodes {
		if c.Twin != "" && len(n.Status.Evidence) == 0 {
			c.breach(Evidence, "%s has no evidence against %s", n.Name, c.Twin)
		}
		for _, e := range n.Status.Evidence {
			if e.Node != c.Twin {
				c.breach(Evidence, "%s says that %s signed twice at height %d", n.Name, e.Node, e.Height)
			}
		}
	}
}

func (c *checker) checkProofs() {
	for _, n := range c.Nodes {
		for _, r := range n.Receipts {
			if c.Counts.Receipts++; r.Failure != "" || !c.holds(r.Proves) {
				c.breach(Receipts, "%s gave a receipt that does not prove the ledger's event %d: %s", n.Name, r.Proves.Seq, r.Failure)
			}
		}
		c.Counts.AuditRecords += n.Trail.Anchored
		if excused := n.Trail.Incomplete && len(n.Restores) > 0; n.Trail.Anchored == 0 || n.Trail.Failure != "" && !excused {
			c.breach(Trails, "the trail of %s has %d anchored records: %s", n.Name, n.Trail.Anchored, n.Trail.Failure)
		}
	}
}
