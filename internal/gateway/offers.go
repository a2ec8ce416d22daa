package gateway

// This file finds the open asks, which are the events that still wait for an addressee to act, and rotates open offers
// among the workers of a service.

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
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	// turnDuration is how long one worker of a shared subscription has an open offer to itself.
	turnDuration = 5 * time.Second
	// rotationInterval is how often the open offers are checked for the end of a turn.
	rotationInterval = time.Second
	// maxRotatedOffers is how many open offers, oldest first, are rotated for one shared subscription.
	maxRotatedOffers = 10_000
)

// openAsks returns the next page of open asks after a seq whose topics the filter may match, or none at the end.
// In each record, Asks holds the addressees who have not yet declined.
func (g *Gateway) openAsks(filter string, after uint64) ([]query.Record, error) {
	root, member, name := splitTopic(filter)
	switch {
	case !isLiteral(member) || !isLiteral(name):
		return g.allOpenAsks(after)
	case root == serviceRoot:
		return g.Ledger.OpenAsks(op.ServiceOf(member, name), after, replayBatch)
	}
	own, err := g.Ledger.OpenAsks(op.Addressee(g.service.toAlias(member+"/"+name)), after, replayBatch)
	if err != nil {
		return nil, err
	}
	members, err := g.Ledger.OpenAsks(op.Addressee(member), after, replayBatch)
	return mergePages(own, members), err
}

// mergePages merges one page from each of two lists that are sorted by seq. It stops where the first of the pages
// ends, because that list's next page may hold records that come before the rest.
func mergePages(a, b []query.Record) []query.Record {
	if len(a) == 0 || len(b) == 0 {
		return append(a, b...)
	}
	lastComplete := min(a[len(a)-1].Seq, b[len(b)-1].Seq)
	both := slices.DeleteFunc(append(a, b...), func(r query.Record) bool { return r.Seq > lastComplete })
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
			continue // If the only addressee had declined, the ask would not be open.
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

// turnOf returns the number by which the broker picks the worker for an offer in a round. It differs between
// consecutive offers and between consecutive rounds.
func turnOf(r *query.Record, round int64) uint64 { return r.Seq + uint64(round) }

// roundAt returns how many turns an offer has had. That depends only on its age, so nothing needs to be stored.
func roundAt(r *query.Record, now time.Time) int64 {
	return max(0, int64(now.Sub(r.Time.Std())/turnDuration))
}

func (g *Gateway) rotateOffers(ctx context.Context) {
	lastRotation := map[string]time.Time{} // for each group that has a worker online
	for {
		select {
		case <-ctx.Done():
			return
		case <-clock.NextTick(rotationInterval):
		}
		var groups map[string]workerGroup
		g.Store.Locked(func() { groups = maps.Clone(g.subscribers.workers) })
		maps.DeleteFunc(lastRotation, func(name string, _ time.Time) bool { return !groups[name].online })
		for name, group := range groups {
			if !group.online {
				continue
			}
			now := time.Now()
			if err := g.rotate(name, group, lastRotation[name], now); err != nil {
				g.Log.Error("cannot read the open offers", "subscription", name, "error", err)
			}
			lastRotation[name] = now
		}
	}
}

// rotate resends the offers that have begun a new turn since the last rotation. The first rotation, for which last is
// zero, also sends the offers that were already open when the group came online.
func (g *Gateway) rotate(name string, group workerGroup, last, now time.Time) error {
	for after, seen := uint64(0), 0; seen < maxRotatedOffers; {
		open, err := g.openAsks(group.filter, after)
		if err != nil || len(open) == 0 {
			return err
		}
		after, seen = open[len(open)-1].Seq, seen+len(open)
		g.Store.Update(func(batch *store.Batch) {
			for i := range open {
				r := &open[i]
				missed := last.IsZero() && r.Seq <= group.onlineAfter
				round := roundAt(r, now)
				if r.Seq <= g.relayed.seq && (missed || round > roundAt(r, last)) {
					g.resendOffer(batch, name, group.filter, r, round, now)
				}
			}
		})
	}
	return nil
}

// resendOffer sends a copy that expires when the turn ends, so that copies do not pile up behind a busy worker.
func (g *Gateway) resendOffer(batch *store.Batch, group, filter string, r *query.Record, round int64, now time.Time) {
	for _, m := range messagesFor(filter, r) {
		m.Audience, m.Expires = groupAudience(group), mqtt.MillisOf(now.Add(turnDuration))
		m.Audience.Turn = turnOf(r, round)
		g.broker.Inject(batch, m)
	}
}
