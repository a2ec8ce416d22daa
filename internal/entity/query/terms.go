package query

// This file turns entities into terms, and filters into plans. If a filter picks an entity, then the entity has a term
// in some span of each of the filter's plans. The converse does not hold, so whatever an index finds is tested again.
//
// The index of entities looks spans up among terms, and the index of subscriptions terms among spans. Neither is stored.

import (
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/geo"
)

const (
	// maxAttrTerms is how many terms a compound value may have. A larger one gets a single term, which every plan
	// for its attribute includes.
	maxAttrTerms = 32
	// boundMargin makes up for rounding and for the tolerance of shapes that touch: a metre.
	boundMargin = s1.Angle(1 / geo.EarthRadius)
)

// The fixed columns. All others are hashes of an attribute's name, a path in its value, and a kind.
const (
	allColumn      = iota // key 0
	typeColumn            // the hash of the type
	pathColumn            // the hash of the service path, unless that is the root
	deadlineColumn        // the deadline
	pointColumn           // the leaf cell of a location that is a point
	regionColumn          // a few cells that cover any other location
)

// Term is one fact about an entity. The keys of a column are ordered, if its values are numbers or dates.
type Term struct{ Column, Key uint64 }

// Span is the terms of a column with keys from Low to High, both included.
type Span struct {
	Column, Low, High uint64
	// within, unless it is nil, says that the keys are the cells of points, and that only those inside it are wanted.
	within *s2.Cap
}

// Admits reports whether a key from Low to High is wanted. It is far cheaper than testing the key's entity.
func (s *Span) Admits(key uint64) bool {
	return s.within == nil || s.within.ContainsPoint(s2.CellID(key).Point())
}

// Plan is spans that together hold a term of every entity that a filter picks.
type Plan []Span

func exactly(t Term) Span            { return Span{Column: t.Column, Low: t.Key, High: t.Key} }
func wholeColumn(column uint64) Span { return Span{Column: column, High: math.MaxUint64} }

func typeTerm(typeName string) Term { return Term{typeColumn, xxhash.Sum64String(typeName)} }
func pathTerm(path string) Term     { return Term{pathColumn, xxhash.Sum64String(path)} }

// DeadlineTerm is the term of an entity that expires.
func DeadlineTerm(deadline int64) Term { return Term{deadlineColumn, uint64(deadline)} }

// ExpiredBy is the span of the entities whose deadline has come.
func ExpiredBy(now int64) Span { return Span{Column: deadlineColumn, High: uint64(now)} }

// AppendKeyTerms appends the terms that an entity has for life.
func AppendKeyTerms(terms []Term, key model.Key) []Term {
	terms = append(terms, Term{Column: allColumn}, typeTerm(key.Type))
	if key.Path != "/" {
		terms = append(terms, pathTerm(key.Path))
	}
	return terms
}

// field is the hash of an attribute's name and of a path in its value.
type field uint64

func fieldOf(attr string) field { return field(0).member(attr) }

func (f field) member(name string) field {
	const odd = 0x9e3779b97f4a7c15
	return f*odd + field(xxhash.Sum64String(name))
}

// column is where the field's values of one kind are. That of value.Absent has the attributes that are not indexed.
func (f field) column(kind value.Kind) uint64 { return uint64(f) + uint64(kind) }

func (f field) term(v value.Value) Term {
	switch v.Kind {
	case value.String:
		return Term{f.column(v.Kind), xxhash.Sum64String(v.Text)}
	default:
		return Term{f.column(v.Kind), orderedBits(v.Num)}
	}
}

// orderedBits maps numbers to integers in the same order.
func orderedBits(n float64) uint64 {
	if n < 0 {
		return ^math.Float64bits(n)
	}
	return math.Float64bits(n) | 1<<63
}

// AppendAttrTerms appends the terms of an attribute. Some may repeat.
func AppendAttrTerms(terms []Term, a *model.Attr) []Term {
	f, start := fieldOf(a.Name), len(terms)
	if !a.IsLocation() {
		if terms = f.appendTerms(terms, a.Value, start+maxAttrTerms); len(terms) <= start+maxAttrTerms {
			return terms
		}
		return append(terms[:start], Term{Column: f.column(value.Absent)})
	}
	terms = append(terms, Term{Column: f.column(value.Absent)})
	location, err := a.Shape()
	switch {
	case err != nil: // model.Apply lets no such location in.
	case location.IsPoint():
		terms = append(terms, Term{pointColumn, uint64(location.Place().Cell(s2.MaxLevel))})
	default:
		for _, cell := range location.Bound().CellUnionBound() {
			terms = append(terms, Term{regionColumn, uint64(cell)})
		}
	}
	return terms
}

