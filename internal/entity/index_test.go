package entity

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/shape"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// world makes random entities and filters that often match.
type world struct{ *rand.Rand }

func oneOf[T any](w world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w world) scalar() value.Value {
	return oneOf(w, value.OfNumber(float64(w.IntN(40)-20)/2), value.OfString(fmt.Sprint("s", w.IntN(9))), value.OfDate(int64(w.IntN(9)-4)),
		value.OfBool(w.IntN(2) == 0), value.OfNull())
}

func (w world) value(depth int) value.Value {
	switch choice := w.IntN(6); {
	case depth > 0 && choice == 0:
		return value.OfMembers(value.Member{Name: oneOf(w, "x", "y"), Value: w.value(depth - 1)})
	case depth > 0 && choice == 1:
		items := make([]value.Value, oneOf(w, 0, 2, 3, 40))
		for i := range items {
			items[i] = w.value(depth - 1 - len(items)/40)
		}
		return value.OfItems(items...)
	default:
		return w.scalar()
	}
}

// pairs returns positions around a place where S2's faces meet, at scales from metres to hundreds of kilometres.
func (w world) pairs(count int) (pairs []string) {
	scale := oneOf(w, 0.001, 0.1, 5)
	for range count {
		pairs = append(pairs, fmt.Sprintf("%f,%f", 35.26+(w.Float64()-0.5)*scale, 45+(w.Float64()-0.5)*scale))
	}
	return pairs
}

func (w world) mutation() *model.Mutation {
	m := &model.Mutation{
		Key:  model.Key{Path: oneOf(w, "/", "/a", "/a/b"), ID: fmt.Sprint("e", w.IntN(300)), Type: oneOf(w, "A", "B", "C")},
		Mode: oneOf(w, model.Upsert, model.Upsert, model.Upsert, model.Replace, model.RemoveAttrs, model.Delete),
	}
	for _, name := range []string{"a", "b"} {
		if w.IntN(3) > 0 {
			m.Attrs = append(m.Attrs, model.Attr{Name: name, Value: w.value(2)})
		}
	}
	pairs := w.pairs(2)
	m.Attrs = append(m.Attrs, oneOf(w,
		model.Attr{Name: "l", Type: "geo:point", Value: value.OfString(pairs[0])},
		model.Attr{Name: "l", Type: oneOf(w, "geo:line", "geo:box"), Value: value.OfItems(value.OfString(pairs[0]), value.OfString(pairs[1]))},
		model.Attr{Name: "m", Value: w.scalar()},
	))
	return m
}

func (w world) filter() (f query.Filter) {
	f.Scopes = []query.Scope{oneOf[query.Scope](w, "/#", "/#", "/", "/a", "/a/#", "/a/b/#")}
	var selectors []query.Selector
	for range w.IntN(3) {
		s := oneOf(w, query.Selector{}, query.Selector{ID: fmt.Sprint("e", w.IntN(300))},
			query.Selector{IDPattern: assert.Must(query.Compile(oneOf(w, "^e1", "2$", "e(1|2)3", "(?i)E4", "1?5", "(27)+")))})
		s.Types = oneOf(w, nil, []string{"A"}, []string{"B", "C"})
		selectors = append(selectors, s)
	}
	f.Subjects = query.NewSubjects(selectors)
	for range w.IntN(3) {
		c := query.Condition{Attr: oneOf(w, "a", "b", "l"), Path: oneOf(w, nil, nil, []string{"x"}), Negated: w.IntN(6) == 0, Exclusive: w.IntN(2) == 0}
		c.Test, c.Values = oneOf(w, query.Exists, query.OneOf, query.InRange, query.Like), map[value.Value]bool{w.scalar(): true, w.scalar(): true}
		if c.Low, c.High = w.scalar(), w.scalar(); c.Low.Kind != c.High.Kind {
			*oneOf(w, &c.Low, &c.High) = value.Value{}
		}
		f.Conditions = append(f.Conditions, c)
	}
	switch w.IntN(6) {
	case 0:
		f.Geo = &query.Geo{Relation: query.Near, Shape: assert.Must(shape.FromPairs("point", w.pairs(1))), MaxDistance: oneOf(w, 30.0, 3e3, 1e9)}
	case 1:
		box, err := shape.FromPairs("box", w.pairs(2))
		if err == nil {
			f.Geo = &query.Geo{Relation: oneOf(w, query.CoveredBy, query.Intersects, query.Disjoint), Shape: box}
		}
	}
	return f
}

