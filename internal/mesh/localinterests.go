package mesh

// This file writes this node's want-logs, which announce its subscriptions and imports to each peer.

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

// localInterests is the want-log that this node writes for a peer.
type localInterests struct {
	wantlog.Writer
	wants  map[wantlog.Want]bool // the wants that are in force in it
	stored replayedLog           // what the last run left, until the mesh starts
}

// Subscribed announces a subscription to the peers that need to know of it.
func (m *Mesh) Subscribed(batch *store.Batch, interest *mqtt.Interest) {
	m.batch = batch
	m.router.Subscribed(interest)
	if policy.IsFeed(interest.Filter) && m.feeds.Subscribed(interest.Filter, 1) {
		m.scheduleWantsUpdate(batch)
	}
}

// Unsubscribed undoes Subscribed.
func (m *Mesh) Unsubscribed(batch *store.Batch, interest *mqtt.Interest) {
	m.batch = batch
	m.router.Unsubscribed(interest)
	if policy.IsFeed(interest.Filter) && m.feeds.Subscribed(interest.Filter, -1) {
		m.scheduleWantsUpdate(batch)
	}
}

// GroupOnline tells peers whether a shared subscription has a member connected here.
func (m *Mesh) GroupOnline(batch *store.Batch, group string, online bool) {
	m.batch = batch
	m.router.GroupOnline(group, online)
}

func (m *Mesh) announce(to *route.Peer, change route.Change) {
	if p := m.peersByRoute[to]; p.localInterests.Log() != nil {
		p.localInterests.Append(m.batch, wantlog.Routing(change))
	}
}

// resumeWantLog continues the last run's want-log if it can, and appends only what has changed.
func (p *peer) resumeWantLog(batch *store.Batch) {
	last := p.localInterests.stored
	p.localInterests.stored, p.localInterests.wants = replayedLog{}, map[wantlog.Want]bool{}
	if last.log == nil || !last.log.Open() {
		p.mesh.router.Sync(p.route, nil)
		p.localInterests.wants = p.currentWants()
		p.beginWantLog(batch)
		if last.log != nil {
			last.log.Drop(batch)
		}
		return
	}
	var changes []route.Change
	for _, f := range last.facts {
		if f.Kind == wantlog.Route {
			changes = append(changes, f.Change)
		} else {
			p.localInterests.wants[f.Want] = true
		}
	}
	p.localInterests.Resume(last.log, last.facts)
	p.announceWants(batch)
	p.mesh.router.Sync(p.route, changes)
}

// beginWantLog starts a new epoch with a snapshot of all that is announced to the peer.
func (p *peer) beginWantLog(batch *store.Batch) {
	var facts []wantlog.Fact
	for want := range p.localInterests.wants {
		facts = append(facts, wantlog.Fact{Want: want})
	}
	for _, change := range p.mesh.router.Snapshot(p.route) {
		facts = append(facts, wantlog.Routing(change))
	}
	p.localInterests.Begin(batch, facts)
}

// scheduleWantsUpdate announces changed wants to every peer, once, just before this batch is committed.
func (m *Mesh) scheduleWantsUpdate(batch *store.Batch) {
	if m.wantsDue || !m.started {
		return
	}
	m.wantsDue = true
	batch.BeforeCommit(func(batch *store.Batch) {
		m.wantsDue = false
		for _, p := range m.allPeers() {
			p.announceWants(batch)
		}
		m.feeds.UpdateWants()
	})
}

func (p *peer) announceWants(batch *store.Batch) {
	old, wants := p.localInterests.wants, p.currentWants()
	// The token comes last, so that the scan which it starts knows of the imports.
	byKind := func(a, b wantlog.Want) int { return int(a.Kind) - int(b.Kind) }
	for _, want := range slices.SortedFunc(maps.Keys(wants), byKind) {
		if !old[want] {
			p.localInterests.Append(batch, wantlog.Fact{Want: want})
		}
	}
	for want := range old {
		if !wants[want] && want.Kind != wantlog.Token { // A token replaces the one before.
			p.localInterests.Append(batch, wantlog.Fact{Want: want, Gone: true})
		}
	}
	p.localInterests.wants = wants
}

// currentWants returns the facts that the peer should hold now, apart from those of the router.
func (p *peer) currentWants() map[wantlog.Want]bool {
	wants, terms := map[wantlog.Want]bool{}, p.terms.Load()
	token := slices.Clone(p.state.nonce[:])
	for filter, prefix := range terms.Imports {
		wants[wantlog.Want{Kind: wantlog.Import, Text: filter}] = true
		token = record.AppendBytes(record.AppendBytes(token, filter), prefix)
	}
	for filter := range p.mesh.feeds.Filters {
		for _, asked := range terms.RemoteFilters(filter) {
			wants[wantlog.Want{Kind: wantlog.Feed, Text: asked}] = true
		}
	}
	digest := sha256.Sum256(token)
	wants[wantlog.Want{Kind: wantlog.Token, Text: string(append(digest[:tokenDigestBytes], p.mesh.features()))}] = true
	return wants
}
