package audit

// This file anchors the trail in the ledger.

import (
	"context"
	"iter"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// Ledger keeps this node's anchors.
type Ledger interface {
	// Anchor waits until a has been committed. If ctx ends first, it may still be.
	Anchor(ctx context.Context, a op.Anchor) error
	// Last is the latest anchor, or zero.
	Last() (op.Anchored, error)
	// All yields the anchors in order.
	All() iter.Seq2[op.Anchored, error]
	// Receipt is the file that proves an anchor.
	Receipt(ctx context.Context, a op.Anchor) ([]byte, error)
}

// KeepAnchored anchors the trail's head after each interval in which something was observed, until ctx ends.
// Anchoring leaves no record, and the trail's own notes can wait, so an idle node writes no blocks.
// It asks for the interval at least once a minute.
func (r *Recorder) KeepAnchored(ctx context.Context, ledger Ledger, interval func() time.Duration) {
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(interval()-time.Since(began), time.Minute)):
		}
		if time.Since(began) < interval() {
			continue
		}
		began = time.Now()
		if !r.needsAnchor.Load() {
			continue
		}
		if err := r.anchor(ctx, ledger); err != nil && ctx.Err() == nil {
			r.opt.Log.Warn("cannot anchor the audit trail in the ledger; it will be tried again", "error", err)
		}
	}
}

func (r *Recorder) anchor(ctx context.Context, ledger Ledger) (err error) {
	needed := r.needsAnchor.Swap(false)
	defer func() {
		if err != nil && needed {
			r.needsAnchor.Store(true)
		}
	}()
	if err := r.Flush(ctx); err != nil {
		return err
	}
	head := r.Head()
	a := op.Anchor{Epoch: r.log.ID().Epoch, Seq: head.Seq, Hash: op.Hash(head.Hash)}
	if last, err := ledger.Last(); err != nil || last.Anchor == a {
		return err
	}
	return ledger.Anchor(ctx, a)
}
