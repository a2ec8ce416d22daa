package entity

// This file finds the subscriptions that a change may fire, without looking at the others. They are filed by service
// path, then by id or by a literal in their pattern, then by type, and then by their expression or their attributes.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
)

// maxFiledParts bounds a subscription's selectors times its spans or attributes. A larger one is filed by selector only.
const maxFiledParts = 256

// triggerIndex is guarded by its tenant's lock. The zero value is empty.
type triggerIndex struct {
	byScope map[query.Scope]*scopeTriggers
	// run counts the searches. A subscription whose matchRun equals it has been found already.
	run   uint64
	terms []query.Term // of the changed entity, once they are needed
}

type scopeTriggers struct {
	buckets        map[bucketKey]*bucket
	literals       map[string]int // how many buckets have each literal
	literalLengths map[int]int    // and one of each length
}

// bucketKey is what a selector demands. At most one of id and literal is set, and an empty part demands nothing.
type bucketKey struct{ id, literal, typeName string }

type bucket struct {
	members  int
	always   []*subscription
	byAttr   map[string][]*subscription
	byColumn map[uint64]*spanSet
}

func bucketKeysOf(subjects query.Subjects) (keys []bucketKey) {
	seen := map[bucketKey]bool{}
	for _, selector := range subjects.Selectors() {
		key := bucketKey{id: selector.ID}
		if selector.IDPattern != nil {
			key.literal = selector.IDPattern.Literal
		}
		if len(selector.Types) == 1 {
			key.typeName = selector.Types[0]
		}
		if !seen[key] {
			keys, seen[key] = append(keys, key), true
		}
	}
	if len(keys) == 0 {
		keys = append(keys, bucketKey{})
	}
	return keys
}

// filing is where a subscription goes in each of its buckets: under spans, under attributes or, with neither, always.
func filing(t *Trigger, buckets int) (spans query.Plan, attrs []string) {
	if plans := t.Filter.Expression.Plans(); len(plans) > 0 && buckets*len(plans[0]) <= maxFiledParts {
		return plans[0], nil
	}
	if t.Alterations&model.Deleted == 0 && buckets*len(t.Attrs) <= maxFiledParts {
		return nil, t.Attrs
	}
	return nil, nil
}

func (x *triggerIndex) add(sub *subscription) {
	scope := x.byScope[sub.Scope]
	if scope == nil {
		scope = &scopeTriggers{buckets: map[bucketKey]*bucket{}, literals: map[string]int{}, literalLengths: map[int]int{}}
		put(&x.byScope, sub.Scope, scope)
	}
	keys := bucketKeysOf(sub.trigger.Filter.Subjects)
	spans, attrs := filing(sub.trigger, len(keys))
	for _, key := range keys {
		b := scope.buckets[key]
		if b == nil {
			b = &bucket{}
			scope.buckets[key] = b
			scope.countLiteral(key.literal, 1)
		}
		b.members++
		for _, span := range spans {
			if b.byColumn[span.Column] == nil {
				put(&b.byColumn, span.Column, &spanSet{})
			}
			b.byColumn[span.Column].add(span, sub)
		}
		for _, attr := range attrs {
			put(&b.byAttr, attr, append(b.byAttr[attr], sub))
		}
		if len(spans) == 0 && len(attrs) == 0 {
			b.always = append(b.always, sub)
		}
	}
}

// put sets an entry of a map that may be nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func (s *scopeTriggers) countLiteral(literal string, change int) {
	if literal != "" {
		addToCount(s.literals, literal, change)
		addToCount(s.literalLengths, len(literal), change)
	}
}

// addToCount keeps no count that is zero.
func addToCount[K comparable](counts map[K]int, key K, change int) {
	counts[key] += change
	if counts[key] == 0 {
		delete(counts, key)
	}
}

func (x *triggerIndex) remove(sub *subscription) {
	scope, isSub := x.byScope[sub.Scope], func(other *subscription) bool { return other == sub }
	keys := bucketKeysOf(sub.trigger.Filter.Subjects)
	spans, attrs := filing(sub.trigger, len(keys))
	for _, key := range keys {
		b := scope.buckets[key]
		if b.members--; b.members == 0 {
			delete(scope.buckets, key)
			scope.countLiteral(key.literal, -1)
			continue
		}
		b.always = slices.DeleteFunc(b.always, isSub)
		for _, attr := range attrs {
			if b.byAttr[attr] = slices.DeleteFunc(b.byAttr[attr], isSub); len(b.byAttr[attr]) == 0 {
				delete(b.byAttr, attr)
			}
		}
		for _, span := range spans {
			if set := b.byColumn[span.Column]; set != nil && set.remove(sub) == 0 {
				delete(b.byColumn, span.Column)
			}
		}
	}
	if len(scope.buckets) == 0 {
		delete(x.byScope, sub.Scope)
	}
}

