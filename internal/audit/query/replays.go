package query

import (
	"context"
	"iter"
	"slices"

	"github.com/waybill-broker/waybill/internal/audit/trail"
)

// maxReplays is how many later records WithReplays adds to one message.
const maxReplays = 1000

// WithReplays adds to each retained message the subscribers and the peers that it went to after it was published.
func WithReplays(ctx context.Context, source Source, records iter.Seq2[*trail.Record, error]) iter.Seq2[*trail.Record, error] {
	return func(yield func(*trail.Record, error) bool) {
		for r, err := range records {
			if err == nil && r.Retain && (r.Action == trail.Publish || r.Action == trail.Will) {
				err = addReplays(ctx, source, r)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

func addReplays(ctx context.Context, source Source, r *trail.Record) error {
	r.Recipients, r.Hops = slices.Clip(r.Recipients), slices.Clip(r.Hops) // Other records may share their arrays.
	added := 0
	for later, err := range Records(ctx, source, Filter{Message: r.ID, After: r.Seq, Actions: []trail.Action{trail.Replay, trail.Forward}}) {
		if err != nil || added == maxReplays {
			return err
		}
		r.Recipients, r.Hops = append(r.Recipients, later.Recipients...), append(r.Hops, later.Hops...)
		added++
	}
	return nil
}
