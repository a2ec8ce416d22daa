package ngsi

// This file takes in what another broker holds. Unlike writes through the API, it keeps dates and ids, and notifies
// nobody.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

// Import is a part of what another broker holds for a tenant, as its API shows it.
type Import struct {
	Tenant        string           `json:"tenant"`
	Entities      []ImportedEntity `json:"entities,omitempty"`
	Subscriptions []ScopedDocument `json:"subscriptions,omitempty"`
	Registrations []ScopedDocument `json:"registrations,omitempty"`
}

// ImportedEntity is a normalized entity, read twice. A user's attribute or metadata may have the name of a builtin, as
// dateCreated often does, and only the difference between the two readings tells which is which.
type ImportedEntity struct {
	Entity json.RawMessage `json:"entity"`
	// WithBuiltins also has the service path and the dates, unless something of the user's hides them.
	WithBuiltins json.RawMessage `json:"with_builtins"`
}

// ScopedDocument is a subscription or a registration, with the service path that it does not show itself.
type ScopedDocument struct {
	ServicePath string          `json:"service_path"`
	Document    json.RawMessage `json:"document"`
}

// ImportResult counts what an import has taken. An entity replaces the one with its key, and a subscription or a
// registration whose id is taken counts as having been copied before.
type ImportResult struct {
	Entities      int      `json:"entities"`
	Subscriptions int      `json:"subscriptions"`
	Registrations int      `json:"registrations"`
	Problems      []string `json:"problems"` // one for each item that was left out, or needs attention
}

// Import stores what it can, and returns once that is on disk. An error is a *wire.Error.
func (s *Server) Import(r *http.Request, who *auth.Principal, part *Import) (result ImportResult, err error) {
	q := s.newRequest(nil, r, who)
	defer q.release()
	if q.tenant, err = wire.ParseTenant(part.Tenant); err != nil {
		return result, err
	}
	if q.tenant == LedgerTenant || s.opt.Tenants[q.tenant].Mirror != "" {
		return result, wire.Invalid("the tenant %s shows only what its source holds: import into another", q.tenant)
	}
	result.Problems = []string{}
	take := func(count *int, what string, text []byte, store func(value.Value) error) {
		v, problem := wire.ParseJSON(text)
		if problem == nil {
			problem = store(v)
		}
		if exists, ok := errors.AsType[*model.Error](problem); problem == nil || ok && exists.Code == model.Exists {
			*count++
		} else {
			result.Problems = append(result.Problems, fmt.Sprintf("%s %.256s was left out: %v", what, v.Get("id").Text, q.errorOf(problem)))
		}
	}
	for _, item := range part.Entities {
		take(&result.Entities, "entity", item.Entity, func(v value.Value) error { return q.importEntity(item, v, &result) })
	}
	for _, item := range part.Subscriptions {
		take(&result.Subscriptions, "subscription", item.Document, func(v value.Value) error { return q.importSubscription(item, v, &result) })
	}
	for _, item := range part.Registrations {
		take(&result.Registrations, "registration", item.Document, func(v value.Value) error { return q.importRegistration(item, v) })
	}
	if err := q.waitForWrites(); err != nil {
		return result, q.errorOf(err)
	}
	return result, nil
}

func (q *request) importEntity(item ImportedEntity, v value.Value, result *ImportResult) error {
	reader := wire.Reader{Unrestricted: true}
	key, attrs, err := reader.Entity(v)
	withBuiltins, parseErr := wire.ParseJSON(item.WithBuiltins)
	_, builtins, builtinsErr := reader.Entity(withBuiltins)
	if err := cmp.Or(err, parseErr, builtinsErr); err != nil {
		return err
	}
	key.Path, key.Type = "/", cmp.Or(key.Type, wire.DefaultEntityType)
	m := &model.Mutation{Key: key, Mode: model.Copy, Attrs: attrs}
	takeBuiltins(m, builtins)
	if model.FindAttr(attrs, model.ServicePath) != nil {
		result.Problems = append(result.Problems, "entity "+key.ID+" is under the service path /, as its own attribute servicePath hides the real one")
	}
	if err := q.checkMayWrite(key.Type, key.ID); err != nil {
		return err
	}
	_, pending, err := q.entities.Write(q.tenant, m, &entity.Origin{User: q.who.User, Silent: true})
	q.pending.Add(pending)
	return err
}

// takeBuiltins gives a copy the service path and the dates that are among the attributes shown, and not among its own.
func takeBuiltins(m *model.Mutation, shown []model.Attr) {
	for _, a := range shown {
		own := model.FindAttr(m.Attrs, a.Name)
		switch {
		case own != nil:
			for _, d := range a.Metadata {
				if own.FindMetadatum(d.Name) == nil {
					takeDate(d.Name, d.Value, &own.Created, &own.Modified)
				}
			}
		case a.Name == model.ServicePath:
			if scope, err := wire.ParseScope(a.Value.Text); err == nil && !scope.IsSubtree() {
				m.Key.Path = string(scope)
			}
		default:
			takeDate(a.Name, a.Value, &m.Created, &m.Modified)
		}
	}
}

// takeDate stores a value if it is a builtin date.
func takeDate(name string, v value.Value, created, modified *int64) {
	switch {
	case v.Kind == value.Date && name == model.DateCreated:
		*created = int64(v.Num)
	case v.Kind == value.Date && name == model.DateModified:
		*modified = int64(v.Num)
	}
}

func (q *request) importedDocument(item ScopedDocument, id string) (entity.Document, error) {
	scope, err := wire.ParseScope(item.ServicePath)
	d := q.newDocument(scope)
	d.ID = id
	return d, cmp.Or(err, checkDocumentID(id))
}

// writableStatus drops a status that a broker shows, but that a client cannot set.
func writableStatus(status *string) *string {
	if status != nil && (*status == "expired" || *status == "failed") {
		return nil
	}
	return status
}

func (q *request) importSubscription(item ScopedDocument, v value.Value, result *ImportResult) error {
	subscription, err := wire.Decode[wire.Subscription](v)
	if err != nil {
		return err
	}
	d, err := q.importedDocument(item, subscription.ID)
	if err != nil {
		return err
	}
	subscription.Status = writableStatus(subscription.Status)
	lacksPassword := subscription.Notification != nil && subscription.Notification.Channel() != nil && subscription.Notification.Channel().Password != nil
	if lacksPassword {
		subscription.Status = new(string(entity.Inactive))
	}
	if _, err = q.putSubscription(d, subscription, true); err == nil && lacksPassword {
		result.Problems = append(result.Problems, "subscription "+d.ID+" is inactive, as its MQTT password cannot be read: "+
			"PATCH its notification and its status")
	}
	return err
}

func (q *request) importRegistration(item ScopedDocument, v value.Value) error {
	registration, err := wire.Decode[wire.Registration](v)
	if err != nil {
		return err
	}
	d, err := q.importedDocument(item, registration.ID)
	if err == nil {
		registration.Status = writableStatus(registration.Status)
		_, err = q.putRegistration(d, registration)
	}
	return err
}
