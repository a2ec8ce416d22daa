package wire

// This file reads the other parts of a query: which entities, where, and in which order.

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/shape"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

const (
	// maxOpenSelectors bounds the selectors without an id in one list, since each is tried on every entity.
	maxOpenSelectors = 100
	// maxCoordinates bounds the shape of a query, each of whose edges is compared with each of an entity's.
	maxCoordinates = 1000
	maxOrderKeys   = 16
)

// Decode reads a JSON object into a struct of this package. Fields that it does not know are ignored.
func Decode[T any](v value.Value) (*T, error) {
	if v.Kind != value.Object {
		return nil, Invalid("the body must be a JSON object")
	}
	decoded := new(T)
	err := json.Unmarshal([]byte(v.Text), decoded)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, Invalid("%.200s has the wrong JSON type, or is out of range", wrong.JSONPointer)
	}
	return decoded, err
}

// Encode writes a struct of this package as JSON.
func Encode[T any](document *T) []byte {
	encoded, _ := json.Marshal(document) // It has only what Decode has read.
	return encoded
}

// Selector names entities in a body.
type Selector struct {
	ID          *string `json:"id,omitzero"`
	IDPattern   *string `json:"idPattern,omitzero"`
	Type        *string `json:"type,omitzero"`
	TypePattern *string `json:"typePattern,omitzero"`
}

// compilePart reads the id or the type of a selector.
func compilePart(what string, plain, pattern *string) (string, *query.Pattern, error) {
	switch {
	case plain != nil && pattern != nil:
		return "", nil, Invalid("%[1]s and %[1]sPattern cannot be used together", what)
	case plain != nil:
		return *plain, nil, CheckIdentifier("the "+what+" of an entity", *plain)
	case pattern == nil:
		return "", nil, nil
	case *pattern == "":
		return "", nil, Invalid("%sPattern is empty", what)
	}
	compiled, err := query.Compile(*pattern)
	if err != nil {
		return "", nil, Invalid("%sPattern is not a valid regular expression: %v", what, err)
	}
	return "", compiled, nil
}

// CompileSelectors reads a list of selectors.
func CompileSelectors(list []Selector) (query.Subjects, error) {
	selectors, costly, patternSize := make([]query.Selector, len(list)), 0, 0
	for i, given := range list {
		if given.ID == nil && given.IDPattern == nil {
			return query.Subjects{}, Invalid("each of the entities needs an id or an idPattern")
		}
		if given.ID == nil || given.TypePattern != nil {
			costly++
		}
		if costly > maxOpenSelectors {
			return query.Subjects{}, Invalid("at most %d of the entities may have a pattern", maxOpenSelectors)
		}
		id, idPattern, idErr := compilePart("id", given.ID, given.IDPattern)
		typeName, typePattern, typeErr := compilePart("type", given.Type, given.TypePattern)
		if err := cmp.Or(idErr, typeErr); err != nil {
			return query.Subjects{}, err
		}
		patternSize += idPattern.Size() + typePattern.Size()
		if patternSize > query.MaxPatternSize {
			return query.Subjects{}, Invalid("the patterns of the entities may together have %d characters, with each repetition written out", query.MaxPatternSize)
		}
		selectors[i] = query.Selector{ID: id, IDPattern: idPattern, TypePattern: typePattern}
		if typeName != "" {
			selectors[i].Types = []string{typeName}
		}
	}
	return query.NewSubjects(selectors), nil
}

// CompileLists reads a selector from a URL, where the id and the type are lists with commas.
func CompileLists(given Selector) (query.Subjects, error) {
	ids, idPattern, idErr := compileList("id", given.ID, given.IDPattern)
	types, typePattern, typeErr := compileList("type", given.Type, given.TypePattern)
	if len(ids) == 0 {
		ids = []string{""}
	}
	slices.Sort(types)
	selectors := make([]query.Selector, len(ids))
	for i, id := range ids {
		selectors[i] = query.Selector{ID: id, IDPattern: idPattern, Types: types, TypePattern: typePattern}
	}
	return query.NewSubjects(selectors), cmp.Or(idErr, typeErr)
}

func compileList(what string, plain, pattern *string) (names []string, compiled *query.Pattern, err error) {
	if plain != nil && pattern == nil {
		names, err = CheckNames(what, strings.Split(*plain, ","))
		return names, nil, err
	}
	_, compiled, err = compilePart(what, plain, pattern)
	return nil, compiled, err
}

