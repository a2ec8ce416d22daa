package entity

// This file keeps registrations, which say that some attributes are held by an outside provider.

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// Provider says what a registration covers, and where to ask for it. It never changes.
type Provider struct {
	Subjects      query.Subjects
	Attrs         []string // none means all
	URL           string
	Reads, Writes bool   // which requests it takes
	Expires       *int64 // a date
}

// Covers reports whether the provider holds an attribute.
func (p *Provider) Covers(attr string) bool {
	return len(p.Attrs) == 0 || slices.Contains(p.Attrs, attr)
}

// Registration is a copy of a registration's state.
type Registration struct {
	Document
	*Provider
	Expired bool
}

// registrationSet is guarded by its tenant's lock. The zero value is empty.
type registrationSet struct {
	byID     map[string]*Registration
	byEntity map[string][]*Registration // "" has those for any id
}

func entityIDsOf(r *Registration) (ids []string) {
	for _, selector := range r.Subjects.Selectors() {
		ids = append(ids, selector.ID)
	}
	return slices.Compact(ids)
}

func (set *registrationSet) add(r *Registration) {
	put(&set.byID, r.ID, r)
	for _, id := range entityIDsOf(r) {
		put(&set.byEntity, id, append(set.byEntity[id], r))
	}
}

func (set *registrationSet) remove(r *Registration) {
	delete(set.byID, r.ID)
	for _, id := range entityIDsOf(r) {
		set.byEntity[id] = slices.DeleteFunc(set.byEntity[id], func(other *Registration) bool { return other == r })
		if len(set.byEntity[id]) == 0 {
			delete(set.byEntity, id)
		}
	}
}

// Register adds a registration. It gets an ID unless it has one.
func (s *Store) Register(ctx context.Context, d Document) (id string, err error) {
	provider, err := s.opt.CompileRegistration(&d)
	if err != nil {
		return "", err
	}
	s.prepare(&d, provider.Expires)
	t, err := s.openTenant(d.Tenant)
	if err != nil {
		return "", err
	}
	return d.ID, s.change(ctx, t, func() error {
		if t.registrations.byID[d.ID] != nil {
			return model.Errorf(model.Exists, "the registration already exists")
		}
		if err := s.checkRoom(d.memory()); err != nil {
			return err
		}
		t.lastNumber++
		d.Number = t.lastNumber
		t.registrations.add(&Registration{Document: d, Provider: provider})
		s.bytes.Add(d.memory())
		encoded, _ := json.Marshal(&d) // The Spec has been compiled, and so is valid JSON.
		s.commitDocument(t, mqtt.Subscribe, d.Owner, "registration "+d.ID, func(batch *store.Batch) {
			batch.Set(t.key(registrationRow, d.ID), encoded)
		})
		return nil
	})
}

// Unregister removes a registration.
func (s *Store) Unregister(ctx context.Context, tenantName, id, user string) error {
	t := s.findTenant(tenantName)
	return s.change(ctx, t, func() error {
		r := t.registrations.byID[id]
		if r == nil {
			return model.Errorf(model.NotFound, "there is no such registration")
		}
		t.registrations.remove(r)
		s.bytes.Add(-r.memory())
		s.commitDocument(t, mqtt.Unsubscribe, user, "registration "+id, func(batch *store.Batch) { batch.Delete(t.key(registrationRow, id)) })
		return nil
	})
}

// Registrations lists a tenant's registrations, the oldest first. If id is set, it lists only that one.
func (s *Store) Registrations(ctx context.Context, tenantName, id string) (list []Registration, err error) {
	t, now := s.findTenant(tenantName), s.nodeTime()
	if t == nil {
		return nil, nil
	}
	err = s.change(ctx, t, func() error {
		for _, r := range pick(t.registrations.byID, id) {
			list = append(list, Registration{r.Document, r.Provider, r.isExpired(now)})
		}
		return nil
	})
	slices.SortFunc(list, func(a, b Registration) int { return cmp.Compare(a.Number, b.Number) })
	return list, err
}

// Providers lists the registrations in force that may cover an entity id or, if that is empty, any entity. The oldest
// comes first, and none may be changed.
func (s *Store) Providers(tenantName, entityID string) (list []*Registration) {
	t := s.findTenant(tenantName)
	if t == nil {
		return nil
	}
	t.mu.Lock()
	if entityID == "" {
		for _, r := range t.registrations.byID {
			list = append(list, r)
		}
	} else {
		list = slices.Concat(t.registrations.byEntity[entityID], t.registrations.byEntity[""])
	}
	t.mu.Unlock()
	if len(list) == 0 {
		return nil
	}
	now := s.nodeTime()
	list = slices.DeleteFunc(list, func(r *Registration) bool { return r.isExpired(now) })
	slices.SortFunc(list, func(a, b *Registration) int { return cmp.Compare(a.Number, b.Number) })
	return slices.Compact(list)
}
