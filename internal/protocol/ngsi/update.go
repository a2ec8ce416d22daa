package ngsi

// This file takes one write to where it belongs: to the store, to the ledger, or to a provider.

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

// maxListedFailures is how many entities and attributes an error names.
const maxListedFailures = 20

// tally sums up the writes of a request.
type tally struct {
	isBatch        bool
	found          bool // some entity exists
	applied        bool // something was written
	providerFailed bool
	failures       []string
}

func (t *tally) fail(what string) {
	if len(t.failures) < maxListedFailures {
		t.failures = append(t.failures, what)
	}
}

// err is nil if everything was written.
func (t *tally) err() error {
	if len(t.failures) == 0 {
		return nil
	}
	refusal := wire.Errorf(wire.Unprocessable, "%s", strings.Join(t.failures, ", and "))
	switch {
	case t.applied:
		refusal.Name, refusal.Description = wire.PartialUpdate, "the rest was written, but "+refusal.Description
	case !t.found || t.providerFailed:
		refusal.Name = wire.NotFound
	}
	if refusal.Name == wire.NotFound || t.providerFailed {
		refusal.Status = http.StatusNotFound
	}
	return refusal
}

// update applies a mutation whose key lacks the path, and may lack the type. What cannot be applied because an entity
// or an attribute exists, or does not, goes into the tally. Anything else is an error.
func (q *request) update(result *tally, m *model.Mutation) (err error) {
	if m.Key.Path, err = q.writePath(); err != nil {
		return err
	}
	m.OverrideMetadata, m.Force = q.has(optionOverrideMetadata), q.has(optionForcedUpdate)
	if m.Key.Type != "" {
		return q.updateKey(result, m)
	}
	if err := q.catchUp(); err != nil {
		return err
	}
	found, err := q.entities.Get(q.ctx, q.tenant, m.Key.ID, func(key model.Key) bool {
		return key.Path == m.Key.Path && (mayWrite(q.who, q.tenant, key) || q.mayRead(key))
	})
	switch {
	case err != nil:
		return err
	case len(found) > 1 && !result.isBatch:
		return errAmbiguous()
	case len(found) == 0 && m.Mode.Creates():
		m.Key.Type = wire.DefaultEntityType
		return q.updateKey(result, m)
	case len(found) == 0:
		return q.updateMissing(result, m)
	}
	for i := range found {
		m.Key = found[i].Key
		if err := q.updateKey(result, m); err != nil {
			return err
		}
	}
	return nil
}

// updateKey applies a mutation whose key is whole.
func (q *request) updateKey(result *tally, m *model.Mutation) error {
	change, err := q.apply(m)
	if refusal, ok := errors.AsType[*model.Error](err); ok && refusal.Code == model.NotFound {
		return q.updateMissing(result, m)
	}
	if err != nil {
		return err
	}
	result.found, result.applied = true, result.applied || len(m.Attrs) == 0 || len(change.Skipped) < len(m.Attrs)
	if len(change.Skipped) == 0 {
		return nil
	}
	problem := " has no attribute "
	if m.Mode == model.AppendStrict || m.Mode == model.UpsertStrict {
		problem = " already has the attribute "
	}
	for _, name := range q.forwardUpdate(result, m, change.Skipped) {
		result.fail(m.Key.ID + problem + name)
	}
	return nil
}

// updateMissing handles a mutation of an entity that this node does not have.
func (q *request) updateMissing(result *tally, m *model.Mutation) error {
	var names []string
	for i := range m.Attrs {
		names = append(names, m.Attrs[i].Name)
	}
	if left := q.forwardUpdate(result, m, names); len(left) > 0 || len(names) == 0 {
		result.fail("there is no entity " + m.Key.ID + " of this type and service path")
	}
	return nil
}

// apply checks the caller's rights, and writes to the store or to the ledger.
func (q *request) apply(m *model.Mutation) (*model.Change, error) {
	if err := q.checkMayWrite(m.Key.Type, m.Key.ID); err != nil {
		return nil, err
	}
	if source := q.opt.Tenants[q.tenant].Mirror; source != "" {
		return nil, wire.Errorf(wire.Forbidden, "this tenant is a read-only mirror of %s: write to the entity at its home node", source)
	}
	if q.tenant == LedgerTenant {
		return q.assets.write(q.ctx, q.who, m)
	}
	root, _, _ := strings.Cut(q.correlator, ";")
	change, pending, err := q.entities.Write(q.tenant, m, &entity.Origin{
		User: q.who.User, Correlator: root, Token: q.header(wire.TokenHeader), Echo: q.header(wire.FormatHeader) == wire.CustomFormat,
	})
	q.pending.Add(pending)
	return change, err
}

// forwardUpdate sends the named attributes of a mutation to their providers, and returns the names that have none.
func (q *request) forwardUpdate(result *tally, m *model.Mutation, names []string) (left []string) {
	if m.Mode != model.Update && m.Mode != model.UpdateValue && m.Mode != model.Replace || !q.mayForward() {
		return names
	}
	for _, r := range q.entities.Providers(q.tenant, m.Key.ID) {
		key, isCovered := coveredKey(r, m.Key)
		if !isCovered || !r.Writes || string(r.Scope) != key.Path || !mayWrite(q.who, q.tenant, key) || !q.isHonoured(r, key) {
			continue
		}
		forwarded := model.Entity{Key: key}
		names = slices.DeleteFunc(names, func(name string) bool {
			if r.Covers(name) {
				forwarded.Attrs = append(forwarded.Attrs, *model.FindAttr(m.Attrs, name))
			}
			return r.Covers(name)
		})
		if len(forwarded.Attrs) == 0 {
			continue
		}
		body := new(wire.View).AppendEntity([]byte(`{"actionType":"update","entities":[`), &forwarded, nil)
		if _, err := q.callProvider(q.ctx, r, "/op/update", append(body, "]}"...)); err != nil {
			result.providerFailed = true
			result.fail("the provider of " + key.ID + " did not take the update: " + err.Error())
		} else {
			result.found, result.applied = true, true
		}
	}
	return names
}

// coveredKey reports whether a registration covers an entity. If the key has no type, it takes the registration's.
func coveredKey(r *entity.Registration, key model.Key) (model.Key, bool) {
	for _, selector := range r.Subjects.Selectors() {
		switch {
		case !selector.MatchesID(key.ID):
		case key.Type == "" && len(selector.Types) > 0:
			key.Type = selector.Types[0]
			return key, true
		case key.Type == "":
			key.Type = wire.DefaultEntityType
			return key, true
		case selector.MatchesType(key.Type):
			return key, true
		}
	}
	return key, false
}
