package web

// This file serves an API that has its own routes and errors, such as NGSI-v2, with this server's logins.

import (
	"net"
	"net/http"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// ForeignAPI is an HTTP API that someone else has specified. Its requests are short, so a caller keeps the rights that
// it had at the start of each.
type ForeignAPI interface {
	// Serve answers a caller who has logged in. If it refuses the caller for lack of rights, it also returns why.
	Serve(w http.ResponseWriter, r *http.Request, who *auth.Principal) (denied error)
	// Refuse writes the answer to a request that is turned away before Serve.
	Refuse(w http.ResponseWriter, status int, detail string)
}

// ServeForeign takes ownership of a listener, and serves only api on it.
func (s *Server) ServeForeign(l net.Listener, info mqtt.ConnInfo, api ForeignAPI) {
	s.serve(l, info, func(w http.ResponseWriter, r *http.Request) {
		rights, caller := &reloadableRights{}, &call.Caller{Principal: &auth.Principal{}, Conn: connInfoOf(r)}
		err := s.login(r, call.AnyUser, caller, rights, func() {})
		s.untrack(rights)
		who := rights.current.Load()
		if err == nil && who == nil {
			err = call.Refuse("unauthenticated", "the login has just been revoked")
		}
		if problem := s.problemOf(r, err); problem != nil {
			api.Refuse(w, problem.Status, problem.Detail)
			s.logAccess(r, caller, call.AnyUser, problem)
		} else if denied := api.Serve(w, r, who); denied != nil {
			s.logAccess(r, caller, call.AnyUser, call.Refuse("forbidden", "%v", denied))
		}
	})
}