// apply changes a tenant's indexes and their naive twin, a list in the order of creation. It returns nil if refused.
func apply(t *tenant, twin *[]model.Entity, m *model.Mutation) *model.Change {
	var old *model.Entity
	at := slices.IndexFunc(*twin, func(e model.Entity) bool { return e.Key == m.Key })
	if at >= 0 {
		old = new((*twin)[at])
	}
	change, err := model.Apply(old, m, 1)
	if err != nil {
		return nil
	}
	(&write{tenant: t, slot: t.find(m.Key), old: old, change: change, record: string(change.Entity.Append(nil))}).index()
	switch change.Alteration {
	case model.Created:
		*twin = append(*twin, change.Entity)
	case model.Deleted:
		*twin = slices.Delete(*twin, at, at+1)
	default:
		(*twin)[at] = change.Entity
	}
	return change
}

func TestSearchesAgreeWithAWalkOfEveryEntity(t *testing.T) {
	t.Parallel()
	w, indexed, found := world{rand.New(rand.NewPCG(1, 2))}, newTenant("t"), 0
	var twin []model.Entity
	for range 300 {
		for range 20 {
			apply(indexed, &twin, w.mutation())
		}
		filter := w.filter()
		var got, want []model.Key
		keep := func(keys *[]model.Key, e *model.Entity) {
			if filter.MatchesKey(e.Key) && filter.Matches(e) {
				*keys = append(*keys, e.Key)
			}
		}
		indexed.visitCandidates(&filter, func(v *version) bool {
			var e model.Entity
			assert.NoError(t, e.Decode(v.record))
			keep(&got, &e)
			return true
		})
		for i := range twin {
			keep(&want, &twin[i])
		}
		assert.DeepEqual(t, got, want)
		found += len(got)
	}
	if found < 5000 || len(twin) < 2*firstBudget {
		t.Errorf("%d entities were found among %d, which tests too little", found, len(twin))
	}
	for len(twin) > 0 {
		apply(indexed, &twin, &model.Mutation{Key: twin[0].Key, Mode: model.Delete})
	}
	assert.Equal(t, indexed.index.Len()+len(indexed.byID), 0)
}

func TestASearchPassesOverAnEntityWhoseSlotHasGoneToAnother(t *testing.T) {
	t.Parallel()
	indexed := newTenant("t")
	var twin []model.Entity
	change := func(mode model.Mode, id string) {
		apply(indexed, &twin, &model.Mutation{Key: model.Key{Path: "/", ID: id, Type: "T"}, Mode: mode})
	}
	for _, id := range []string{"a", "b", "c"} {
		change(model.Upsert, id)
	}
	var found []string
	indexed.visitCandidates(new(query.Filter), func(v *version) bool {
		found = append(found, model.KeyOf(v.record).ID)
		change(model.Delete, "b")
		change(model.Upsert, "d")
		return true
	})
	assert.DeepEqual(t, found, []string{"a", "c"})
	assert.Equal(t, indexed.slots.last, 3)
}

func TestTheIndexesHoldNothingForTheGarbageCollectorToFollow(t *testing.T) {
	t.Parallel()
	byID := reflect.TypeOf(newTenant("t").byID)
	types := []reflect.Type{byID.Key(), byID.Elem()}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[posting]()) {
		if !field.Anonymous {
			types = append(types, field.Type)
		}
	}
	for _, held := range types {
		if !reflect.Zero(held).CanUint() {
			t.Errorf("an index holds a %v, want only integers", held)
		}
	}
}

func TestFiredSubscriptionsAgreeWithATestOfEach(t *testing.T) {
	t.Parallel()
	w, indexed, fired := world{rand.New(rand.NewPCG(3, 4))}, newTenant("t"), 0
	var twin []model.Entity
	var all []*subscription
	for number := range uint64(1500) {
		trigger := &Trigger{Filter: w.filter(), Attrs: oneOf(w, nil, []string{"a"}, []string{"b", "m"}), Alterations: model.Alteration(1 + w.IntN(15))}
		sub := &subscription{Document: Document{Number: number, Scope: trigger.Filter.Scopes[0]}, trigger: trigger}
		indexed.triggers.add(sub)
		if all = append(all, sub); len(all) > 150 {
			indexed.triggers.remove(all[0])
			all = all[1:]
		}
		change := apply(indexed, &twin, w.mutation())
		if change == nil {
			continue
		}
		firing := func(subs []*subscription) (numbers []uint64) {
			for _, sub := range subs {
				if sub.trigger.firesOn(change) {
					numbers = append(numbers, sub.Number)
				}
			}
			return slices.Sorted(slices.Values(numbers))
		}
		want := firing(all)
		assert.DeepEqual(t, firing(indexed.triggers.appendCandidates(nil, change)), want)
		fired += len(want)
	}
	if fired < 2000 {
		t.Errorf("%d subscriptions fired, which tests too little", fired)
	}
	for _, sub := range all {
		indexed.triggers.remove(sub)
	}
	assert.Equal(t, len(indexed.triggers.byScope), 0)
}
