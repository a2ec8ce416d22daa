package audit

// This file anchors the trail in the ledger, and exports it.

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
	// exportPatience is how long an export waits for a new anchor before it makes do with the last.
	exportPatience = 5 * time.Second
	exportChunk    = 1 << 20
)

// ErrOvertaken is the error of an export whose next entry was trimmed before it got there.
var ErrOvertaken = errors.New("the trail was trimmed faster than the export was read: read it faster, or raise audit.max_size")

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
	patience, cancel := context.WithTimeout(ctx, exportPatience)
	defer cancel()
	if err := r.anchor(patience, ledger); err != nil {
		r.opt.Log.Warn("the audit trail is exported without a new anchor", "error", err)
	}
	last, err := ledger.Last()
	if err != nil || last.Seq == 0 {
		return op.Anchor{}, nil, err
	}
	patience, cancel = context.WithTimeout(ctx, 2*exportPatience)
	defer cancel()
	receipt, err := ledger.Receipt(patience, last.Anchor)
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

// anchors takes those up to a place.
func (x *export) anchors(through op.Anchor, take func(*op.Anchored)) error {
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
		take(x.peeked)
		x.peeked = nil
	}
}
