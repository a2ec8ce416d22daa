package entity

// This file reads entities.

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/btree"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

const (
	// firstBudget is how many postings each plan may have in the first round of a search.
	firstBudget = 512
	// postingsPerTest is how many postings can be collected in the time that it takes to test one entity.
	postingsPerTest = 16
)

// Get returns the entities with an id whose keys pass a test, the oldest first. keep must not call the store.
func (s *Store) Get(ctx context.Context, tenantName, id string, keep func(model.Key) bool) ([]model.Entity, error) {
	t := s.findTenant(tenantName)
	if t == nil {
		return nil, nil
	}
	versions := make([]*version, 0, 1)
	t.mu.Lock()
	for next, key := range t.withID(id) {
		if keep(key) {
			versions = append(versions, next.current.Load())
		}
	}
	commit := t.lastCommit // It may have been deleted just now.
	t.mu.Unlock()
	if len(versions) == 1 {
		commit = versions[0].commit
	}
	found := make([]model.Entity, len(versions))
	for i, v := range versions {
		if err := found[len(found)-1-i].Decode(v.record); err != nil {
			return nil, err
		}
	}
	return found, s.opt.Store.WaitSynced(ctx, commit)
}

// Peek returns the newest entity with an id, which may not be on disk yet, and so must not be shown to a client.
func (s *Store) Peek(tenantName, id string) (e model.Entity, found bool) {
	t := s.findTenant(tenantName)
	if t == nil {
		return e, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for newest := range t.withID(id) {
		found = e.Decode(newest.current.Load().record) == nil
		break
	}
	return e, found
}

// Search asks for a page of entities.
type Search struct {
	Filter query.Filter
	// Allow, unless it is nil, hides the entities for which it is false.
	Allow func(model.Key) bool
	// Order comes before the order of creation.
	Order         []query.OrderKey
	Offset, Limit int
	Count         bool
}

// Page is the answer to a Search.
type Page struct {
	Entities []model.Entity
	// Total is the number of all entities that match. Without Search.Count, it may stop at the end of the page.
	Total int
}

// hit is an entity that a search has found.
type hit struct {
	record string
	keys   []value.Value
	rank   int // in the order of creation
}

// Search finds a page of entities.
func (s *Store) Search(ctx context.Context, tenantName string, search *Search) (page Page, err error) {
	var hits []hit
	wanted, order := search.Offset+search.Limit, search.Order
	if search.Offset >= s.countEntities(tenantName) {
		order = nil // The page is empty in any order.
	}
	sortAndTrim := func() {
		slices.SortFunc(hits, func(a, b hit) int { return compareHits(a, b, order) })
		hits = hits[:min(len(hits), wanted)]
	}
	err = s.scan(ctx, tenantName, search, len(order) > 0, func(record string, e *model.Entity) bool {
		page.Total++
		if len(order) == 0 {
			if search.Offset < page.Total && page.Total <= wanted {
				hits = append(hits, hit{record: record})
			}
			return page.Total < wanted || search.Count
		}
		keys := make([]value.Value, len(order))
		for i, key := range order {
			keys[i] = key.Of(e, &search.Filter)
		}
		hits = append(hits, hit{record, keys, page.Total})
		if len(hits) > 2*wanted+firstBudget {
			sortAndTrim()
		}
		return true
	})
	if len(order) > 0 {
		sortAndTrim()
		hits = hits[min(len(hits), search.Offset):]
	}
	page.Entities = make([]model.Entity, len(hits))
	for i := range hits {
		err = cmp.Or(err, page.Entities[i].Decode(hits[i].record))
	}
	return page, err
}

func compareHits(a, b hit, order []query.OrderKey) int {
	for i, key := range order {
		switch result := value.Compare(a.keys[i], b.keys[i]); {
		case result != 0 && key.Descending:
			return -result
		case result != 0:
			return result
		}
	}
	return cmp.Compare(a.rank, b.rank)
}

func (s *Store) countEntities(tenantName string) int {
	t := s.findTenant(tenantName)
	if t == nil {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entities
}

// Each visits every entity that a search's Filter and Allow pick, the oldest first. The entity is on loan, but its
// strings may be kept.
func (s *Store) Each(ctx context.Context, tenantName string, search *Search, visit func(*model.Entity)) error {
	return s.scan(ctx, tenantName, search, true, func(_ string, e *model.Entity) bool {
		visit(e)
		return true
	})
}

// scan visits the entities that match, the oldest first, until visit returns false. e is valid only if decode is set.
func (s *Store) scan(ctx context.Context, tenantName string, search *Search, decode bool, visit func(record string, e *model.Entity) bool) (err error) {
	t := s.findTenant(tenantName)
	if t == nil {
		return nil
	}
	var e model.Entity
	filter := &search.Filter
	t.visitCandidates(filter, func(v *version) bool {
		if err = ctx.Err(); err != nil {
			return false
		}
		if key := model.KeyOf(v.record); !filter.MatchesKey(key) || search.Allow != nil && !search.Allow(key) {
			return true
		}
		if decode || !filter.IsEmpty() {
			if err = e.Decode(v.record); err != nil {
				return false
			}
		}
		return !filter.Matches(&e) || visit(v.record, &e)
	})
	t.mu.Lock()
	commit := t.lastCommit
	t.mu.Unlock()
	return cmp.Or(err, s.opt.Store.WaitSynced(ctx, commit))
}

// visitCandidates visits each entity that a filter may pick once, the oldest first, until visit returns false.
//
// There are no statistics to choose a plan by. Instead each plan, and the walk through the entities in order, gets a
// budget that grows from round to round, and the first to finish wins. That costs a small multiple of the best choice.
func (t *tenant) visitCandidates(filter *query.Filter, visitVersion func(*version) bool) {
	var slots slotTable
	visit := func(entity ref) bool {
		v := slots.load(entity)
		return v == nil || visitVersion(v)
	}
	t.mu.Lock()
	slots = t.slots
	if filter.Subjects.HasOnlyIDs() {
		named := t.refsOf(filter.Subjects)
		t.mu.Unlock()
		visitInOrder(named, 0, visit)
		return
	}
	index := t.index.Clone() // It shares its nodes until one of the two trees changes.
	t.mu.Unlock()
	base, plans := filter.Base(), filter.Plans()
	var walked uint64
	for budget := firstBudget; ; budget *= 4 {
		for _, plan := range plans {
			if refs, isWhole := collect(index, plan, budget); isWhole {
				visitInOrder(refs, walked, visit)
				return
			}
		}
		left, more := budget/postingsPerTest, true
		visitSpan(index, base, walked, func(next ref) bool {
			walked, left, more = next.number, left-1, visit(next)
			return more && left > 0
		})
		if !more || left > 0 {
			return
		}
	}
}

// refsOf lists the entities that have the ids of some selectors. The caller holds the lock.
func (t *tenant) refsOf(subjects query.Subjects) (refs []ref) {
	var lastID string
	for _, selector := range subjects.Selectors() {
		if selector.ID == lastID {
			continue
		}
		for next := range t.withID(selector.ID) {
			refs = append(refs, next.ref())
		}
		lastID = selector.ID
	}
	return refs
}

// collect returns the entities of a plan, unless it has more postings than the budget.
func collect(index *btree.BTreeG[posting], plan query.Plan, budget int) (refs []ref, isWhole bool) {
	for _, span := range plan {
		visitPostings(index, span, 0, func(found posting) bool {
			if span.Admits(found.Key) {
				refs = append(refs, found.ref)
			}
			budget--
			return budget >= 0
		})
		if budget < 0 {
			return nil, false
		}
	}
	return refs, true
}

// visitInOrder visits the entities that were created after a number, each once.
func visitInOrder(refs []ref, after uint64, visit func(ref) bool) {
	slices.SortFunc(refs, func(a, b ref) int { return cmp.Compare(a.number, b.number) })
	for _, next := range slices.Compact(refs) {
		if next.number > after && !visit(next) {
			return
		}
	}
}
