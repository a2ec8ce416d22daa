// Package call holds what every HTTP route is written in terms of: its caller, its problems and its pages.
package call

import (
	"net/http"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Need is whom a route serves.
type Need int

// The needs. A route that names none needs a user.
const (
	User    Need = iota // whoever could connect by MQTT, which may include anonymous clients
	Auditor             // an auditor or an admin
	Admin
	Nobody // no login is tried, and the Caller may read and write nothing
)

// Route is one entry of the API.
type Route struct {
	Pattern string // as for http.ServeMux, with a method: "GET /v1/assets/{id}"
	Need    Need
	// Handle answers, or returns an error before it has written. A *Problem is sent as it is. Any other error is
	// logged, and the caller gets status 500. The request's context ends when the node stops, and when a reload
	// revokes the caller's login.
	Handle func(w http.ResponseWriter, r *http.Request, caller *Caller) error
}

// Caller is who sent a request.
type Caller struct {
	User    string // "" is anonymous
	Door    mqtt.Door
	Admin   bool
	Auditor bool // true for admins too
	// Rights is never nil. Unlike an MQTT client's, its answers follow a reload, so a stream asks for each item.
	mqtt.Rights
}

// Record tells of a call that was refused for who or where the caller is, or of one that needed an auditor or admin.
type Record struct {
	Time    time.Time
	User    string // as claimed, if the login failed
	Door    mqtt.Door
	Method  string
	Path    string
	Need    Need
	Problem *Problem // nil if it was done
}