// appendTerms stops once there are more terms than limit.
func (f field) appendTerms(terms []Term, v value.Value, limit int) []Term {
	terms = append(terms, f.term(v))
	if !v.IsCompound() {
		return terms
	}
	return f.appendInnerTerms(terms, v, limit)
}

func (f field) appendInnerTerms(terms []Term, v value.Value, limit int) []Term {
	for name, member := range v.Members() {
		if terms = f.member(name).appendTerms(terms, member, limit); len(terms) > limit {
			break
		}
	}
	for item := range v.Items() {
		if terms = f.appendTerms(terms, item, limit); len(terms) > limit {
			break
		}
	}
	return terms
}

// Base is a single term that every entity of the filter has. An index can list its entities in the order of creation.
func (f *Filter) Base() Span {
	if types := f.types(); len(types) == 1 {
		return exactly(typeTerm(types[0]))
	}
	return exactly(Term{Column: allColumn})
}

// types lists the types that the filter picks, or nil if it does not name them all.
func (f *Filter) types() (types []string) {
	for _, s := range f.Subjects.selectors {
		if len(s.Types) == 0 {
			return nil
		}
		types = append(types, s.Types...)
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// Plans lists the ways other than Base to find the filter's entities.
func (f *Filter) Plans() []Plan {
	plans := f.Expression.Plans()
	var byType, byPath Plan
	for _, typeName := range f.types() {
		byType = append(byType, exactly(typeTerm(typeName)))
	}
	if len(byType) > 1 {
		plans = append(plans, byType)
	}
	for _, scope := range f.Scopes {
		if scope.IsSubtree() || scope == "/" {
			return plans
		}
		byPath = append(byPath, exactly(pathTerm(string(scope))))
	}
	if len(byPath) > 0 {
		plans = append(plans, byPath)
	}
	return plans
}

// Plans lists the ways to find the entities of which the expression is true. Those that tend to find fewer come first.
func (x *Expression) Plans() (plans []Plan) {
	addConditions := func(wanted func(Test) bool) {
		for i := range x.Conditions {
			if c := &x.Conditions[i]; wanted(c.Test) && c.isIndexed() {
				plans = append(plans, c.plan())
			}
		}
	}
	addConditions(func(t Test) bool { return t == OneOf })
	if x.Geo != nil {
		plans = append(plans, x.Geo.plan())
	}
	addConditions(func(t Test) bool { return t != OneOf })
	return plans
}

func (c *Condition) isIndexed() bool {
	return c.Metadata == "" && !c.Negated && new(model.Entity).Builtin(c.Attr).Kind == value.Absent
}

func (c *Condition) plan() Plan {
	f := fieldOf(c.Attr)
	plan := Plan{wholeColumn(f.column(value.Absent))}
	for _, name := range c.Path {
		f = f.member(name)
	}
	switch kind := c.rangeKind(); {
	case c.Test == Exists:
		for kind := value.Null; kind <= value.Bool; kind++ {
			plan = append(plan, wholeColumn(f.column(kind)))
		}
	case c.Test == OneOf:
		for v := range c.Values {
			plan = append(plan, exactly(f.term(v)))
		}
	case c.Test == Like || kind == value.String:
		plan = append(plan, wholeColumn(f.column(value.String)))
	default:
		span := wholeColumn(f.column(kind))
		if c.Low.Kind != value.Absent {
			span.Low = orderedBits(c.Low.Num)
		}
		if c.High.Kind != value.Absent {
			span.High = orderedBits(c.High.Num)
		}
		plan = append(plan, span)
	}
	return plan
}

// plan takes the few large cells around the bound, since a tight covering costs more to compute than the points that it
// leaves out cost to skip.
func (g *Geo) plan() Plan {
	bound := g.Shape.Bound().Expanded(boundMargin)
	switch g.Relation {
	case Disjoint:
		bound = s2.FullCap()
	case Near:
		bound = bound.Expanded(s1.Angle(min(g.MaxDistance/geo.EarthRadius, math.Pi)))
	}
	cells := bound.CellUnionBound()
	ancestors := make([]s2.CellID, 0, 4*s2.MaxLevel)
	for _, cell := range cells {
		for level := range cell.Level() {
			ancestors = append(ancestors, cell.Parent(level))
		}
	}
	slices.Sort(ancestors)
	ancestors = slices.Compact(ancestors)
	plan := make(Plan, 0, 2*len(cells)+len(ancestors))
	for _, cell := range cells {
		low, high := uint64(cell.RangeMin()), uint64(cell.RangeMax())
		plan = append(plan, Span{Column: pointColumn, Low: low, High: high, within: &bound}, Span{Column: regionColumn, Low: low, High: high})
	}
	for _, cell := range ancestors {
		plan = append(plan, exactly(Term{regionColumn, uint64(cell)}))
	}
	return plan
}
