package audit

// This file writes the whole trail, with its anchors, as one file that others can verify.

import (
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

const (
	// exportAnchorTimeout is how long an export waits for a new anchor before it uses the last.
	exportAnchorTimeout = 5 * time.Second
	exportChunk         = 1 << 20
)

// ErrOvertaken is the error of an export whose next entry was trimmed before it got there.
var ErrOvertaken = errors.New("the trail was trimmed faster than the export was read: read it faster, or raise audit.max_size")

// Export anchors the trail if the ledger will, and writes all of it as package evidence reads it.
func (r *Recorder) Export(ctx context.Context, ledger Ledger, out io.Writer) error {
	r.exports.Add(1)
	defer r.exports.Add(-1)
	last, receipt, err := r.freshReceipt(ctx, ledger)
	if err != nil {
		return err
	}
	if err := r.Flush(ctx); err != nil {
		return err
	}
	next, stop := iter.Pull2(ledger.All())
	defer stop()
	x := &export{Writer: evidence.NewWriter(out, receipt), last: last, nextAnchor: next}
	for i, log := range r.logs.All() {
		if err := x.epoch(ctx, log, i == 0); err != nil {
			return err
		}
	}
	if err := x.anchors(op.Anchor{Epoch: math.MaxUint64}, x.Anchor); err != nil {
		return err
	}
	for _, p := range r.codec.People.All() {
		x.Person(p)
	}
	return x.Close(r.opt.Key)
}

// freshReceipt returns no receipt if there is no anchor.
func (r *Recorder) freshReceipt(ctx context.Context, ledger Ledger) (op.Anchor, []byte, error) {
	limited, cancel := context.WithTimeout(ctx, exportAnchorTimeout)
	defer cancel()
	if err := r.anchor(limited, ledger); err != nil {
		r.opt.Log.Warn("the audit trail is exported without a new anchor", "error", err)
	}
	last, err := ledger.Last()
	if err != nil || last.Seq == 0 {
		return op.Anchor{}, nil, err
	}
	limited, cancel = context.WithTimeout(ctx, 2*exportAnchorTimeout)
	defer cancel()
	receipt, err := ledger.Receipt(limited, last.Anchor)
	return last.Anchor, receipt, err
}

// export merges the entries with the anchors up to last.
type export struct {
	*evidence.Writer
	last       op.Anchor
	nextAnchor func() (op.Anchored, error, bool)
	peeked     *op.Anchored
}

func (x *export) epoch(ctx context.Context, log *logstore.Log, first bool) error {
	x.Epoch(log.ID())
	at, end := op.Anchor{Epoch: log.ID().Epoch}, log.Durable().Head.Seq
	for at.Seq < end {
		entries, gap, err := log.Read(at.Seq, math.MaxInt, exportChunk)
		if err = errors.Join(err, x.Err(), ctx.Err()); err != nil {
			return err
		}
		if gap != nil {
			if !first {
				return ErrOvertaken
			}
			x.Gap(gap)
			at.Seq = gap.Last.Seq
		}
		if first { // Of the anchors that name trimmed entries, the last shows that none after it is left out.
			var newest *op.Anchored
			if err := x.anchors(at, func(a *op.Anchored) { newest = a }); err != nil {
				return err
			}
			first = false
			if newest != nil {
				x.Anchor(newest)
			}
		}
		for i := range entries {
			x.Entry(&entries[i])
			at.Seq = entries[i].Seq
			if err := x.anchors(at, x.Anchor); err != nil {
				return err
			}
		}
	}
	return nil
}

// anchors visits those up to a position.
func (x *export) anchors(through op.Anchor, visit func(*op.Anchored)) error {
	for {
		if x.peeked == nil {
			a, err, ok := x.nextAnchor()
			if !ok || err != nil {
				return err
			}
			x.peeked = &a
		}
		if x.peeked.Compare(through) > 0 || x.peeked.Compare(x.last) > 0 {
			return nil
		}
		visit(x.peeked)
		x.peeked = nil
	}
}
