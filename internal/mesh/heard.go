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

// maxWishBytes bounds the memory of a peer's imports and wanted feeds.
const maxWishBytes = 64 << 20

// heard is a peer's want-log, and what it says besides routing.
type heard struct {
	log    *logstore.Log // the epoch that we go by; nil until a whole one has come
	coming *logstore.Log // the next, while its snapshot arrives
	wishes
}

type wishes struct {
	filters match.Tree[bool] // of imports and of feeds, which cannot match the same name
	bytes   int
	token   string
}

func (w *wishes) matches(name string) bool {
	var found [4]*bool
	return len(w.filters.Match(name, found[:0])) > 0
}

func (h *heard) wantsFeed(name string) bool { return h.matches(name) }

// imports reports whether the peer has said that it lets a topic in.
func (p *peer) imports(name string) bool {
	return p.heard.log != nil && (p.Member == p.mesh.opt.Member || p.heard.matches(name))
}

func (w *wishes) apply(f wantlog.Fact) error {
	switch known := w.filters.Get(f.Text) != nil; {
	case f.Kind == wantlog.Token:
		w.token = f.Text
	case f.Gone && known:
		w.filters.Delete(f.Text)
		w.bytes -= f.Cost()
	case f.Gone, known:
	case w.bytes+f.Cost() > maxWishBytes:
		return fmt.Errorf("%w: its imports and feeds would take over %d bytes", route.ErrTooMuch, maxWishBytes)
	default:
		w.filters.Ensure(f.Text)
		w.bytes += f.Cost()
	}
	return nil
}

func (h *heard) drop(batch *store.Batch) {
	for _, l := range []*logstore.Log{h.log, h.coming} {
		if l != nil {
			l.Drop(batch)
		}
	}
}

// hear applies facts, up to the first that is one too many.
func (p *peer) hear(batch *store.Batch, facts []wantlog.Fact) (err error) {
	wished := false
	for i := 0; i < len(facts) && err == nil; i++ {
		if f := facts[i]; f.Kind == wantlog.Route {
			err = p.mesh.router.Apply(p.route, f.Change)
		} else {
			wished, err = true, p.heard.apply(f)
		}
	}
	if wished {
		if p.reviewRetained(batch); p.linked != nil {
			p.mesh.feeds.Review(&p.linked.feeds)
		}
	}
	return err
}

// replaceHeard goes over to another epoch in one step, so that no message falls between the two.
func (p *peer) replaceHeard(batch *store.Batch, next replayed) error {
	if p.heard.log != nil {
		p.heard.log.Drop(batch)
	}
	p.heard = heard{log: next.log}
	p.mesh.router.Forget(p.route)
	return p.hear(batch, next.facts)
}

// keepWants stores an entry of the peer's want-log, and acts on it unless it is part of a snapshot.
func (c *channel) keepWants(e *aop.Entry) error {
	facts, err := wantlog.Facts(&e.Entry)
	if err != nil {
		return err
	}
	if e.Entry.Bytes > wantlog.MaxBytes {
		return fmt.Errorf("%w: its want-log has passed %d bytes", route.ErrTooMuch, wantlog.MaxBytes)
	}
	var whole *logstore.Log
	c.mesh.update(func(batch *store.Batch) {
		var taken bool
		taken, err = outcome(e.Log, c.peer.takeWants(batch, e, facts))
		if c.settle(batch, taken); taken && wantlog.Whole(e.Entry.Seal) && c.mesh.logs.Find(e.Log) == c.peer.heard.coming {
			whole = c.peer.heard.coming
		}
	})
	if whole == nil {
		return err
	}
	return c.peer.takeSnapshot(whole)
}

func (p *peer) takeWants(batch *store.Batch, e *aop.Entry, facts []wantlog.Fact) error {
	h, l := &p.heard, p.mesh.logs.Copy(batch, e.Log)
	if l != h.log {
		if h.coming != nil && h.coming != l {
			h.coming.Drop(batch)
		}
		h.coming = l
	} else if head := l.Staged(); head.Fork == nil && e.Entry.Follows(head.Head.Position) == nil {
		if err := p.hear(batch, facts); err != nil {
			return err
		}
	}
	return l.Accept(batch, &e.Entry)
}

// takeSnapshot goes over to an epoch that has become whole. One that is too large is not kept.
func (p *peer) takeSnapshot(l *logstore.Log) error {
	if err := p.mesh.store.Sync(context.Background()); err != nil {
		return err
	}
	next := replayed{log: l}
	err := next.replay()
	p.mesh.update(func(batch *store.Batch) {
		if err == nil {
			err = p.replaceHeard(batch, next)
		}
		if errors.Is(err, route.ErrTooMuch) && p.heard.log == l {
			_ = p.replaceHeard(batch, replayed{})
		} else if err != nil {
			l.Drop(batch)
			p.heard.coming = nil
		}
	})
	return err
}
