// Package query says which entities a search or a subscription is about, in which order, and under which terms of an
// index they are found. It is pure.
package query

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/shape"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// Filter picks the entities of which all its parts are true. The zero value picks all.
type Filter struct {
	Scopes   []Scope // one of them, unless there are none
	Subjects Subjects
	Expression
}

// Expression is the part of a filter that looks at attributes.
type Expression struct {
	Conditions []Condition
	Geo        *Geo
}

// MatchesKey tests the parts of the filter that need only an entity's key.
func (f *Filter) MatchesKey(key model.Key) bool {
	inScope := len(f.Scopes) == 0 || slices.ContainsFunc(f.Scopes, func(s Scope) bool { return s.Contains(key.Path) })
	return inScope && f.Subjects.Matches(key.ID, key.Type)
}

// IsEmpty reports whether the expression is true of every entity.
func (x *Expression) IsEmpty() bool { return len(x.Conditions) == 0 && x.Geo == nil }

// Matches reports whether the expression is true of an entity.
func (x *Expression) Matches(e *model.Entity) bool { return x.matches(e, nil) }

// MatchesChange is Matches for the entity of a change, whose builtin metadata can be tested too.
func (x *Expression) MatchesChange(change *model.Change) bool {
	return x.matches(&change.Entity, change)
}

func (x *Expression) matches(e *model.Entity, change *model.Change) bool {
	for i := range x.Conditions {
		if !x.Conditions[i].matches(e, change) {
			return false
		}
	}
	return x.Geo == nil || x.Geo.matches(e.Location())
}

// Scope is a service path such as "/a/b" or, if it ends in "/#", a path and all below it.
type Scope string

// Everywhere is the scope that contains every path.
const Everywhere Scope = "/#"

// IsSubtree reports whether the scope has more than one path.
func (s Scope) IsSubtree() bool { return strings.HasSuffix(string(s), "/#") }

// Contains reports whether a path is in the scope.
func (s Scope) Contains(path string) bool {
	root, isSubtree := strings.CutSuffix(string(s), "/#")
	rest, hasRoot := strings.CutPrefix(path, root)
	return hasRoot && (rest == "" || isSubtree && rest[0] == '/')
}

// Selector picks entities by id and type. What it leaves unset picks all.
type Selector struct {
	ID          string
	IDPattern   *Pattern
	Types       []string // sorted
	TypePattern *Pattern
}

// MatchesType reports whether the selector picks entities of a type.
func (s *Selector) MatchesType(typeName string) bool {
	_, listed := slices.BinarySearch(s.Types, typeName)
	return (listed || len(s.Types) == 0) && s.TypePattern.Matches(typeName)
}

// MatchesID reports whether the selector picks entities with an id.
func (s *Selector) MatchesID(id string) bool {
	return (s.ID == "" || s.ID == id) && s.IDPattern.Matches(id)
}

// Subjects picks the entities that any of its selectors does. The zero value picks all.
type Subjects struct {
	selectors []Selector // sorted by id, so those without one come first
}

// NewSubjects takes ownership of the selectors.
func NewSubjects(selectors []Selector) Subjects {
	slices.SortStableFunc(selectors, func(a, b Selector) int { return strings.Compare(a.ID, b.ID) })
	return Subjects{selectors}
}

// Selectors lists the selectors, sorted by id.
func (s Subjects) Selectors() []Selector { return s.selectors }

// HasOnlyIDs reports whether there are selectors, and each names its id.
func (s Subjects) HasOnlyIDs() bool { return len(s.selectors) > 0 && s.selectors[0].ID != "" }

// Matches reports whether an entity is picked.
func (s Subjects) Matches(id, typeName string) bool {
	first, _ := slices.BinarySearchFunc(s.selectors, id, func(s Selector, id string) int { return strings.Compare(s.ID, id) })
	for i := first; i < len(s.selectors) && s.selectors[i].ID == id; i++ {
		if s.selectors[i].MatchesType(typeName) {
			return true
		}
	}
	for i := 0; i < len(s.selectors) && s.selectors[i].ID == ""; i++ {
		if s.selectors[i].MatchesType(typeName) && s.selectors[i].MatchesID(id) {
			return true
		}
	}
	return len(s.selectors) == 0
}

// Test is what a condition asks of a value.
type Test byte

// The tests. An array passes if one of its items does.
const (
	Exists  Test = iota + 1
	OneOf        // it is in Values
	InRange      // it is of the kind of Low or High, and between them
	Like         // it is a string that matches Pattern
)

