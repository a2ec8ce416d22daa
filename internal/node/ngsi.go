package node

// This file wires the context broker: the store of entities, and NGSI-v2 in front of it.

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/private/forget"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
	"github.com/waybill-broker/waybill/internal/web"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// maxImportBytes is the largest body of an import. It has room for the largest entity.
const maxImportBytes = 4 * entity.MaxEntityBytes

// startNGSI comes after the mesh and the ledger, which its tenants publish to and read from. It runs without a
// listener too, so that queued notifications are sent and mirrors are kept.
func (n *Node) startNGSI(b *broker.Broker) error {
	targets, targetsErr := n.cfg.NGSITargets()
	tenants, tenantsErr := n.cfg.NGSITenants()
	if err := errors.Join(targetsErr, tenantsErr); err != nil {
		return err
	}
	logins := n.mqttAuthenticator()
	server, err := ngsi.Start(ngsi.Options{
		Store: n.store, Broker: b, Assets: n.gateway.Service(), Ledger: n.ledger, Network: n.identity.Genesis.Network,
		Clock: n.clock, Log: n.log, Version: Version(),
		Targets: targets, Tenants: tenants, MaxBytes: int64(n.cfg.NGSI.MaxSize), QueueBytes: int64(n.cfg.Limits.SessionQueue),
		Principal: func(d *entity.Document) *auth.Principal {
			if !logins.StillAdmits(d.Owner, d.Login) {
				return nil
			}
			return logins.SessionPrincipal("", mqtt.Grant{User: d.Owner, Token: d.Token}, mqtt.ConnInfo{})
		},
	})
	if err != nil {
		return err
	}
	n.ngsi = server
	n.onStop(func() error {
		server.Close()
		return nil
	})
	n.onReload(func(cfg *config.Config) (func(), error) {
		targets, err := cfg.NGSITargets()
		return func() { server.SetTargets(targets) }, err
	})
	n.onForget(func(ctx context.Context, user string, result *forget.Result) error {
		deleted, err := server.DeleteOwnedBy(ctx, user)
		result.Count("ngsi_subscriptions_and_registrations", deleted)
		return err
	})
	n.onStatus(func(s *Status) { s.NGSI = server.Stats().Tenants })
	n.metrics.MustRegister(metricSource(n.ngsiMetrics))
	n.web.Handle(
		call.Route{Pattern: "GET /v1/entities", Handle: n.listEntities},
		call.Route{Pattern: "POST /v1/entities/import", Access: call.Admin, Handle: n.importEntities},
	)
	return nil
}

// ngsiAPI is what an NGSI listener serves.
func (n *Node) ngsiAPI() web.ForeignAPI {
	if n.ngsi == nil {
		return ngsi.Unavailable(standbyDetail)
	}
	return n.ngsi
}

// tenantsSeenBy leaves out the tenants in which a caller may read nothing.
func tenantsSeenBy(who *auth.Principal, tenants []entity.TenantStats) []entity.TenantStats {
	return slices.DeleteFunc(tenants, func(t entity.TenantStats) bool { return !ngsi.MaySeeTenant(who, t.Tenant) })
}

func (n *Node) listEntities(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	return problemOfNGSI(n.ngsi.ListEntities(w, r, caller.Principal))
}

func (n *Node) importEntities(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	var part ngsi.Import
	if err := call.ReadJSON(w, r, maxImportBytes, &part); err != nil {
		return err
	}
	result, err := n.ngsi.Import(r, caller.Principal, &part)
	if err != nil {
		return problemOfNGSI(err)
	}
	return call.JSON(w, http.StatusOK, result)
}

// problemOfNGSI puts an error of NGSI in the form of the node's own API.
func problemOfNGSI(err error) error {
	refusal, ok := errors.AsType[*wire.Error](err)
	switch {
	case !ok:
		return err
	case refusal.Status == http.StatusBadRequest:
		return call.Refuse("invalid", "%v", refusal)
	default:
		return call.Refuse("unavailable", "%v", refusal)
	}
}

// ngsiMetrics has no label for the tenant, since clients make tenants at will.
func (n *Node) ngsiMetrics(s scrape) {
	stats := n.ngsi.Stats()
	all := stats.Total()
	s.gauge("ngsi_entities", "Context entities of all tenants.", float64(all.Entities))
	s.gauge("ngsi_bytes", "Bytes that count against ngsi.max_size.", float64(stats.Bytes))
	s.gauge("ngsi_subscriptions", "NGSI subscriptions.", float64(all.Subscriptions))
	s.gauge("ngsi_failing_subscriptions", "NGSI subscriptions whose last notification failed.", float64(all.Failing))
	s.gauge("ngsi_registrations", "NGSI registrations.", float64(all.Registrations))
	s.gauge("ngsi_queued_notifications", "Notifications that wait on disk.", float64(all.Queued))
	s.gauge("ngsi_queued_bytes", "Bytes of the notifications that wait on disk.", float64(all.QueuedBytes))
	s.counter("ngsi_writes_total", "Writes to entities.", stats.Writes)
	s.counter("ngsi_notifications_delivered_total", "Notifications that were answered.", stats.Delivered)
	s.counter("ngsi_notifications_dropped_total", "Notifications that found their queue full, or could not be made.", stats.Dropped)
	s.counter("ngsi_failed_attempts_total", "Attempts to send a notification that got no answer.", stats.Failed)
}
