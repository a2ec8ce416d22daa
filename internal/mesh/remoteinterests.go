package mesh

// This file reads a peer's want-log.

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mesh/wantlog"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// maxWantBytes bounds the memory of a peer's imports and wanted feeds.
const maxWantBytes = 64 << 20

// factStepBytes is about how much is added to the routing table each time the store's lock is taken.
const factStepBytes = 64 << 10

// remoteInterests is a peer's want-log, and the facts in it that are not the router's.
type remoteInterests struct {
	log     *logstore.Log // the epoch that is in force; nil until a complete one has arrived
	pending *logstore.Log // the next, while its snapshot arrives
	wantSet
}

// wantSet holds the imports and the feeds that a peer has announced, and its token.
type wantSet struct {
	filters match.Tree[bool] // of imports and of feeds, which cannot match the same name
	bytes   int
	token   string
}

func (w *wantSet) matches(name string) bool {
	var found [4]*bool
	return len(w.filters.Match(name, found[:0])) > 0
}

func (r *remoteInterests) wantsFeed(name string) bool { return r.matches(name) }

// imports reports whether the peer has said that it lets a topic in.
func (p *peer) imports(name string) bool {
	return p.remoteInterests.log != nil && (p.isSibling() || p.remoteInterests.matches(name))
}

func (w *wantSet) apply(f wantlog.Fact) error {
	switch known := w.filters.Get(f.Text) != nil; {
	case f.Kind == wantlog.Token:
		w.token = f.Text
	case f.Gone && known:
		w.filters.Delete(f.Text)
		w.bytes -= f.Cost()
	case f.Gone, known:
	case w.bytes+f.Cost() > maxWantBytes:
		return fmt.Errorf("%w: its imports and feeds would take over %d bytes", route.ErrTooMuch, maxWantBytes)
	default:
		w.filters.Ensure(f.Text)
		w.bytes += f.Cost()
	}
	return nil
}

func (r *remoteInterests) drop(batch *store.Batch) {
	for _, l := range []*logstore.Log{r.log, r.pending} {
		if l != nil {
			l.Drop(batch)
		}
	}
}

// applyWantLog stores an entry of the peer's want-log, and applies it unless it is part of an incomplete snapshot.
func (pl *peerLink) applyWantLog(e *aop.Entry) error {
	p := pl.peer
	facts, err := wantlog.Facts(&e.Entry)
	if err != nil {
		return err
	}
	if e.Entry.Bytes > wantlog.MaxBytes {
		return fmt.Errorf("%w: its want-log has passed %d bytes", route.ErrTooMuch, wantlog.MaxBytes)
	}
	var continuesLog bool
	pl.mesh.store.Locked(func() { continuesLog = p.remoteInterests.continuedBy(e) })
	if continuesLog {
		err := p.applyFacts(facts, &p.remoteInterests.wantSet)
		p.advanceRouter()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(facts, func(f wantlog.Fact) bool { return f.Kind != wantlog.Route }) {
			p.mesh.update(p.checkRetainedSync)
			p.updateFeedOffers()
		}
	}
	var complete *logstore.Log
	pl.mesh.update(func(batch *store.Batch) {
		l := p.remoteEpoch(batch, e.Log)
		var accepted bool
		accepted, err = classifyAppend(e.Log, l.Accept(batch, &e.Entry))
		pl.completeAfterSync(batch, accepted)
		if accepted && wantlog.IsComplete(e.Entry.Seal) && l == p.remoteInterests.pending {
			complete = l
		}
	})
	if complete == nil {
		return err
	}
	return p.loadSnapshot(complete)
}

// continuedBy reports whether an entry is the next one of the epoch that is in force.
func (r *remoteInterests) continuedBy(e *aop.Entry) bool {
	if r.log == nil || r.log.ID() != e.Log {
		return false
	}
	staged := r.log.Staged()
	return staged.Fork == nil && e.Entry.Follows(staged.Head.Position) == nil
}

// remoteEpoch returns our copy of an epoch of the peer's want-log. A new epoch replaces the pending one.
func (p *peer) remoteEpoch(batch *store.Batch, id siglog.ID) *logstore.Log {
	r, l := &p.remoteInterests, p.mesh.logs.Copy(batch, id)
	if l != r.log && l != r.pending {
		if r.pending != nil {
			r.pending.Drop(batch)
		}
		r.pending = l
	}
	return l
}

// applyFacts applies facts to the router and to a set of wants, up to the first that passes a limit. It takes the
// store's lock for one short step at a time.
func (p *peer) applyFacts(facts []wantlog.Fact, wants *wantSet) (err error) {
	for len(facts) > 0 && err == nil {
		p.mesh.update(func(*store.Batch) {
			for cost := 0; len(facts) > 0 && err == nil && cost < factStepBytes; facts = facts[1:] {
				f := facts[0]
				if f.Kind == wantlog.Route {
					cost += f.Change.Cost()
					err = p.mesh.router.Apply(p.route, f.Change)
				} else {
					cost += f.Cost()
					err = wants.apply(f)
				}
			}
		})
	}
	return err
}

// advanceRouter does the work that applied facts have left to the router, also in short steps.
func (p *peer) advanceRouter() {
	for more := true; more; {
		p.mesh.update(func(*store.Batch) { more = p.mesh.router.Advance(p.route) })
	}
}

// updateFeedOffers follows a change to the feeds that the peer wants.
func (p *peer) updateFeedOffers() {
	if pl := p.link.Load(); pl != nil {
		p.mesh.feeds.UpdateOffers(&pl.feeds)
	}
}

// loadSnapshot reads an epoch that has become complete, and puts it in force. One that is too large is dropped.
func (p *peer) loadSnapshot(l *logstore.Log) error {
	if err := p.mesh.store.Sync(context.Background()); err != nil {
		return err
	}
	next := replayedLog{log: l}
	err := next.replay()
	if err == nil {
		err = p.installSnapshot(next)
	}
	if err != nil {
		p.mesh.update(func(batch *store.Batch) {
			l.Drop(batch)
			p.remoteInterests.pending = nil
		})
	}
	return err
}

// installSnapshot replaces all that the peer has announced. The old facts stay in force until the new ones are, so no
// message falls between the two. If the new ones pass a limit, the peer is left with none.
func (p *peer) installSnapshot(next replayedLog) error {
	router := p.mesh.router
	p.mesh.store.Locked(func() { router.BeginSnapshot(p.route) })
	installed := remoteInterests{log: next.log}
	err := p.applyFacts(next.facts, &installed.wantSet)
	p.mesh.store.Locked(func() {
		if err != nil {
			installed = remoteInterests{}
			router.BeginSnapshot(p.route) // It stays empty.
		}
		router.EndSnapshot(p.route)
	})
	p.advanceRouter()
	p.mesh.update(func(batch *store.Batch) {
		if p.remoteInterests.log != nil {
			p.remoteInterests.log.Drop(batch)
		}
		p.remoteInterests = installed
		if err == nil {
			p.checkRetainedSync(batch)
		}
	})
	p.updateFeedOffers()
	return err
}
