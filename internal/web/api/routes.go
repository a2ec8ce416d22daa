// Package api translates between HTTP and the gateway's asset service, which checks the caller's rights. It also
// serves the OpenAPI document that describes all of a node's routes.
package api

import (
	"errors"
	"log/slog"
	"net/http"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// handlers holds what the routes share.
type handlers struct {
	service *gateway.Service
	atlas   *geo.Atlas
	log     *slog.Logger
}

// Routes returns the routes for assets, events and the directory. atlas resolves the names in a fence, and may be nil.
//
// A route with call.Admin asks a caller without a login for one, and is recorded in the audit trail.
func Routes(service *gateway.Service, atlas *geo.Atlas, log *slog.Logger) []call.Route {
	h := &handlers{service: service, atlas: atlas, log: log}
	return []call.Route{
		route("POST /v1/assets/{id}/{op}", call.AnyUser, h.postOp, "wait"),
		route("POST /v1/ops", call.AnyUser, h.postBatch, "wait", "atomic"),
		route("GET /v1/ops/{op_id}", call.AnyUser, h.getResult, "wait", "actor"),

		route("GET /v1/assets", call.AnyUser, h.listAssets,
			"prefix", "type", "state", "holder", "offered_to", "within", "hash", "parent", "closed", dataPrefix+"FIELD", "limit", "after", "format"),
		route("GET /v1/assets/{id}", call.AnyUser, h.getAsset, "version", "at"),
		route("GET /v1/assets/{id}/events", call.AnyUser, h.getHistory, "type", "op", "since", "until", "after_version", "limit", "after", "format"),
		route("GET /v1/assets/{id}/versions", call.AnyUser, h.listVersions, "limit", "after", "format"),
		route("GET /v1/assets/{id}/states", call.AnyUser, h.listStates, "limit", "after"),
		route("GET /v1/assets/{id}/receipt", call.AnyUser, h.getReceipt, "version", "disclose", "way", "wait"),
		route("PUT /v1/assets/{id}/files/{name}", call.AnyUser, h.putFile, "readers", "op_id", "if_version", "wait"),
		route("GET /v1/assets/{id}/files/{name}", call.AnyUser, h.getFile, "version", "wait"),
		route("GET /v1/events", call.AnyUser, h.getEvents, "asset", "type", "op", "since", "until", "limit", "after", "format"),
		route("GET /v1/map/assets", call.AnyUser, h.getAssetClusters, "within", "spacing"),

		route("GET /v1/network", call.AnyUser, h.getNetwork),
		route("GET /v1/network/genesis", call.AnyUser, h.getGenesis),
		route("GET /v1/aliases", call.AnyUser, h.listAliases),
		route("PUT /v1/actors/{user}", call.Admin, h.directoryOp(machine.Register, "user"), "wait"),
		route("DELETE /v1/actors/{user}", call.Admin, h.directoryOp(machine.Revoke, "user"), "wait"),
		route("GET /v1/models/{type}", call.AnyUser, h.getModel, "revision"),
		route("PUT /v1/models/{type}", call.Admin, h.directoryOp(machine.PutModel, "type"), "wait"),
		route("POST /v1/votes", call.Admin, h.directoryOp(machine.CastVote, ""), "wait"),
		route("POST /v1/nodes", call.AnyUser, h.directoryOp(machine.ChangeNode, ""), "wait"), // The member's key authorises it.

		route("GET /v1/links/{network}/proofs", call.AnyUser, h.getLinkProofs, "genesis", "height", "after", "since", "wait"),
		route("POST /v1/links/{network}/proofs", call.Admin, h.directoryOp(machine.Relay, "network"), "wait"),
		route("GET /v1/links/{network}/receipt", call.AnyUser, h.getExportReceipt, "asset", "version"),
		route("PUT /v1/links/{network}/via", call.Admin, h.putVia),
	}
}

// route makes a route that accepts only the named query parameters, and turns the service's refusals into problems.
func route(pattern string, access call.Access, handle call.HandlerFunc, params ...string) call.Route {
	return call.Route{Pattern: pattern, Access: access, Handle: func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		err := checkParams(r, params)
		if err == nil {
			err = handle(w, r, caller)
		}
		if refusal, ok := errors.AsType[*op.Refusal](err); ok {
			return call.Refuse(refusal.Code, "%s", refusal.Detail)
		}
		return err
	}}
}
