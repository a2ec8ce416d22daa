package ngsi

// This file holds the routes that read entities.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

// searchTimeout bounds a search that no index serves.
const searchTimeout = 30 * time.Second

func errNoEntity() error {
	return wire.Errorf(wire.NotFound, "there is no such entity: check its id, type and service path")
}

func errAmbiguous() error {
	return wire.Errorf(wire.TooManyResults, "several entities have this id: name a type or a service path")
}

func errNoAttr(name string) error {
	return wire.Errorf(wire.NotFound, "the entity has no attribute %s", name)
}

func (q *request) inScope(path string) bool {
	return len(q.scopes) == 0 || slices.ContainsFunc(q.scopes, func(s query.Scope) bool { return s.Contains(path) })
}

func (q *request) mayRead(key model.Key) bool { return mayRead(q.who, q.tenant, key) }

// readable is the Allow of a search.
func (q *request) readable() func(model.Key) bool {
	if q.who.Rights == nil {
		return nil
	}
	return q.mayRead
}

// catchUp brings the ledger's tenant up to date, if the request is for that.
func (q *request) catchUp() error {
	if q.tenant != LedgerTenant {
		return nil
	}
	return q.assets.catchUp(q.ctx)
}

// findEntity returns the one entity that the path names, with what providers add to the wanted attributes.
func (q *request) findEntity(wanted []string) (*model.Entity, error) {
	typeName, err := q.entityType()
	if err = cmp.Or(err, q.catchUp()); err != nil {
		return nil, err
	}
	if err := q.checkMayRead(typeName, q.id); err != nil {
		return nil, err
	}
	found, err := q.entities.Get(q.ctx, q.tenant, q.id, func(key model.Key) bool {
		return (typeName == "" || key.Type == typeName) && q.inScope(key.Path) && q.mayRead(key)
	})
	if err != nil {
		return nil, err
	}
	if providers := q.readProviders(q.id); len(providers) > 0 && len(found) <= 1 {
		selector := query.Selector{ID: q.id}
		if typeName != "" {
			selector.Types = []string{typeName}
		}
		if remote := q.askProviders(providers, query.NewSubjects([]query.Selector{selector}), wanted, found); len(found) == 0 {
			found = remote
		}
	}
	switch len(found) {
	case 0:
		return nil, errNoEntity()
	case 1:
		return &found[0], nil
	default:
		return nil, errAmbiguous()
	}
}

func (q *request) viewAndEntity() (wire.View, *model.Entity, error) {
	view, err := q.view(q.list("attrs"), q.list("metadata"))
	if err != nil {
		return view, nil, err
	}
	e, err := q.findEntity(view.Attrs)
	return view, e, err
}

func (q *request) getEntity() error {
	view, e, err := q.viewAndEntity()
	if err != nil {
		return err
	}
	return q.send(jsonType, view.AppendEntity(q.output(), e, nil))
}

func (q *request) getAttrs() error {
	view, e, err := q.viewAndEntity()
	if err != nil {
		return err
	}
	return q.send(jsonType, view.AppendAttrs(q.output(), e))
}

func (q *request) findAttr() (*model.Attr, error) {
	e, err := q.findEntity([]string{q.attr})
	if err != nil {
		return nil, err
	}
	if a := e.Attr(q.attr); a != nil {
		return a, nil
	}
	return nil, errNoAttr(q.attr)
}

func (q *request) getAttr() error {
	view, err := q.view(nil, q.list("metadata"))
	if err != nil {
		return err
	}
	a, err := q.findAttr()
	if err != nil {
		return err
	}
	return q.send(jsonType, view.AppendAttr(q.output(), a, nil))
}

func (q *request) getValue() error {
	a, err := q.findAttr()
	if err != nil {
		return err
	}
	asJSON, asText := q.acceptRank(jsonType), q.acceptRank(textType)
	switch {
	case a.Value.IsCompound() && asJSON > 0 && (asText == 0 || asJSON <= asText):
		return q.send(jsonType, a.Value.AppendRounded(q.output()))
	case asText == 0:
		return wire.Errorf(wire.NotAcceptable, "this value is neither an object nor an array, so the Accept header must allow %s", textType)
	case a.Value.Kind == value.String:
		return q.send(textType, append(append(append(q.output(), '"'), a.Value.Text...), '"'))
	default:
		return q.send(textType, append(q.output(), a.Value.String()...))
	}
}

func (q *request) listEntities() error {
	subjects, err := wire.CompileLists(wire.Selector{
		ID: q.optional("id"), IDPattern: q.optional("idPattern"), Type: q.optional("type"), TypePattern: q.optional("typePattern"),
	})
	if err != nil {
		return err
	}
	return q.search(subjects, &wire.Query{Attrs: q.list("attrs"), Metadata: q.list("metadata"), Expression: &wire.Expression{
		Q: q.optional("q"), MQ: q.optional("mq"), Georel: q.optional("georel"), Geometry: q.optional("geometry"), Coords: q.optional("coords"),
	}})
}

func (q *request) batchQuery() error {
	body, err := readDocument[wire.Query](q)
	if err != nil {
		return err
	}
	subjects, err := wire.CompileSelectors(body.Entities)
	if err != nil {
		return err
	}
	return q.search(subjects, body)
}

// search answers with a page of entities. It takes all but the entities from body.
func (q *request) search(subjects query.Subjects, body *wire.Query) (err error) {
	search := &entity.Search{Filter: query.Filter{Scopes: q.scopes, Subjects: subjects}, Allow: q.readable(), Count: q.has(optionCount)}
	if search.Filter.Expression, err = body.Expression.Compile(); err != nil {
		return err
	}
	if order := q.optional("orderBy"); order != nil {
		if search.Order, err = wire.ParseOrder(*order, &search.Filter); err != nil {
			return err
		}
	}
	if search.Offset, search.Limit, err = q.paging(); err != nil {
		return err
	}
	view, err := q.view(append(body.Attrs, body.Attributes...), body.Metadata)
	if err = cmp.Or(err, q.catchUp()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(q.ctx, searchTimeout)
	defer cancel()
	found, err := q.entities.Search(ctx, q.tenant, search)
	if err != nil {
		return err
	}
	if providers := q.readProviders(""); len(providers) > 0 {
		// Entities that only providers have come after all of this node's.
		remote := q.askProviders(providers, subjects, view.Attrs, found.Entities)
		shown := remote[min(len(remote), max(0, search.Offset-found.Total)):]
		found.Entities = append(found.Entities, shown[:min(len(shown), search.Limit-len(found.Entities))]...)
		found.Total += len(remote)
	}
	q.setCount(found.Total)
	return sendList(q, found.Entities, func(b []byte, e *model.Entity) []byte { return view.AppendEntity(b, e, nil) })
}
