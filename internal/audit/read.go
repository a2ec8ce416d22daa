package audit

// This file searches the index, and reads the blocks that it leads to.

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
)

// summariesAtOnce bounds how long a query holds an iterator, and with it files that have been trimmed.
const summariesAtOnce = 64

// errStopSearch ends a search whose caller wants no more.
var errStopSearch = errors.New("the search was stopped")

// span is the records after one, up to and including another.
type span struct{ after, last uint64 }

// Blocks makes the trail a query.Source. It sees what is on disk: call Flush first.
func (r *Recorder) Blocks(ctx context.Context, scope query.Scope) iter.Seq2[*trail.Block, error] {
	return func(yield func(*trail.Block, error) bool) {
		err := r.search(ctx, scope, func(s *summary) error {
			block, err := r.block(s)
			if err == nil && block != nil && !yield(block, nil) {
				return errStopSearch
			}
			return err
		})
		if err != nil && !errors.Is(err, errStopSearch) {
			yield(nil, err)
		}
	}
}

// search visits the summaries of the entries that may be in the scope.
func (r *Recorder) search(ctx context.Context, scope query.Scope, visit func(*summary) error) error {
	since, until := mqtt.Millis(math.MinInt64/2), mqtt.Millis(math.MaxInt64/2)
	if !scope.Since.IsZero() {
		since = mqtt.MillisOf(scope.Since)
	}
	if !scope.Until.IsZero() {
		until = mqtt.MillisOf(scope.Until)
	}
	spans := []span{{scope.After, r.Head().Records}}
	if scope.Through != 0 {
		spans[0].last = min(spans[0].last, scope.Through)
	}
	var err error
	if spans[0].after >= spans[0].last {
		return nil
	}
	if !scope.Since.IsZero() || !scope.Until.IsZero() {
		if spans, err = r.spansDuring(spans[0], since, until); err != nil {
			return err
		}
	}
	wanted := func(s *summary) bool {
		return s.latest >= since && s.earliest <= until && (len(scope.Terms) == 0 || slices.ContainsFunc(scope.Terms, s.mayHave))
	}
	for _, within := range spans {
		segments := []uint64{0}
		if len(scope.Terms) > 0 {
			if segments, err = r.segmentsWith(scope.Terms, within); err != nil {
				return err
			}
		}
		for _, segment := range segments {
			if err := r.walk(ctx, within, segment, wanted, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// walk visits the wanted summaries of a span that are in one segment, or in any if that is 0.
func (r *Recorder) walk(ctx context.Context, within span, segment uint64, wanted func(*summary) bool, visit func(*summary) error) error {
	within.after = max(within.after+1, segment) - 1
	for more := true; more; {
		var found []summary
		more = false
		err := r.summaries(within.after, func(s *summary) (bool, error) {
			if s.first() > within.last || segment != 0 && s.segment != segment {
				return false, nil
			}
			within.after = s.last
			if wanted(s) {
				found = append(found, *s)
			}
			more = len(found) == summariesAtOnce
			return !more, ctx.Err()
		})
		for i := 0; i < len(found) && err == nil; i++ {
			if err = ctx.Err(); err == nil {
				err = visit(&found[i])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// spansDuring cuts a span down to the parts, one for each era, that can hold a time.
func (r *Recorder) spansDuring(all span, since, until mqtt.Millis) ([]span, error) {
	eras, err := r.numbers(key(keyEra, all.after+2), key(keyEra, all.last+1))
	if err != nil {
		return nil, err
	}
	var spans []span
	for _, next := range append(eras, all.last+1) {
		era := span{all.after, next - 1}
		all.after = era.last
		from, err := r.bisect(era, func(s *summary) bool { return s.reach >= since })
		if err != nil {
			return nil, err
		}
		to, err := r.bisect(from, func(s *summary) bool { return s.reach > until+clockSlack })
		if err != nil {
			return nil, err
		}
		if from.after < from.last {
			spans = append(spans, span{from.after, min(to.after+1, era.last)})
		}
	}
	return spans, nil
}

// bisect returns the end of a span, from the first entry for which reached is true. It must stay true from there on.
func (r *Recorder) bisect(within span, reached func(*summary) bool) (span, error) {
	for high := within.last; within.after < high; {
		middle := within.after + (high-within.after)/2
		s, found, err := r.summaryAfter(middle)
		switch {
		case err != nil:
			return span{}, err
		case !found || s.first() > within.last || reached(&s):
			high = min(middle, s.first()-1)
		default:
			within.after = s.last
		}
	}
	return within, nil
}

// segmentsWith returns, in order, the segments that reach into a span and have any of the terms.
func (r *Recorder) segmentsWith(terms []trail.Term, within span) ([]uint64, error) {
	start, found, err := r.summaryAfter(within.after)
	if err != nil || !found || start.segment > within.last {
		return nil, err
	}
	var all []uint64
	for _, t := range terms {
		segments, err := r.numbers(key(keyTerm, uint64(t), start.segment), key(keyTerm, uint64(t), within.last+1))
		if err != nil {
			return nil, err
		}
		if len(segments) > 0 {
			all = append(all, segments...)
			slices.Sort(all)
			all = slices.Compact(all)
		}
	}
	return all, nil
}

// block reads an entry. It is nil if that has been trimmed meanwhile.
func (r *Recorder) block(s *summary) (*trail.Block, error) {
	if block := r.recent.find(s.last); block != nil {
		return block, nil
	}
	generation := r.recent.generation.Load()
	entry, err := r.entry(s)
	if err != nil || entry == nil {
		return nil, err
	}
	block, err := r.codec.Decode(entry.Body, entry.First(), entry.Records)
	if err != nil {
		return nil, store.Damaged("the audit trail", err)
	}
	r.recent.add(block, generation)
	return block, nil
}

// entry is nil if it has been trimmed meanwhile.
func (r *Recorder) entry(s *summary) (*siglog.Entry, error) {
	log := r.logOf(s.epoch)
	if log == nil {
		return nil, nil
	}
	entries, _, err := log.Read(s.seq-1, 1, 1)
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	return &entries[0], nil
}

// recentBlocks are the last few that were unpacked. A query reads each again as it looks for progress of its recipients.
type recentBlocks struct {
	mu     sync.Mutex
	blocks [2]*trail.Block
	// generation rises when a person is forgotten. A block that was unpacked before that may name them.
	generation atomic.Uint64
}

func (c *recentBlocks) find(last uint64) *trail.Block {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, block := range c.blocks {
		if block != nil && block.Last == last {
			return block
		}
	}
	return nil
}

func (c *recentBlocks) add(block *trail.Block, generation uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if generation == c.generation.Load() {
		c.blocks[0], c.blocks[1] = block, c.blocks[0]
	}
}

func (c *recentBlocks) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.generation.Add(1)
	clear(c.blocks[:])
}
