package check

// This file checks the ledger, and the proofs that rest on it.

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

func (c *checker) events() []op.Event { return c.reference.Events }

func (c *checker) holds(e op.Event) bool {
	return e.Seq > 0 && e.Seq <= uint64(len(c.events())) && reflect.DeepEqual(committed(c.events()[e.Seq-1]), committed(e))
}

// committed leaves out what a node adds to an event for one caller.
func committed(e op.Event) op.Event {
	for _, set := range []*op.PrivateSet{&e.Private, &e.Files} {
		*set = maps.Clone(*set)
		for name, p := range *set {
			p.Value, p.Salt, p.Missing, p.Erased = nil, op.Hash{}, false, p.Erased && e.Op == op.Erase
			(*set)[name] = p
		}
	}
	return e
}

func (c *checker) checkLedger() {
	c.Counts.Events = len(c.events())
	for _, n := range c.Nodes {
		kept := slices.DeleteFunc(slices.Clone(n.Events), func(e op.Event) bool { return e.Seq <= n.Status.PrunedTo })
		if i := slices.IndexFunc(n.Events, func(e op.Event) bool { return !c.holds(e) }); i >= 0 {
			c.breach(NoFork, "event %d differs between %s and %s", n.Events[i].Seq, n.Name, c.reference.Name)
		} else if count := int(n.Status.PrunedTo) + len(kept); count != len(c.events()) {
			c.breach(NoFork, "%s has or has pruned %d events, and %s has %d", n.Name, count, c.reference.Name, len(c.events()))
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
	c.checkPruning()
	c.checkRules()
}

// checkPruning relies on the ledger's time, which a minority of wrong clocks cannot put ahead.
func (c *checker) checkPruning() {
	for _, s := range c.States {
		if s.PrunedTo == 0 || s.PrunedTo > uint64(len(c.events())) {
			continue
		}
		keep, age := c.nodes[s.Node].KeepEvents, s.Time.Sub(c.events()[s.PrunedTo-1].Time.Std())
		if keep == 0 || age < keep {
			c.breach(Pruning, "%s had pruned event %d at the age of %s, and its keep_events is %s", s.Node, s.PrunedTo, age, keep)
		}
	}
	for _, n := range c.Nodes {
		c.Counts.Pruned += n.Status.PrunedTo
	}
}

func (c *checker) checkRules() {
	want := c.reference.Status
	for _, n := range c.Nodes {
		if s := n.Status; s.Rules != want.Rules || s.RulesSince != want.RulesSince || c.Upgraded && s.Rules != op.Rules {
			c.breach(Upgrade, "%s has rules %d since height %d, and %s %d since %d", n.Name, s.Rules, s.RulesSince, c.reference.Name, want.Rules, want.RulesSince)
		}
	}
	for _, e := range c.events() {
		if c.predatesUpgrade(e) {
			c.Counts.EventsBeforeUpgrade++
		}
	}
}

func (c *checker) predatesUpgrade(e op.Event) bool { return e.Height < c.reference.Status.RulesSince }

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

// checkCustody leaves the assets that were exported to checkLink.
func (c *checker) checkCustody() {
	assets, exported := map[string]custody{}, exportedIn(c.events())
	for _, e := range c.events() {
		if exported[e.Asset] {
			continue
		}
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
			if !exported[a.Asset] {
				held[a.Asset] = custody{a.Holder, a.Offer != nil, a.Version}
			}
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

// asServed adds to a proven event what a receipt does not cover under rules 1.
func (c *checker) asServed(e op.Event) op.Event {
	if c.predatesUpgrade(e) && e.Seq > 0 && e.Seq <= uint64(len(c.events())) {
		served := c.events()[e.Seq-1]
		e.Type, e.State, e.Holder, e.PreviousHolder = served.Type, served.State, served.Holder, served.PreviousHolder
	}
	return e
}

func (c *checker) checkProofs() {
	for _, n := range c.Nodes {
		for _, r := range n.Receipts {
			if c.Counts.Receipts++; r.Failure != "" || !c.holds(c.asServed(r.Proves)) {
				c.breach(Receipts, "%s gave a receipt that does not prove the ledger's event %d: %s", n.Name, r.Proves.Seq, r.Failure)
			}
		}
		c.Counts.AuditRecords += n.Trail.Anchored
		if excused := n.Trail.Incomplete && len(n.Restores) > 0; n.Trail.Anchored == 0 || n.Trail.Failure != "" && !excused {
			c.breach(Trails, "the trail of %s has %d anchored records: %s", n.Name, n.Trail.Anchored, n.Trail.Failure)
		}
	}
}