// appendCandidates appends, once each, all subscriptions that the change fires and a few that it does not.
func (x *triggerIndex) appendCandidates(found []*subscription, change *model.Change) []*subscription {
	x.run++
	x.terms = x.terms[:0]
	path := change.Entity.Path
	found = x.searchScope(found, x.byScope[query.Scope(path)], change)
	for root := strings.TrimSuffix(path, "/"); root != ""; root = root[:strings.LastIndexByte(root, '/')] {
		found = x.searchScope(found, x.byScope[query.Scope(root+"/#")], change)
	}
	return x.searchScope(found, x.byScope[query.Everywhere], change)
}

func (x *triggerIndex) searchScope(found []*subscription, scope *scopeTriggers, change *model.Change) []*subscription {
	if scope == nil {
		return found
	}
	search := func(key bucketKey) {
		found = x.searchBucket(found, scope.buckets[key], change)
		key.typeName = change.Entity.Type
		found = x.searchBucket(found, scope.buckets[key], change)
	}
	id := change.Entity.ID
	search(bucketKey{})
	search(bucketKey{id: id})
	for length := range scope.literalLengths {
		for start := 0; start+length <= len(id); start++ {
			if literal := id[start : start+length]; scope.literals[literal] > 0 {
				search(bucketKey{literal: literal})
			}
		}
	}
	return found
}

func (x *triggerIndex) searchBucket(found []*subscription, b *bucket, change *model.Change) []*subscription {
	if b == nil {
		return found
	}
	add := func(sub *subscription) {
		if sub.matchRun != x.run {
			found, sub.matchRun = append(found, sub), x.run
		}
	}
	for _, sub := range b.always {
		add(sub)
	}
	for i := range change.Touched {
		for _, sub := range b.byAttr[change.Touched[i].Name] {
			add(sub)
		}
	}
	if len(b.byColumn) == 0 {
		return found
	}
	if len(x.terms) == 0 {
		for i := range change.Entity.Attrs {
			x.terms = query.AppendAttrTerms(x.terms, &change.Entity.Attrs[i])
		}
	}
	for _, term := range x.terms {
		if set := b.byColumn[term.Column]; set != nil {
			set.visit(term.Key, add)
		}
	}
	return found
}

// spanSet finds the spans of one column that hold a key. It is an interval tree laid out in a sorted slice, in which
// the middle of each range is the root of that range. It is sorted again at the first search after a change.
type spanSet struct {
	spans  []filedSpan
	sorted bool
}

type filedSpan struct {
	query.Span
	highest uint64 // in the subtree of which this is the root
	sub     *subscription
}

func (s *spanSet) add(span query.Span, sub *subscription) {
	s.spans, s.sorted = append(s.spans, filedSpan{Span: span, sub: sub}), false
}

// remove returns how many spans are left.
func (s *spanSet) remove(sub *subscription) int {
	s.spans, s.sorted = slices.DeleteFunc(s.spans, func(span filedSpan) bool { return span.sub == sub }), false
	return len(s.spans)
}

func (s *spanSet) visit(key uint64, found func(*subscription)) {
	if !s.sorted {
		slices.SortFunc(s.spans, func(a, b filedSpan) int { return cmp.Compare(a.Low, b.Low) })
		setHighest(s.spans)
		s.sorted = true
	}
	visitTree(s.spans, key, found)
}

func setHighest(tree []filedSpan) uint64 {
	if len(tree) == 0 {
		return 0
	}
	root := len(tree) / 2
	tree[root].highest = max(tree[root].High, setHighest(tree[:root]), setHighest(tree[root+1:]))
	return tree[root].highest
}

func visitTree(tree []filedSpan, key uint64, found func(*subscription)) {
	root := len(tree) / 2
	if len(tree) == 0 || tree[root].highest < key {
		return
	}
	visitTree(tree[:root], key, found)
	if tree[root].Low <= key {
		if key <= tree[root].High && tree[root].Admits(key) {
			found(tree[root].sub)
		}
		visitTree(tree[root+1:], key, found)
	}
}
