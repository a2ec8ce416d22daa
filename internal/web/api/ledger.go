// Package api holds the routes of the HTTP API, and the OpenAPI document that describes them.
package api

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// Ledger serves assets, events and the directory. The ACL applies through the topics that MQTT clients use.
type Ledger struct {
	Ledger *ledger.Ledger
	Atlas  *geo.Atlas // resolves the names in a fence; may be nil
}

type handleFunc = func(http.ResponseWriter, *http.Request, *call.Caller) error

// Routes lists the ledger's routes.
func (l *Ledger) Routes() []call.Route {
	return []call.Route{
		route("POST /v1/assets/{id}/{op}", call.User, l.postOp, "wait"),
		route("POST /v1/ops", call.User, l.postOps, "wait"),
		route("GET /v1/ops/{op_id}", call.User, l.getResult, "wait", "actor"),

		route("GET /v1/assets", call.User, l.listAssets,
			"prefix", "type", "state", "holder", "offered_to", "within", "hash", dataPrefix+"FIELD", "limit", "after"),
		route("GET /v1/assets/{id}", call.User, l.getAsset, "version", "at"),
		route("GET /v1/assets/{id}/events", call.User, l.getHistory, "since", "until", "limit", "after"),
		route("GET /v1/assets/{id}/receipt", call.User, l.getReceipt, "version", "wait"),
		route("GET /v1/events", call.User, l.getEvents, "asset", "type", "since", "until", "limit", "after"),

		route("GET /v1/network", call.User, l.getNetwork),
		route("GET /v1/network/genesis", call.User, l.getGenesis),
		route("PUT /v1/actors/{user}", call.Admin, l.change(machine.Register, "user"), "wait"),
		route("DELETE /v1/actors/{user}", call.Admin, l.change(machine.Revoke, "user"), "wait"),
		route("PUT /v1/models/{type}", call.Admin, l.change(machine.PutModel, "type"), "wait"),
		route("POST /v1/votes", call.Admin, l.change(machine.CastVote, ""), "wait"),
		route("POST /v1/nodes", call.User, l.change(machine.ChangeNode, ""), "wait"), // The member's key authorises it.
	}
}

// route checks the parameters' names first, and turns the ledger's refusals into problems.
func route(pattern string, need call.Need, handle handleFunc, parameters ...string) call.Route {
	return call.Route{Pattern: pattern, Need: need, Handle: func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		err := checkParameters(r, parameters)
		if err == nil {
			err = handle(w, r, caller)
		}
		if refusal, ok := errors.AsType[*op.Refusal](err); ok {
			return call.Refuse(refusal.Code, "%s", refusal.Detail)
		}
		return err
	}}
}

// checkParameters keeps a misspelt or mangled filter from being read as no filter.
func checkParameters(r *http.Request, known []string) error {
	given, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return op.Refuse(op.Invalid, "the query cannot be read (%v): percent-encode its values", err)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		kind := name
		if strings.HasPrefix(name, dataPrefix) && name != dataPrefix {
			kind = dataPrefix + "FIELD"
		}
		if !slices.Contains(known, kind) {
			return op.Refuse(op.Invalid, "there is no parameter %s here: this route takes %s", canon.Quote(name), cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(given[name]) > 1 {
			return op.Refuse(op.Invalid, "%s is given more than once: give one value", canon.Quote(name))
		}
	}
	return nil
}

// version reads that parameter. It is 0 if it was not given.
func version(r *http.Request) (uint64, error) {
	text := r.URL.Query().Get("version")
	n, err := strconv.ParseUint(text, 10, 64)
	if text != "" && (err != nil || n == 0) {
		return 0, op.Refuse(op.Invalid, "version is %s: it must be a whole number from 1", canon.Quote(text))
	}
	return n, nil
}

// writeRaw answers with JSON as the ledger holds it, byte for byte.
func writeRaw(w http.ResponseWriter, status int, body []byte) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(slices.Clip(bytes.TrimSpace(body)), '\n')) // It fails only if the caller has gone.
	return nil
}

// jsonArray joins values that are JSON already.
func jsonArray[T any](items []T, encode func(T) []byte) []byte {
	b := []byte{'['}
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, encode(item)...)
	}
	return append(b, ']')
}