// Expression is a filter on attributes and location.
type Expression struct {
	Q        *string `json:"q,omitzero"`
	MQ       *string `json:"mq,omitzero"`
	Georel   *string `json:"georel,omitzero"`
	Geometry *string `json:"geometry,omitzero"`
	Coords   *string `json:"coords,omitzero"`
}

// Compile reads the expression, which may be nil.
func (x *Expression) Compile() (compiled query.Expression, err error) {
	if x == nil {
		return compiled, nil
	}
	for i, text := range []*string{x.Q, x.MQ} {
		if text == nil {
			continue
		}
		conditions, err := parseConditions(*text, i == 1)
		if err != nil {
			return compiled, err
		}
		compiled.Conditions = append(compiled.Conditions, conditions...)
	}
	if err := compiled.BoundPatterns(); err != nil {
		return compiled, Invalid("%v", err)
	}
	switch {
	case x.Georel != nil && x.Geometry != nil && x.Coords != nil:
		compiled.Geo, err = parseGeo(*x.Georel, *x.Geometry, *x.Coords)
	case x.Georel != nil || x.Geometry != nil || x.Coords != nil:
		err = Invalid("georel, geometry and coords must be used together")
	}
	return compiled, err
}

func parseGeo(georel, geometry, coords string) (*query.Geo, error) {
	if strings.Count(coords, ";") >= maxCoordinates {
		return nil, Invalid("coords may have at most %d positions", maxCoordinates)
	}
	reference, err := shape.FromPairs(geometry, strings.Split(coords, ";"))
	if err != nil {
		return nil, Invalid("geometry and coords are not a valid shape: %v", err)
	}
	g := &query.Geo{Shape: reference, MaxDistance: math.Inf(1)}
	relation, modifiers, hasModifiers := strings.Cut(georel, ";")
	g.Relation = map[string]query.Relation{
		"near": query.Near, "coveredBy": query.CoveredBy, "intersects": query.Intersects, "disjoint": query.Disjoint, "equals": query.Equals,
	}[relation]
	switch {
	case g.Relation == 0:
		return nil, Invalid("georel must be near, coveredBy, intersects, disjoint or equals")
	case g.Relation == query.CoveredBy && !reference.HasArea():
		return nil, Invalid("coveredBy needs a polygon or a box")
	case hasModifiers != (g.Relation == query.Near):
		return nil, Invalid("near needs ;maxDistance:METRES or ;minDistance:METRES, and no other georel takes them")
	case g.Relation != query.Near:
		return g, nil
	case !reference.IsPoint():
		return nil, Invalid("near needs a point")
	}
	unset := map[string]*float64{"minDistance": &g.MinDistance, "maxDistance": &g.MaxDistance}
	for modifier := range strings.SplitSeq(modifiers, ";") {
		name, text, _ := strings.Cut(modifier, ":")
		metres, ok := ParseNumber(text)
		if !ok || metres < 0 || unset[name] == nil {
			return nil, Invalid("near takes maxDistance:METRES and minDistance:METRES, each at most once")
		}
		*unset[name] = metres
		delete(unset, name)
	}
	return g, nil
}

// ParseOrder reads orderBy, for a search with a filter.
func ParseOrder(text string, filter *query.Filter) (order []query.OrderKey, err error) {
	for item := range strings.SplitSeq(text, ",") {
		name, descending := strings.CutPrefix(item, "!")
		switch {
		case len(order) == maxOrderKeys:
			return nil, Invalid("orderBy may have at most %d names", maxOrderKeys)
		case slices.ContainsFunc(order, func(key query.OrderKey) bool { return key.Name == name }):
			return nil, Invalid("orderBy names %s twice", name)
		case name == query.Distance && (filter.Geo == nil || filter.Geo.Relation != query.Near):
			return nil, Invalid("orderBy=%s needs georel=near", query.Distance)
		}
		if err := CheckIdentifier("each name in orderBy", name); err != nil {
			return nil, err
		}
		order = append(order, query.OrderKey{Name: name, Descending: descending})
	}
	return order, nil
}

// Query is the body of POST /v2/op/query.
type Query struct {
	Entities   []Selector  `json:"entities,omitzero"`
	Attrs      []string    `json:"attrs,omitzero"`
	Attributes []string    `json:"attributes,omitzero"` // the deprecated name of Attrs
	Metadata   []string    `json:"metadata,omitzero"`
	Expression *Expression `json:"expression,omitzero"`
}
