package ngsi

// This file finds the handler of a request, and holds the routes that describe the server.

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

// orionVersion is the release of Orion whose API this is. Clients choose their features by it.
const orionVersion = "4.7.0"

type handler func(*request) error

// resource has the handlers of one path.
type resource struct {
	get, post, put, patch, delete handler
	hasText                       bool // its bodies may be text/plain
}

func (r *resource) handlerOf(method string) handler {
	switch method {
	case http.MethodGet:
		return r.get
	case http.MethodPost:
		return r.post
	case http.MethodPut:
		return r.put
	case http.MethodPatch:
		return r.patch
	case http.MethodDelete:
		return r.delete
	default:
		return nil
	}
}

// route finds the resource of a path, and takes the id and the attribute's name from it.
func (q *request) route() (found resource, err error) {
	var buffer [64]byte
	pattern, level := buffer[:0], 0
	for segment := range strings.SplitSeq(strings.Trim(q.r.URL.Path, "/"), "/") {
		switch {
		case level == 2 && string(pattern) != "/v2/op":
			q.id, segment, err = segment, "ID", wire.CheckIdentifier("the id or type in the path", segment)
		case level == 4 && err == nil:
			q.attr, segment, err = segment, "NAME", wire.CheckIdentifier("the name of an attribute", segment)
		}
		pattern, level = append(append(pattern, '/'), segment...), level+1
	}
	switch string(pattern) {
	case "/version":
		found = resource{get: (*request).getVersion}
	case "/v2":
		found = resource{get: (*request).getEntryPoints}
	case "/v2/entities":
		found = resource{get: (*request).listEntities, post: (*request).createEntity}
	case "/v2/entities/ID":
		found = resource{get: (*request).getEntity, delete: (*request).deleteEntity}
	case "/v2/entities/ID/attrs":
		found = resource{get: (*request).getAttrs, post: (*request).writeAttrs, put: (*request).writeAttrs, patch: (*request).writeAttrs}
	case "/v2/entities/ID/attrs/NAME":
		found = resource{get: (*request).getAttr, put: (*request).putAttr, delete: (*request).deleteAttr}
	case "/v2/entities/ID/attrs/NAME/value":
		found = resource{get: (*request).getValue, put: (*request).putValue, hasText: true}
	case "/v2/types":
		found = resource{get: (*request).listTypes}
	case "/v2/types/ID":
		found = resource{get: (*request).getType}
	case "/v2/op/update":
		found = resource{post: (*request).batchUpdate}
	case "/v2/op/query":
		found = resource{post: (*request).batchQuery}
	case "/v2/op/notify":
		found = resource{post: (*request).batchNotify}
	case "/v2/subscriptions":
		found = resource{get: (*request).listSubscriptions, post: (*request).createSubscription}
	case "/v2/subscriptions/ID":
		found = resource{get: (*request).getSubscription, patch: (*request).patchSubscription, delete: (*request).deleteSubscription}
	case "/v2/registrations":
		found = resource{get: (*request).listRegistrations, post: (*request).createRegistration}
	case "/v2/registrations/ID":
		found = resource{get: (*request).getRegistration, delete: (*request).deleteRegistration}
	default:
		if err == nil {
			err = wire.Invalid("there is no such route: this server has NGSI-v2 under /v2, and neither NGSIv1 nor NGSI-LD")
		}
	}
	return found, err
}

func (q *request) dispatch() error {
	found, err := q.route()
	if err != nil {
		return err
	}
	handle := found.handlerOf(q.r.Method)
	if handle == nil {
		return q.refuseMethod(found)
	}
	if q.acceptRank(jsonType) == 0 && (!found.hasText || q.acceptRank(textType) == 0) {
		return wire.Errorf(wire.NotAcceptable, "the Accept header must allow %s", jsonType)
	}
	if err := q.checkBody(found.hasText); err != nil {
		return err
	}
	if q.tenant, err = wire.ParseTenant(q.header(wire.TenantHeader)); err != nil {
		return err
	}
	if q.scopes, err = wire.ParseScopes(q.header(wire.PathHeader)); err != nil {
		return err
	}
	if err := q.parseParameters(); err != nil {
		return err
	}
	return handle(q)
}

func (q *request) refuseMethod(found resource) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if found.handlerOf(method) != nil {
			allowed = append(allowed, method)
		}
	}
	q.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return wire.Errorf(wire.MethodNotAllowed, "this route takes %s", strings.Join(allowed, " or "))
}

func (q *request) getEntryPoints() error {
	return q.send(jsonType, append(q.output(), `{"entities_url":"/v2/entities","types_url":"/v2/types",`+
		`"subscriptions_url":"/v2/subscriptions","registrations_url":"/v2/registrations"}`...))
}

func (q *request) getVersion() error {
	up := int(time.Since(q.started).Seconds())
	text := func(name, content string) value.Member {
		return value.Member{Name: name, Value: value.OfString(content)}
	}
	orion := value.OfMembers(
		text("version", orionVersion), text("uptime", fmt.Sprintf("%d d, %d h, %d m, %d s", up/86400, up/3600%24, up/60%60, up%60)),
		text("git_hash", "unknown"), text("compile_time", "unknown"), text("compiled_by", "waybill "+q.opt.Version),
		text("compiled_in", runtime.Version()), text("release_date", "unknown"), text("machine", runtime.GOARCH), text("doc", "docs/orion.md"),
	)
	return q.send(jsonType, value.OfMembers(value.Member{Name: "orion", Value: orion}).Append(q.output()))
}
