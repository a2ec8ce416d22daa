package query

import (
	"context"
	"iter"
	"time"

	"github.com/waybill-broker/waybill/internal/audit/trail"
)

// A query holds about this many records and recipients at a time. It starts with few, in case few are wanted.
const (
	firstBatch = 512
	maxBatch   = 1 << 15
)

// Scope is a part of a trail: the blocks with a record between the numbers and the times, and with any of the terms.
// A zero field sets no bound.
type Scope struct {
	After, Through uint64
	Since, Until   time.Time
	Terms          []trail.Term
}

// Source is a trail.
type Source interface {
	// Blocks yields, in order, at least the blocks in the scope. It ends after an error.
	Blocks(ctx context.Context, scope Scope) iter.Seq2[*trail.Block, error]
}

// Records yields the records that pass the filter, in order, with their recipients brought up to date.
// It ends after an error. Its memory does not grow with the trail.
func Records(ctx context.Context, source Source, f Filter) iter.Seq2[*trail.Record, error] {
	return func(yield func(*trail.Record, error) bool) {
		var batch []*trail.Record
		weight, limit := 0, firstBatch
		flush := func() bool {
			if err := update(ctx, source, batch); err != nil {
				yield(nil, err)
				return false
			}
			for _, r := range batch {
				if f.passesRecipients(r) && !yield(r, nil) {
					return false
				}
			}
			batch, weight, limit = batch[:0], 0, min(2*limit, maxBatch)
			return true
		}
		for r, err := range candidates(ctx, source, f) {
			if err != nil {
				yield(nil, err)
				return
			}
			batch = append(batch, r)
			weight += 1 + len(r.Recipients)
			if weight >= limit && !flush() {
				return
			}
		}
		flush()
	}
}

// AsWritten is Records with each record as it was when it was written. The progress of a recipient is a record of its own.
func AsWritten(ctx context.Context, source Source, f Filter) iter.Seq2[*trail.Record, error] {
	if len(f.Actions) == 0 {
		f.Actions = trail.Actions()
	}
	return keep(candidates(ctx, source, f), f.passesRecipients)
}

func candidates(ctx context.Context, source Source, f Filter) iter.Seq2[*trail.Record, error] {
	return func(yield func(*trail.Record, error) bool) {
		for block, err := range source.Blocks(ctx, f.scope()) {
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range block.Runs {
				run := &block.Runs[i]
				for at, end := f.within(run); at < end; at++ {
					r := block.Record(run, at)
					if (unsetOr(f.Digest, r.ShortDigest) || f.Digest == r.Digest) && !yield(&r, nil) {
						return
					}
				}
			}
		}
	}
}

func keep(records iter.Seq2[*trail.Record, error], wanted func(*trail.Record) bool) iter.Seq2[*trail.Record, error] {
	return func(yield func(*trail.Record, error) bool) {
		for r, err := range records {
			if (err != nil || wanted(r)) && !yield(r, err) {
				return
			}
		}
	}
}
