package web

// This file logs a caller in, runs the route, and keeps the rights of a long request up to date.

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// reloadableRights are the auth.Rights of a request in progress. They follow each reload of the config.
type reloadableRights struct {
	current atomic.Pointer[auth.Principal] // nil, which allows nothing, before the login and after it is revoked
	reload  func()                         // called with Server.mu held
}

func (r *reloadableRights) allows(check func(auth.Rights, string) bool, topic string) bool {
	who := r.current.Load()
	return who != nil && (who.Rights == nil || check(who.Rights, topic))
}

func (r *reloadableRights) CanRead(topic string) bool  { return r.allows(auth.Rights.CanRead, topic) }
func (r *reloadableRights) CanWrite(topic string) bool { return r.allows(auth.Rights.CanWrite, topic) }
func (r *reloadableRights) CanSubscribe(filter string) bool {
	return r.allows(auth.Rights.CanSubscribe, filter)
}

func (s *Server) serveRoute(w http.ResponseWriter, r *http.Request, route call.Route) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	r = r.WithContext(ctx)
	rights := &reloadableRights{}
	caller := &call.Caller{Principal: &auth.Principal{Method: auth.MethodAnonymous, Rights: rights}, Conn: connInfoOf(r)}
	var err error
	if route.Access != call.Public {
		defer s.untrack(rights)
		err = s.login(r, route.Access, caller, rights, cancel)
	}
	if !caller.Expires.IsZero() {
		defer time.AfterFunc(time.Until(caller.Expires), cancel).Stop()
	}
	if err == nil {
		err = route.Handle(w, r, caller)
	}
	problem := s.problemOf(r, err)
	if problem != nil {
		if _, hasToken := bearerToken(r); hasToken || r.Header.Get("X-Requested-With") != "" {
			suppressPasswordDialog(w)
		}
		problem.Write(w)
	}
	if route.Access == call.Admin || route.Access == call.Auditor || isAccessDenied(problem) || caller.Action != "" {
		s.logAccess(r, caller, route.Access, problem)
	}
}

// suppressPasswordDialog makes a 401 ask for a token and not for Basic, at which a browser would open its own dialog.
func suppressPasswordDialog(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="Waybill"`)
}

func bearerToken(r *http.Request) (token string, ok bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

// problemOf returns the response for a route's error, or nil if there was none.
func (s *Server) problemOf(r *http.Request, err error) *call.Problem {
	if err == nil {
		return nil
	}
	if problem, ok := errors.AsType[*call.Problem](err); ok {
		return problem
	}
	if r.Context().Err() != nil {
		return call.Refuse("unavailable", "the call was cut short, as the node stopped or the login ended: try again")
	}
	s.opt.Log.Error("an HTTP call failed", "method", r.Method, "path", r.URL.Path, "error", err)
	return call.Refuse("internal", "the node failed to answer: its log says why")
}

func isAccessDenied(problem *call.Problem) bool {
	return problem != nil && (problem.Code == "unauthenticated" || problem.Code == "forbidden")
}

// login sets the caller's Principal, and checks that it may use the route. If a later reload revokes the login or one
// of its roles, rights allow nothing from then on, and cancel is called.
func (s *Server) login(r *http.Request, access call.Access, caller *call.Caller, rights *reloadableRights, cancel func()) error {
	user, password, _ := r.BasicAuth()
	if token, ok := bearerToken(r); ok {
		password = token
	}
	caller.User = user // The access log names the claimed user if the login fails.
	caller.Conn.Session = s.sessionGrant(r)
	grant, refusal := s.opt.Auth.Login(r.Context(), mqtt.Login{Conn: caller.Conn, HTTP: true, User: user, Password: []byte(password)})
	if refusal != nil {
		return call.Refuse(refusal.Cause, "%s", refusal.Detail)
	}
	local := caller.Conn.Remote.Addr().IsLoopback() && s.isKnownHost(r)
	caller.Principal = s.opt.Auth.Principal("", grant, caller.Conn, local)
	caller.Rights = rights
	if err := checkAccess(access, caller.Principal); err != nil {
		return err
	}
	rights.reload = func() {
		current := s.opt.Auth.Principal("", grant, caller.Conn, local)
		lostLogin := grant.Valid != nil && !grant.Valid()
		lostRole := caller.IsAdmin() && !current.IsAdmin() || caller.IsAuditor() && !current.IsAuditor()
		if lostLogin || lostRole {
			rights.current.Store(nil)
			cancel()
			return
		}
		rights.current.Store(current)
	}
	s.track(rights)
	if rights.current.Load() == nil {
		return context.Canceled // A reload revoked the login while it was being checked.
	}
	return nil
}

// checkAccess refuses a caller who lacks the role that a route requires.
func checkAccess(access call.Access, who *auth.Principal) error {
	var needed string
	switch {
	case access == call.Admin && !who.IsAdmin():
		needed = "is named in auth.admins or has the role admin"
	case access == call.Auditor && !who.IsAuditor():
		needed = "is named in auth.auditors or auth.admins, or has the role auditor or admin"
	default:
		return nil
	}
	code := mqtt.CauseForbidden
	if who.User == "" {
		code = mqtt.CauseUnauthenticated
	}
	return call.Refuse(code, "this needs a user who %s, and has logged in by password, token or certificate", needed)
}

// track loads a request's rights and registers them for Reauthorize in one step, so that no reload is missed.
func (s *Server) track(rights *reloadableRights) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rights.reload()
	s.activeRights[rights] = true
}

func (s *Server) untrack(rights *reloadableRights) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.activeRights, rights)
}

// Reauthorize applies a change of the config, the users or the bans to the sessions and the requests in progress.
func (s *Server) Reauthorize() {
	s.dropRevokedSessions()
	s.reauthorizeRequests()
}

func (s *Server) reauthorizeRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for rights := range s.activeRights {
		rights.reload()
	}
}

// logAccess tells the log and the observers of a request that was denied, or that required a role.
func (s *Server) logAccess(r *http.Request, caller *call.Caller, access call.Access, problem *call.Problem) {
	log := s.opt.Log.With("user", caller.User, "remote", r.RemoteAddr, "method", r.Method, "path", r.URL.Path)
	if isAccessDenied(problem) {
		log.Info("refused an HTTP call", "cause", problem.Code, "detail", problem.Detail)
	} else if access == call.Admin && problem == nil && r.Method != http.MethodGet {
		log.Info("an admin acted")
	}
	entry := call.AccessLogEntry{
		Time: time.Now(), User: caller.User, Conn: connInfoOf(r), Method: r.Method, Path: r.URL.Path, Action: caller.Action,
		Access: access, Problem: problem,
	}
	for _, observe := range s.observers {
		observe(entry)
	}
}
