// Package call holds the types and helpers that every HTTP route uses: its caller, parameters, responses and errors.
package call

import (
	"net/http"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Access says who may use a route.
type Access int

// The levels of access. The zero value requires a login, so that no route is public by accident.
const (
	AnyUser Access = iota // anyone who could connect by MQTT, which may include anonymous clients
	Auditor               // an auditor or an admin
	Admin                 // an admin
	Public                // anyone; no login is attempted, and the Caller may read and write no topic
)

// HandlerFunc writes a response, or returns an error before it has written anything. A *Problem is sent as it is. Any
// other error is logged, and the caller gets status 500. The request's context ends when the node stops, and when a
// reload revokes the caller's login.
type HandlerFunc func(w http.ResponseWriter, r *http.Request, caller *Caller) error

// Route is one endpoint of the HTTP API.
type Route struct {
	Pattern string // as for http.ServeMux, with a method: "GET /v1/assets/{id}"
	Access  Access
	Handle  HandlerFunc
}

// Caller is who sent a request, and over which connection. The answers of its Rights follow a reload of the config,
// so a stream must check them for each item.
type Caller struct {
	*auth.Principal
	Conn mqtt.ConnInfo
	// Action is for the route to set: what it did, as far as the method and the path do not say. The request is then
	// recorded in the audit trail, whoever sent it.
	Action string
}

// AccessLogEntry describes a request that was denied because of who sent it or from where, or one that required an
// auditor or an admin, or one with an Action.
type AccessLogEntry struct {
	Time    time.Time
	User    string // the claimed name, if the login failed
	Conn    mqtt.ConnInfo
	Method  string
	Path    string
	Action  string // see Caller
	Access  Access
	Problem *Problem // nil if the request succeeded
}
