package ngsi

// This file holds the routes of subscriptions and registrations.

import (
	"cmp"
	"context"
	"encoding/hex"
	"net/http"
	"slices"

	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

func checkDocumentID(id string) error {
	if _, err := hex.DecodeString(id); err != nil || len(id) != entity.IDLength {
		return wire.Invalid("the id must have %d hexadecimal digits", entity.IDLength)
	}
	return nil
}

// isListed reports whether a list shows a document. A service path in the request must be exactly its own.
func (q *request) isListed(d *entity.Document) bool {
	return q.owns(d) && (len(q.scopes) == 0 || slices.Contains(q.scopes, d.Scope))
}

// sendDocuments answers with a page of subscriptions or registrations.
func sendDocuments[T any](q *request, all []T, show func(*T) ([]byte, error)) error {
	documents, err := page(q, all)
	shown := make([][]byte, len(documents))
	for i := 0; i < len(documents) && err == nil; i++ {
		shown[i], err = show(&documents[i])
	}
	if err != nil {
		return err
	}
	return sendList(q, shown, func(b []byte, document *[]byte) []byte { return append(b, *document...) })
}

func (q *request) sendDocument(document []byte, err error) error {
	if err != nil {
		return err
	}
	return q.send(jsonType, document)
}

func (q *request) listSubscriptions() error {
	all, err := q.entities.Subscriptions(q.ctx, q.tenant, "")
	if err != nil {
		return err
	}
	return sendDocuments(q, slices.DeleteFunc(all, func(s entity.Subscription) bool { return !q.isListed(&s.Document) }), wire.ShowSubscription)
}

func (q *request) findSubscription() (*entity.Subscription, error) {
	found, err := q.entities.Subscriptions(q.ctx, q.tenant, q.id)
	if len(found) == 0 || !q.owns(&found[0].Document) {
		return nil, cmp.Or[error](err, wire.Errorf(wire.NotFound, "there is no such subscription, or it is another user's"))
	}
	return &found[0], err
}

func (q *request) getSubscription() error {
	if len(q.id) != entity.IDLength {
		return checkDocumentID(q.id)
	}
	found, err := q.findSubscription()
	if err != nil {
		return err
	}
	return q.sendDocument(wire.ShowSubscription(found))
}

func (q *request) createSubscription() error {
	subscription, err := readDocument[wire.Subscription](q)
	if err != nil {
		return err
	}
	if len(q.scopes) > 1 {
		return wire.Invalid("a subscription takes one service path")
	}
	id, err := q.putSubscription(q.newDocument(cmp.Or(append(q.scopes, query.Everywhere)...)), subscription, true)
	if err != nil {
		return err
	}
	q.w.Header().Set("Location", "/v2/subscriptions/"+id)
	return q.acknowledge(http.StatusCreated)
}

// putSubscription checks a subscription, and stores it as the Spec of d. One that keeps its receiver can be changed,
// and so turned off, even if that is no longer allowed.
func (q *request) putSubscription(d entity.Document, subscription *wire.Subscription, hasNewReceiver bool) (id string, err error) {
	prepared, err := subscription.Prepare()
	if err != nil {
		return "", err
	}
	if hasNewReceiver {
		if err := cmp.Or(checkSelectors(subscription.Subject.Entities, q.checkMayRead), q.checkTarget(q.ctx, prepared.Address)); err != nil {
			return "", err
		}
	}
	if err := q.catchUp(); err != nil { // What the ledger held before is no news.
		return "", err
	}
	d.Spec = prepared.Spec
	return q.entities.PutSubscription(q.ctx, d, prepared.Status, q.who.User)
}

func (q *request) patchSubscription() error {
	patch, err := readDocument[wire.Subscription](q)
	if err != nil {
		return err
	}
	q.patching.Lock()
	defer q.patching.Unlock()
	found, err := q.findSubscription()
	if err != nil {
		return err
	}
	subscription, err := wire.DecodeSpec[wire.Subscription](&found.Document)
	if err == nil {
		err = subscription.Patch(patch)
	}
	if err == nil {
		_, err = q.putSubscription(found.Document, subscription, patch.Notification != nil)
	}
	if err != nil {
		return err
	}
	return q.acknowledge(http.StatusNoContent)
}

func (q *request) deleteSubscription() error {
	_, err := q.findSubscription()
	if err == nil {
		err = q.entities.DeleteSubscription(q.ctx, q.tenant, q.id, q.who.User)
	}
	if err != nil {
		return err
	}
	return q.acknowledge(http.StatusNoContent)
}

func (q *request) listRegistrations() error {
	all, err := q.entities.Registrations(q.ctx, q.tenant, "")
	if err != nil {
		return err
	}
	return sendDocuments(q, slices.DeleteFunc(all, func(r entity.Registration) bool { return !q.isListed(&r.Document) }), wire.ShowRegistration)
}

func (q *request) findRegistration() (*entity.Registration, error) {
	found, err := q.entities.Registrations(q.ctx, q.tenant, q.id)
	if len(found) == 0 || !q.owns(&found[0].Document) {
		return nil, cmp.Or[error](err, wire.Errorf(wire.NotFound, "there is no such registration, or it is another user's"))
	}
	return &found[0], err
}

func (q *request) getRegistration() error {
	found, err := q.findRegistration()
	if err != nil {
		return err
	}
	return q.sendDocument(wire.ShowRegistration(found))
}

func (q *request) createRegistration() error {
	registration, err := readDocument[wire.Registration](q)
	if err != nil {
		return err
	}
	path, err := q.writePath()
	if err != nil {
		return err
	}
	id, err := q.putRegistration(q.newDocument(query.Scope(path)), registration)
	if err != nil {
		return err
	}
	q.w.Header().Set("Location", "/v2/registrations/"+id)
	return q.acknowledge(http.StatusCreated)
}

func (q *request) putRegistration(d entity.Document, registration *wire.Registration) (id string, err error) {
	spec, provider, err := registration.Prepare()
	if err != nil {
		return "", err
	}
	if q.tenant == LedgerTenant || q.opt.Tenants[q.tenant].Mirror != "" {
		return "", wire.Errorf(wire.Forbidden, "this tenant shows only what its source holds, and so takes no registration")
	}
	if err := checkSelectors(registration.DataProvided.Entities, q.checkMayWrite); err != nil {
		return "", err
	}
	if err := q.checkTarget(q.ctx, deliver.AddressOf(provider)); err != nil {
		return "", err
	}
	d.Spec = spec
	return q.entities.Register(q.ctx, d)
}

func (q *request) deleteRegistration() error {
	_, err := q.findRegistration()
	if err == nil {
		err = q.entities.Unregister(q.ctx, q.tenant, q.id, q.who.User)
	}
	if err != nil {
		return err
	}
	return q.acknowledge(http.StatusNoContent)
}

// DeleteOwnedBy removes a user's subscriptions and registrations from every tenant, and returns how many there were.
func (s *Server) DeleteOwnedBy(ctx context.Context, user string) (deleted int, err error) {
	remove := func(d *entity.Document, removeByID func(ctx context.Context, tenant, id, user string) error) {
		if d.Owner == user && err == nil {
			deleted, err = deleted+1, removeByID(ctx, d.Tenant, d.ID, "")
		}
	}
	for _, stats := range s.entities.Stats().Tenants {
		subscriptions, subscriptionsErr := s.entities.Subscriptions(ctx, stats.Tenant, "")
		registrations, registrationsErr := s.entities.Registrations(ctx, stats.Tenant, "")
		err = cmp.Or(err, subscriptionsErr, registrationsErr)
		for i := range subscriptions {
			remove(&subscriptions[i].Document, s.entities.DeleteSubscription)
		}
		for i := range registrations {
			remove(&registrations[i].Document, s.entities.Unregister)
		}
	}
	return deleted, err
}
