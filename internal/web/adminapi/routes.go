// Package adminapi has the routes with which an admin manages users, roles, bans and retained messages.
package adminapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// API is what the routes act on.
type API struct {
	Guard     *auth.Guard
	Directory *managed.Directory
	Broker    *broker.Broker
	Sync      func(context.Context) error // waits until what the broker has staged is on disk
}

// Routes lists the routes. Each change is recorded in the audit trail, as every call of an admin's that is not a GET is.
func (a *API) Routes() []call.Route {
	return []call.Route{
		route("GET /v1/users", a.needManagedUsers(a.listUsers)),
		route("GET /v1/users/{name...}", a.needManagedUsers(a.getUser)),
		route("PUT /v1/users/{name...}", a.needManagedUsers(a.putUser)),
		route("DELETE /v1/users/{name...}", a.needManagedUsers(a.deleteUser)),
		route("GET /v1/roles", a.needManagedUsers(a.listRoles)),
		route("GET /v1/roles/{name...}", a.needManagedUsers(a.getRole)),
		route("PUT /v1/roles/{name...}", a.needManagedUsers(a.putRole)),
		route("DELETE /v1/roles/{name...}", a.needManagedUsers(a.deleteRole)),
		route("GET /v1/bans", a.listBans),
		route("POST /v1/bans", a.addBan),
		route("DELETE /v1/bans", a.removeBan),
		route("GET /v1/retained", a.listRetained),
		route("DELETE /v1/retained", a.deleteRetained),
	}
}

// route makes an admin's route, and turns an entry that the directory refuses into a problem.
func route(pattern string, handle call.HandlerFunc) call.Route {
	return call.Route{Pattern: pattern, Access: call.Admin, Handle: func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		err := handle(w, r, caller)
		if invalid, ok := errors.AsType[*managed.InvalidError](err); ok {
			return call.Refuse("invalid", "%s", invalid.Detail)
		}
		return err
	}}
}

func (a *API) needManagedUsers(handle call.HandlerFunc) call.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		if !a.Guard.Policy().HasManagedUsers() {
			return call.Refuse("not_found", "this node has no managed users or roles: set auth.managed_users: true")
		}
		return handle(w, r, caller)
	}
}

// writePage writes the first of the entries, which come after the page's cursor, as items. key gives the cursor.
func writePage[Entry, Item any](w http.ResponseWriter, page call.Page, entries []Entry, key func(Entry) string, item func(Entry) Item) error {
	next := ""
	if len(entries) > page.Limit {
		entries, next = entries[:page.Limit], key(entries[page.Limit-1])
	}
	items := make([]Item, len(entries))
	for i, entry := range entries {
		items[i] = item(entry)
	}
	return call.JSON(w, http.StatusOK, call.NewList(items, next))
}

// writeNoContent answers a change that has succeeded unless err is set.
func writeNoContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
