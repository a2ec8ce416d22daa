package query

import (
	"context"
	"iter"
	"slices"

	"github.com/waybill-broker/waybill/internal/audit/trail"
)

// Newest is Records from f.Through backwards. It reads the trail in windows, which widen while little is found and
// narrow when one holds more than a batch.
func Newest(ctx context.Context, source Source, f Filter) iter.Seq2[*trail.Record, error] {
	return func(yield func(*trail.Record, error) bool) {
		for width, window := uint64(firstBatch), f; window.Through > f.After; {
			width = min(width, window.Through-f.After)
			window.After = window.Through - width
			var found []*trail.Record
			weight := 0
			for r, err := range Records(ctx, source, window) {
				if err != nil {
					yield(nil, err)
					return
				}
				if found, weight = append(found, r), weight+1+len(r.Recipients); weight > maxBatch {
					break
				}
			}
			if weight > maxBatch && width > 1 {
				width = max(1, width/8)
				continue
			}
			for _, r := range slices.Backward(found) {
				if !yield(r, nil) {
					return
				}
			}
			window.Through = window.After
			if weight < maxBatch/4 {
				width *= 4
			}
		}
	}
}
