package mesh

// This file reads a peer's want-log.

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mesh/wantlog"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// maxWantBytes bounds the memory of a peer's imports and wanted feeds.
const maxWantBytes = 64 << 20

// remoteInterests is a peer's want-log, and what it says besides routing.
type remoteInterests struct {
	log     *logstore.Log // the epoch that we go by; nil until a whole one has come
	pending *logstore.Log // the next, while its snapshot arrives
	wantSet
}

type wantSet struct {
	filters match.Tree[bool] // of imports and of feeds, which cannot match the same name
	bytes   int
	token   string
}

func (w *wantSet) matches(name string) bool {
	var found [4]*bool
	return len(w.filters.Match(name, found[:0])) > 0
}

func (h *remoteInterests) wantsFeed(name string) bool { return h.matches(name) }

// imports reports whether the peer has said that it lets a topic in.
func (p *peer) imports(name string) bool {
	return p.remoteInterests.log != nil && (p.Member == p.mesh.opt.Member || p.remoteInterests.matches(name))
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

func (h *remoteInterests) drop(batch *store.Batch) {
	for _, l := range []*logstore.Log{h.log, h.pending} {
		if l != nil {
			l.Drop(batch)
		}
	}
}

// applyFacts applies facts, up to the first that is one too many.
func (p *peer) applyFacts(batch *store.Batch, facts []wantlog.Fact) (err error) {
	wantsChanged := false
	for i := 0; i < len(facts) && err == nil; i++ {
		if f := facts[i]; f.Kind == wantlog.Route {
			err = p.mesh.router.Apply(p.route, f.Change)
		} else {
			wantsChanged, err = true, p.remoteInterests.apply(f)
		}
	}
	for p.mesh.router.Advance(p.route) {
	}
	if wantsChanged {
		p.checkRetainedSync(batch)
		if p.established != nil {
			p.mesh.feeds.UpdateOffers(&p.established.feeds)
		}
	}
	return err
}

// replaceRemoteInterests goes over to another epoch in one step, so that no message falls between the two.
func (p *peer) replaceRemoteInterests(batch *store.Batch, next replayedLog) error {
	if p.remoteInterests.log != nil {
		p.remoteInterests.log.Drop(batch)
	}
	p.remoteInterests = remoteInterests{log: next.log}
	p.mesh.router.BeginSnapshot(p.route)
	p.mesh.router.EndSnapshot(p.route)
	for p.mesh.router.Advance(p.route) {
	}
	return p.applyFacts(batch, next.facts)
}

// applyWantLog stores an entry of the peer's want-log, and acts on it unless it is part of a snapshot.
func (pl *peerLink) applyWantLog(e *aop.Entry) error {
	facts, err := wantlog.Facts(&e.Entry)
	if err != nil {
		return err
	}
	if e.Entry.Bytes > wantlog.MaxBytes {
		return fmt.Errorf("%w: its want-log has passed %d bytes", route.ErrTooMuch, wantlog.MaxBytes)
	}
	var whole *logstore.Log
	pl.mesh.update(func(batch *store.Batch) {
		var accepted bool
		accepted, err = classifyAppend(e.Log, pl.peer.storeWantLogEntry(batch, e, facts))
		pl.completeAfterSync(batch, accepted)
		if accepted && wantlog.IsComplete(e.Entry.Seal) && pl.mesh.logs.Find(e.Log) == pl.peer.remoteInterests.pending {
			whole = pl.peer.remoteInterests.pending
		}
	})
	if whole == nil {
		return err
	}
	return pl.peer.installSnapshot(whole)
}

func (p *peer) storeWantLogEntry(batch *store.Batch, e *aop.Entry, facts []wantlog.Fact) error {
	h, l := &p.remoteInterests, p.mesh.logs.Copy(batch, e.Log)
	if l != h.log {
		if h.pending != nil && h.pending != l {
			h.pending.Drop(batch)
		}
		h.pending = l
	} else if head := l.Staged(); head.Fork == nil && e.Entry.Follows(head.Head.Position) == nil {
		if err := p.applyFacts(batch, facts); err != nil {
			return err
		}
	}
	return l.Accept(batch, &e.Entry)
}

// installSnapshot goes over to an epoch that has become whole. One that is too large is not kept.
func (p *peer) installSnapshot(l *logstore.Log) error {
	if err := p.mesh.store.Sync(context.Background()); err != nil {
		return err
	}
	next := replayedLog{log: l}
	err := next.replay()
	p.mesh.update(func(batch *store.Batch) {
		if err == nil {
			err = p.replaceRemoteInterests(batch, next)
		}
		if errors.Is(err, route.ErrTooMuch) && p.remoteInterests.log == l {
			_ = p.replaceRemoteInterests(batch, replayedLog{})
		} else if err != nil {
			l.Drop(batch)
			p.remoteInterests.pending = nil
		}
	})
	return err
}
