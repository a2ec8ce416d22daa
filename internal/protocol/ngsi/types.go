package ngsi

// This file holds the routes that sum up the types of entities.

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

type typeSummary struct {
	count     int
	attrTypes map[string]map[string]bool // by attribute
}

// summarize goes through the entities that the caller may read: those of one type or, for "", all.
func (q *request) summarize(typeName string) (map[string]*typeSummary, error) {
	search := &entity.Search{Filter: query.Filter{Scopes: q.scopes}, Allow: q.readable()}
	if typeName != "" {
		search.Filter.Subjects = query.NewSubjects([]query.Selector{{Types: []string{typeName}}})
	}
	ctx, cancel := context.WithTimeout(q.ctx, searchTimeout)
	defer cancel()
	summaries := map[string]*typeSummary{}
	return summaries, cmp.Or(q.catchUp(), q.entities.Each(ctx, q.tenant, search, func(e *model.Entity) {
		summary := summaries[e.Type]
		if summary == nil {
			summary = &typeSummary{attrTypes: map[string]map[string]bool{}}
			summaries[e.Type] = summary
		}
		summary.count++
		for i := range e.Attrs {
			a := &e.Attrs[i]
			if summary.attrTypes[a.Name] == nil {
				summary.attrTypes[a.Name] = map[string]bool{}
			}
			if !q.has(optionNoAttrDetail) {
				summary.attrTypes[a.Name][a.Type] = true
			}
		}
	}))
}

// appendMembers finishes the object that b ends in.
func (s *typeSummary) appendMembers(b []byte) []byte {
	b = append(value.AppendName(b, "attrs"), '{')
	for _, name := range slices.Sorted(maps.Keys(s.attrTypes)) {
		b = append(value.AppendName(b, name), `{"types":[`...)
		for _, attrType := range slices.Sorted(maps.Keys(s.attrTypes[name])) {
			b = value.AppendString(value.AppendComma(b), attrType)
		}
		b = append(b, "]}"...)
	}
	return append(value.OfNumber(float64(s.count)).Append(append(b, `},"count":`...)), '}')
}

func (q *request) listTypes() error {
	summaries, err := q.summarize("")
	if err != nil {
		return err
	}
	names, err := page(q, slices.Sorted(maps.Keys(summaries)))
	if err != nil {
		return err
	}
	return sendList(q, names, func(b []byte, name *string) []byte {
		if q.has(optionValues) {
			return value.AppendString(b, *name)
		}
		return summaries[*name].appendMembers(value.AppendString(append(b, `{"type":`...), *name))
	})
}

func (q *request) getType() error {
	summaries, err := q.summarize(q.id)
	switch {
	case err != nil:
		return err
	case summaries[q.id] == nil:
		return wire.Errorf(wire.NotFound, "no entity has this type")
	default:
		return q.send(jsonType, summaries[q.id].appendMembers(append(q.output(), '{')))
	}
}
