package mesh

// This file writes our want-logs: what each peer is told of this node's subscriptions and imports.

import (
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mesh/wantlog"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// told is our want-log for a peer.
type told struct {
	wantlog.Writer
	wishes map[wantlog.Wish]bool // those that stand in it
	stored replayed              // what the last run left, until the mesh starts
}

// Subscribed asks peers for what a subscription needs.
func (m *Mesh) Subscribed(batch *store.Batch, interest *mqtt.Interest) {
	m.batch = batch
	m.router.Subscribed(interest)
	if policy.IsFeed(interest.Filter) && m.feeds.Subscribed(interest.Filter, 1) {
		m.reviseWishes(batch)
	}
}

// Unsubscribed undoes Subscribed.
func (m *Mesh) Unsubscribed(batch *store.Batch, interest *mqtt.Interest) {
	m.batch = batch
	m.router.Unsubscribed(interest)
	if policy.IsFeed(interest.Filter) && m.feeds.Subscribed(interest.Filter, -1) {
		m.reviseWishes(batch)
	}
}

// GroupOnline tells peers whether a shared subscription has a member connected here.
func (m *Mesh) GroupOnline(batch *store.Batch, group string, online bool) {
	m.batch = batch
	m.router.GroupOnline(group, online)
}

func (m *Mesh) tell(to *route.Peer, change route.Change) {
	if p := m.routed[to]; p.told.Log() != nil {
		p.told.Tell(m.batch, wantlog.Routing(change))
	}
}

// resumeTelling goes on with the last run's want-log if it can, and adds only what has changed.
func (p *peer) resumeTelling(batch *store.Batch) {
	last := p.told.stored
	p.told.stored, p.told.wishes = replayed{}, map[wantlog.Wish]bool{}
	if last.log == nil || !last.log.Open() {
		p.mesh.router.Sync(p.route, nil)
		p.told.wishes = p.wishes()
		if p.beginTelling(batch); last.log != nil {
			last.log.Drop(batch)
		}
		return
	}
	var changes []route.Change
	for _, f := range last.facts {
		if f.Kind == wantlog.Route {
			changes = append(changes, f.Change)
		} else {
			p.told.wishes[f.Wish] = true
		}
	}
	p.told.Resume(last.log, last.facts)
	p.tellWishes(batch)
	p.mesh.router.Sync(p.route, changes)
}

// beginTelling starts a new epoch with all that the peer is being told.
func (p *peer) beginTelling(batch *store.Batch) {
	var facts []wantlog.Fact
	for wish := range p.told.wishes {
		facts = append(facts, wantlog.Fact{Wish: wish})
	}
	for _, change := range p.mesh.router.Snapshot(p.route) {
		facts = append(facts, wantlog.Routing(change))
	}
	p.told.Begin(batch, facts)
}

// reviseWishes brings every peer up to date, once for this commit.
func (m *Mesh) reviseWishes(batch *store.Batch) {
	if m.wishesDue || !m.started {
		return
	}
	m.wishesDue = true
	batch.BeforeCommit(func(batch *store.Batch) {
		m.wishesDue = false
		for _, p := range m.allPeers() {
			p.tellWishes(batch)
		}
		m.feeds.Follow(batch)
	})
}

func (p *peer) tellWishes(batch *store.Batch) {
	old, wishes := p.told.wishes, p.wishes()
	// The token comes last, so that the scan which it starts knows of the imports.
	byKind := func(a, b wantlog.Wish) int { return int(a.Kind) - int(b.Kind) }
	for _, wish := range slices.SortedFunc(maps.Keys(wishes), byKind) {
		if !old[wish] {
			p.told.Tell(batch, wantlog.Fact{Wish: wish})
		}
	}
	for wish := range old {
		if !wishes[wish] && wish.Kind != wantlog.Token { // A token replaces the one before.
			p.told.Tell(batch, wantlog.Fact{Wish: wish, Gone: true})
		}
	}
	p.told.wishes = wishes
}

// wishes are all that the peer should be told now, routing aside.
func (p *peer) wishes() map[wantlog.Wish]bool {
	wishes, terms := map[wantlog.Wish]bool{}, p.terms.Load()
	token := slices.Clone(p.state.nonce[:])
	for filter, prefix := range terms.Imports {
		wishes[wantlog.Wish{Kind: wantlog.Import, Text: filter}] = true
		token = record.AppendBytes(record.AppendBytes(token, filter), prefix)
	}
	for filter := range p.mesh.feeds.Filters {
		for _, asked := range terms.Ask(filter) {
			wishes[wantlog.Wish{Kind: wantlog.Feed, Text: asked}] = true
		}
	}
	digest := sha256.Sum256(token)
	wishes[wantlog.Wish{Kind: wantlog.Token, Text: string(digest[:16])}] = true
	return wishes
}
