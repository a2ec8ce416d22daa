package ngsi

// This file decides what a caller may do with entities, subscriptions and registrations.

import (
	"cmp"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

// mayRead also asks for the right that the ledger's own API does, so that the tenant is no way around it.
func mayRead(who *auth.Principal, tenant string, key model.Key) bool {
	return who.Rights == nil ||
		who.CanRead(entity.Topic(tenant, key.Type, key.ID)) && (tenant != LedgerTenant || who.CanRead("$asset/"+key.ID+"/state"))
}

func mayWrite(who *auth.Principal, tenant string, key model.Key) bool {
	return who.Rights == nil || who.CanWrite(entity.Topic(tenant, key.Type, key.ID))
}

// ownerMay applies mayRead or mayWrite to the owner of a subscription or a registration, as its login and rights are now.
func (s *Server) ownerMay(may func(*auth.Principal, string, model.Key) bool, d *entity.Document, key model.Key) bool {
	owner := s.opt.Principal(d)
	return owner != nil && may(owner, d.Tenant, key)
}

// MaySeeTenant reports whether a caller may read any entity that a tenant could hold, or is an admin.
func MaySeeTenant(who *auth.Principal, tenant string) bool {
	return who.Rights == nil || who.IsAdmin() || who.Rights.CanSubscribe(filterOf(tenant, "", ""))
}

// filterOf is the topic filter for the entities of a type and an id, either of which may be empty.
func filterOf(tenant, typeName, id string) string {
	return "$ngsi/" + tenant + "/" + cmp.Or(entity.TopicLevel(typeName), "+") + "/" + cmp.Or(entity.TopicLevel(id), "+")
}

func errNoRight(access, topic string) error {
	return wire.Errorf(wire.Forbidden, "this needs the right to %s %s: ask the node's operator for an ACL rule", access, topic)
}

// checkMayRead refuses a caller who may read no entity of a type and an id, either of which may be empty. It does not
// look them up, so a refusal does not reveal whether they exist.
func (q *request) checkMayRead(typeName, id string) error {
	if q.who.Rights == nil || q.who.Rights.CanSubscribe(filterOf(q.tenant, typeName, id)) {
		return nil
	}
	return errNoRight("read", filterOf(q.tenant, typeName, id))
}

// checkMayWrite refuses a caller who may not write every entity of a type and an id, either of which may be empty.
func (q *request) checkMayWrite(typeName, id string) error {
	if q.who.Rights == nil || q.who.CanWrite(filterOf(q.tenant, typeName, id)) {
		return nil
	}
	return errNoRight("write", filterOf(q.tenant, typeName, id))
}

// checkSelectors applies checkMayRead or checkMayWrite to each selector.
func checkSelectors(selectors []wire.Selector, check func(typeName, id string) error) error {
	for _, s := range selectors {
		if err := check(*cmp.Or(s.Type, new("")), *cmp.Or(s.ID, new(""))); err != nil {
			return err
		}
	}
	return nil
}

// owns reports whether the caller may see and change a subscription or a registration, which can hold secrets.
func (q *request) owns(d *entity.Document) bool { return d.Owner == q.who.User || q.who.IsAdmin() }

// newDocument starts a subscription or a registration of the caller's.
func (q *request) newDocument(scope query.Scope) entity.Document {
	return entity.Document{Tenant: q.tenant, Owner: q.who.User, Login: q.who.Method, Token: q.who.Token, Scope: scope}
}
