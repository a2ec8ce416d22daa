package audit

// This file finds the parts of the trail that a question cannot search, so that no answer passes for complete.

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// maxGaps is the most that an answer lists. The last then also spans all later ones.
const maxGaps = 100

// startGaps caches the gaps that are found at a start of the node. No more come while it runs.
type startGaps struct {
	mu   sync.Mutex
	read bool
	gaps []query.Gap
}

// Gaps lists, oldest first, the parts of the trail in which a record that passes the filter would not be found.
// Call it after the search, since records may be trimmed during one.
func (r *Recorder) Gaps(ctx context.Context, f query.Filter) ([]query.Gap, error) {
	oldest, _, err := r.summaryAfter(0)
	if err != nil {
		return nil, err
	}
	atStarts, err := r.gapsAtStarts(ctx)
	if err != nil {
		return nil, err
	}
	rekeyed, err := r.rekeyedGaps()
	if err != nil {
		return nil, err
	}
	gaps := slices.DeleteFunc(slices.Concat([]query.Gap{}, atStarts, rekeyed), func(g query.Gap) bool { return g.Before < oldest.first() })
	if oldest.first() > 1 {
		trimmed, err := r.trimmedGap(&oldest)
		if err != nil {
			return nil, err
		}
		gaps = append(gaps, trimmed)
	}
	gaps = slices.DeleteFunc(gaps, func(g query.Gap) bool { return !g.Affects(&f) })
	slices.SortStableFunc(gaps, func(a, b query.Gap) int { return cmp.Compare(a.After, b.After) })
	if len(gaps) > maxGaps {
		last, end := &gaps[maxGaps-1], gaps[len(gaps)-1]
		last.Before, last.Until, last.Detail = end.Before, end.Until, "there are many more gaps in this part"
		gaps = gaps[:maxGaps]
	}
	return append([]query.Gap{}, gaps...), nil
}

func (r *Recorder) trimmedGap(oldest *summary) (query.Gap, error) {
	gap := query.Gap{
		Reason: query.GapTrimmed, Before: oldest.first(), Until: oldest.earliest.Time(),
		Detail: "those records were trimmed; raise audit.max_size to keep more",
	}
	value, found, err := r.opt.Store.Get(key(keyTrimmed))
	if latest := mqtt.Millis(lastNumber(value)); found && latest < oldest.earliest {
		gap.Until = latest.Time()
	}
	if r.opt.MaxAge > 0 && r.now().Time().Sub(gap.Until) >= r.opt.MaxAge {
		gap.Reason, gap.Detail = query.GapExpired, "those records were older than audit.max_age"
	}
	return gap, err
}

// rekeyedGaps has one for each epoch that was written under another key.
func (r *Recorder) rekeyedGaps() (gaps []query.Gap, err error) {
	for _, log := range r.logs.All() {
		stored := log.Durable()
		if log.ID().Producer == siglog.KeyOf(r.opt.Key) || stored.Base.Records == stored.Head.Records {
			continue
		}
		gap, err := r.gapBefore(stored.Head.Records+1, query.GapRekeyed,
			"the node had another key, so a payload's digest does not match there; ask by topic, client or time")
		if err != nil {
			return nil, err
		}
		first, _, err := r.summaryAfter(stored.Base.Records)
		if err != nil {
			return nil, err
		}
		gap.After, gap.Since, gap.Until = stored.Base.Records, first.earliest.Time(), cmp.Or(gap.Since, gap.Until)
		gaps = append(gaps, gap)
	}
	return gaps, nil
}

func (r *Recorder) gapsAtStarts(ctx context.Context) ([]query.Gap, error) {
	cache := &r.startGaps
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.read {
		return cache.gaps, nil
	}
	var gaps []query.Gap
	add := func(seq uint64, reason query.GapReason, detail string) error {
		gap, err := r.gapBefore(seq, reason, detail)
		gaps = append(gaps, gap)
		return err
	}
	for note, err := range query.AsWritten(ctx, r, query.Filter{Actions: []trail.Action{trail.Note}}) {
		switch {
		case err != nil:
		case note.Reason == trail.Crashed:
			err = add(note.Seq, query.GapCrash, "the node did not stop cleanly, and about a second of records may be missing")
		case note.Reason == trail.Restored:
			err = add(note.Seq, query.GapRestored, "the node was restored, and lacks what it recorded after the backup")
		}
		if err != nil {
			return nil, err
		}
	}
	losses, err := r.numbers(key(keyLost), key(keyLost+1))
	for i := 0; i < len(losses) && err == nil; i++ {
		err = add(losses[i], query.GapLost, "records that the node had anchored are not on its disk")
	}
	cache.gaps, cache.read = gaps, err == nil
	return gaps, err
}

// gapBefore is the gap between a record that starts an entry and the record before it.
func (r *Recorder) gapBefore(seq uint64, reason query.GapReason, detail string) (query.Gap, error) {
	next, _, err := r.summaryAfter(seq - 1)
	if err != nil {
		return query.Gap{}, err
	}
	var since time.Time
	previous, found, err := r.summaryAfter(max(seq, 2) - 2)
	if found && previous.last < seq {
		since = previous.latest.Time()
	}
	return query.Gap{Reason: reason, After: seq - 1, Before: seq, Since: since, Until: next.earliest.Time(), Detail: detail}, err
}
