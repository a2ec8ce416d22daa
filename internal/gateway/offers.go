package gateway

// This file finds what still asks for an answer, and moves open offers on between the workers of a service.

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// offerTurn is how long one worker of a shared subscription has an open offer to itself.
	offerTurn = 5 * time.Second
	// turnCheck is how often the open offers are looked at.
	turnCheck = time.Second
	// maxRotated is how many open offers, oldest first, are kept moving for one shared subscription.
	maxRotated = 10_000
)

// openAsks returns the next events after a seq that still ask someone whom the filter may hear, or none at the end.
// In each, Asks is those who have not yet declined.
func (g *Gateway) openAsks(filter string, after uint64) ([]query.Record, error) {
	root, member, name := levels(filter)
	switch {
	case !literal(member) || !literal(name):
		return g.allOpenAsks(after)
	case root == serviceRoot:
		return g.Ledger.OpenAsks(op.ServiceOf(member, name), after, replayBatch)
	}
	own, err := g.Ledger.OpenAsks(op.Addressee(member+"/"+name), after, replayBatch)
	if err != nil {
		return nil, err
	}
	members, err := g.Ledger.OpenAsks(op.Addressee(member), after, replayBatch)
	return mergePages(own, members), err
}

// mergePages joins a page from each of two lists, as far as both are known.
func mergePages(a, b []query.Record) []query.Record {
	if len(a) == 0 || len(b) == 0 {
		return append(a, b...)
	}
	known := min(a[len(a)-1].Seq, b[len(b)-1].Seq)
	both := slices.DeleteFunc(append(a, b...), func(r query.Record) bool { return r.Seq > known })
	slices.SortFunc(both, func(x, y query.Record) int { return cmp.Compare(x.Seq, y.Seq) })
	return slices.CompactFunc(both, func(x, y query.Record) bool { return x.Seq == y.Seq })
}

func (g *Gateway) allOpenAsks(after uint64) ([]query.Record, error) {
	open, err := g.Ledger.OpenAsks("", after, replayBatch)
	if err != nil {
		return nil, err
	}
	for i, r := range open {
		if len(r.Asks) == 1 {
			continue // Had that one declined, it would not be open.
		}
		latest, err := g.Ledger.Asset(r.Asset)
		if err != nil {
			return nil, err
		}
		var asset op.Asset
		if err := json.Unmarshal(latest.State, &asset); err != nil {
			return nil, err
		}
		if asked, seq := asset.Asks(); seq == r.Seq {
			open[i].Asks = asked
		}
	}
	return open, nil
}

// turn picks the worker for an offer in one round of its life. It spreads offers, and never stays the same.
func turn(r *query.Record, round int64) uint64 { return r.Seq + uint64(round) }

// roundAt counts the turns that an offer has had. Its age alone decides, so nothing is stored.
func roundAt(r *query.Record, now time.Time) int64 {
	return max(0, int64(now.Sub(r.Time.Std())/offerTurn))
}

func (g *Gateway) rotateOffers(ctx context.Context) {
	ticker := time.NewTicker(turnCheck)
	defer ticker.Stop()
	served := map[string]time.Time{} // when each group that has a worker online was last looked at
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		var groups map[string]workGroup
		g.Store.Update(func(*store.Tx) { groups = maps.Clone(g.listeners.workers) })
		maps.DeleteFunc(served, func(name string, _ time.Time) bool { return !groups[name].online })
		for name, group := range groups {
			if !group.online {
				continue
			}
			now := time.Now()
			if err := g.rotate(name, group, served[name], now); err != nil {
				g.Log.Error("cannot read the open offers", "subscription", name, "error", err)
			}
			served[name] = now
		}
	}
}

// rotate offers again what has begun a new turn since the last look. At the first look, it offers what was already
// open when the group came online.
func (g *Gateway) rotate(name string, group workGroup, last, now time.Time) error {
	for after, seen := uint64(0), 0; seen < maxRotated; {
		open, err := g.openAsks(group.filter, after)
		if err != nil || len(open) == 0 {
			return err
		}
		after, seen = open[len(open)-1].Seq, seen+len(open)
		g.Store.Update(func(tx *store.Tx) {
			for i := range open {
				r := &open[i]
				missed := last.IsZero() && r.Seq <= group.since
				if round := roundAt(r, now); r.Seq <= g.relayed.seq && (missed || round > roundAt(r, last)) {
					g.offerAgain(tx, name, group.filter, r, round, now)
				}
			}
		})
	}
	return nil
}

// offerAgain lets its copy expire with the turn, so that copies do not pile up behind a busy worker.
func (g *Gateway) offerAgain(tx *store.Tx, group, filter string, r *query.Record, round int64, now time.Time) {
	for _, m := range messagesFor(filter, r) {
		m.Audience, m.Expires = onlyGroup(group), mqtt.MillisOf(now.Add(offerTurn))
		m.Audience.Turn = turn(r, round)
		g.Broker.Inject(tx, m)
	}
}
