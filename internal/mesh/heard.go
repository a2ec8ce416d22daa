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

func (h *heard) drop(tx *store.Tx) {
	for _, l := range []*logstore.Log{h.log, h.coming} {
		if l != nil {
			l.Drop(tx)
		}
	}
}

// hear applies facts, up to the first that is one too many.
func (p *peer) hear(tx *store.Tx, facts []wantlog.Fact) (err error) {
	wished := false
	for i := 0; i < len(facts) && err == nil; i++ {
		if f := facts[i]; f.Kind == wantlog.Route {
			err = p.mesh.router.Apply(p.route, f.Change)
		} else {
			wished, err = true, p.heard.apply(f)
		}
	}
	if wished {
		if p.reviewRetained(tx); p.linked != nil {
			p.mesh.feeds.Review(tx, &p.linked.feeds)
		}
	}
	return err
}

// replaceHeard goes over to another epoch in one step, so that no message falls between the two.
func (p *peer) replaceHeard(tx *store.Tx, next replayed) error {
	if p.heard.log != nil {
		p.heard.log.Drop(tx)
	}
	p.heard = heard{log: next.log}
	p.mesh.router.Forget(p.route)
	return p.hear(tx, next.facts)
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
	c.mesh.update(func(tx *store.Tx) {
		var taken bool
		taken, err = outcome(e.Log, c.peer.takeWants(tx, e, facts))
		if c.settle(tx, taken); taken && wantlog.Whole(e.Entry.Seal) && c.mesh.logs.Find(e.Log) == c.peer.heard.coming {
			whole = c.peer.heard.coming
		}
	})
	if whole == nil {
		return err
	}
	return c.peer.takeSnapshot(whole)
}

func (p *peer) takeWants(tx *store.Tx, e *aop.Entry, facts []wantlog.Fact) error {
	h, l := &p.heard, p.mesh.logs.Copy(tx, e.Log)
	if l != h.log {
		if h.coming != nil && h.coming != l {
			h.coming.Drop(tx)
		}
		h.coming = l
	} else if head := l.Staged(tx); head.Fork == nil && e.Entry.Follows(head.Head.Position) == nil {
		if err := p.hear(tx, facts); err != nil {
			return err
		}
	}
	return l.Accept(tx, &e.Entry)
}

// takeSnapshot goes over to an epoch that has become whole. One that is too large is not kept.
func (p *peer) takeSnapshot(l *logstore.Log) error {
	if err := p.mesh.store.UpdateSync(context.Background(), func(*store.Tx) {}); err != nil {
		return err
	}
	next := replayed{log: l}
	err := next.replay()
	p.mesh.update(func(tx *store.Tx) {
		if err == nil {
			err = p.replaceHeard(tx, next)
		}
		if errors.Is(err, route.ErrTooMuch) && p.heard.log == l {
			_ = p.replaceHeard(tx, replayed{})
		} else if err != nil {
			l.Drop(tx)
			p.heard.coming = nil
		}
	})
	return err
}