// Condition tests an attribute, an item of its metadata, or something inside either.
type Condition struct {
	Attr     string
	Metadata string   // "" tests the attribute's value
	Path     []string // members to descend into
	Test     Test
	// Negated turns the test round. Unless the test is Exists, what is tested must still exist.
	Negated bool

	Values    map[value.Value]bool
	Low, High value.Value // an absent one is no bound
	Exclusive bool        // the bounds themselves are outside the range
	Pattern   *Pattern
}

func (c *Condition) matches(e *model.Entity, change *model.Change) bool {
	var searched int
	exists, passes := c.visit(c.root(e, change), c.Path, &searched)
	if c.Test == Exists {
		return exists != c.Negated
	}
	return exists && passes != c.Negated
}

// root returns the value at which the path starts. A builtin goes before a user's attribute or metadata of its name.
func (c *Condition) root(e *model.Entity, change *model.Change) value.Value {
	if builtin := e.Builtin(c.Attr); builtin.Kind != value.Absent && c.Metadata == "" {
		return builtin
	}
	attr := e.Attr(c.Attr)
	switch {
	case attr == nil:
		return value.Value{}
	case c.Metadata == "":
		return attr.Value
	}
	if builtin := attr.Builtin(c.Metadata); builtin.Kind != value.Absent {
		return builtin
	}
	if builtin := change.Builtin(c.Attr, c.Metadata).Value; builtin.Kind != value.Absent {
		return builtin
	}
	return attr.Meta(c.Metadata)
}

// visit reports whether the path leads to a value, and whether one that it leads to passes the test. searched
// counts the bytes that the pattern has looked at.
func (c *Condition) visit(v value.Value, path []string, searched *int) (exists, passes bool) {
	switch {
	case v.Kind == value.Array:
		exists = len(path) == 0
		for item := range v.Items() {
			if item.Kind == value.Array {
				continue
			}
			found, passed := c.visit(item, path, searched)
			if passed {
				return true, true
			}
			exists = exists || found
		}
		return exists, false
	case v.Kind == value.Absent:
		return false, false
	case len(path) > 0:
		return c.visit(v.Get(path[0]), path[1:], searched)
	default:
		return true, c.passes(v, searched)
	}
}

func (c *Condition) passes(v value.Value, searched *int) bool {
	switch c.Test {
	case OneOf:
		return c.Values[v]
	case InRange:
		within := func(low, high value.Value) bool {
			order := value.Compare(low, high)
			return low.Kind == value.Absent || high.Kind == value.Absent || order < 0 || order == 0 && !c.Exclusive
		}
		return v.Kind == c.rangeKind() && within(c.Low, v) && within(v, c.High)
	case Like:
		return v.Kind == value.String && c.Pattern.matchesMore(v.Text, searched)
	default:
		return true
	}
}

func (c *Condition) rangeKind() value.Kind { return max(c.Low.Kind, c.High.Kind) }

// Relation is how an entity's location must lie to a shape.
type Relation byte

// The relations.
const (
	Near Relation = iota + 1
	CoveredBy
	Intersects
	Disjoint
	Equals
)

// Geo tests an entity's location. An entity without one never passes.
type Geo struct {
	Relation                 Relation
	Shape                    *shape.Shape // a point for Near, and a polygon for CoveredBy
	MinDistance, MaxDistance float64      // for Near, in metres; the second is infinite if there is no bound
}

func (g *Geo) matches(location *shape.Shape) bool {
	if location == nil {
		return false
	}
	switch g.Relation {
	case Near:
		distance := location.Distance(g.Shape)
		return g.MinDistance <= distance && distance <= g.MaxDistance
	case CoveredBy:
		return location.CoveredBy(g.Shape)
	case Equals:
		return location.Equal(g.Shape)
	default:
		return location.Intersects(g.Shape) == (g.Relation == Intersects)
	}
}

// Distance is the name of the order by distance from the point of a Near.
const Distance = "geo:distance"

// OrderKey sorts by "id", "type", Distance, a builtin or an attribute.
type OrderKey struct {
	Name       string
	Descending bool
}

// Of returns the value by which an entity that passed the filter sorts. A missing attribute sorts as null.
func (k OrderKey) Of(e *model.Entity, f *Filter) value.Value {
	switch k.Name {
	case "id":
		return value.OfString(e.ID)
	case "type":
		return value.OfString(e.Type)
	case Distance:
		return value.OfNumber(e.Location().Distance(f.Geo.Shape))
	}
	if v := (&Condition{Attr: k.Name}).root(e, nil); v.Kind != value.Absent {
		return v
	}
	return value.OfNull()
}
