package web

// This file logs a caller in, runs the route, and keeps a long call's rights up to date.

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// session is one call in progress.
type session struct {
	rights  atomic.Pointer[mqtt.Rights] // nil allows nothing; a pointer to nil allows everything
	refresh func()
}

func (s *session) allows(ask func(mqtt.Rights, string) bool, topic string) bool {
	rights := s.rights.Load()
	return rights != nil && (*rights == nil || ask(*rights, topic))
}

func (s *session) CanRead(topic string) bool       { return s.allows(mqtt.Rights.CanRead, topic) }
func (s *session) CanWrite(topic string) bool      { return s.allows(mqtt.Rights.CanWrite, topic) }
func (s *session) CanSubscribe(filter string) bool { return s.allows(mqtt.Rights.CanSubscribe, filter) }

func (s *Server) serveRoute(w http.ResponseWriter, r *http.Request, route call.Route) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	r = r.WithContext(ctx)
	live := &session{}
	caller := &call.Caller{Door: doorOf(r), Rights: live}
	var err error
	if route.Need != call.Nobody {
		defer s.forget(live)
		err = s.login(r, route.Need, caller, live, cancel)
	}
	if err == nil {
		err = route.Handle(w, r, caller)
	}
	var problem *call.Problem
	switch {
	case err == nil, errors.As(err, &problem):
	case ctx.Err() != nil:
		problem = call.Refuse("unavailable", "the call was cut short, as the node stopped or reloaded: try again")
	default:
		s.opt.Log.Error("an HTTP call failed", "method", r.Method, "path", r.URL.Path, "error", err)
		problem = call.Refuse("internal", "the node failed to answer: its log says why")
	}
	if problem != nil {
		problem.Write(w)
	}
	if route.Need == call.Admin || route.Need == call.Auditor || turnedAway(problem) {
		s.record(r, caller.User, route.Need, problem)
	}
}

func turnedAway(problem *call.Problem) bool {
	return problem != nil && (problem.Code == "unauthenticated" || problem.Code == "forbidden")
}

// login fills in the caller, and has a reload call revoke if the login or the role no longer stands.
func (s *Server) login(r *http.Request, need call.Need, caller *call.Caller, live *session, revoke func()) error {
	user, password, _ := r.BasicAuth()
	caller.User = user
	grant, refusal := s.opt.Access.Login(r.Context(), mqtt.Login{Door: caller.Door, User: user, Password: []byte(password)})
	if refusal != nil {
		return call.Refuse(refusal.Cause, "%s", refusal.Detail)
	}
	local := caller.Door.Remote.Addr().IsLoopback() && s.knownHost(r)
	caller.User = grant.User
	caller.Admin, caller.Auditor = s.opt.Access.Roles(grant.User, caller.Door, local)
	if err := checkNeed(need, caller); err != nil {
		return err
	}
	live.refresh = func() {
		admin, auditor := s.opt.Access.Roles(grant.User, caller.Door, local)
		if grant.Valid != nil && !grant.Valid() || caller.Admin && !admin || caller.Auditor && !auditor {
			live.rights.Store(nil)
			revoke()
			return
		}
		rights := s.opt.Access.Rights(&mqtt.Client{User: grant.User})
		live.rights.Store(&rights)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	live.refresh()
	s.sessions[live] = true
	return nil
}

func checkNeed(need call.Need, caller *call.Caller) error {
	var role string
	switch {
	case need == call.Admin && !caller.Admin:
		role = "auth.admins"
	case need == call.Auditor && !caller.Auditor:
		role = "auth.auditors or auth.admins"
	default:
		return nil
	}
	code := mqtt.CauseForbidden
	if caller.User == "" {
		code = mqtt.CauseUnauthenticated
	}
	return call.Refuse(code, "this needs a user who is named in %s, and has logged in by password or certificate", role)
}

func (s *Server) forget(live *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, live)
}

// Reauthorize applies a reload to the calls in progress.
func (s *Server) Reauthorize() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for live := range s.sessions {
		live.refresh()
	}
}

func (s *Server) record(r *http.Request, user string, need call.Need, problem *call.Problem) {
	record := call.Record{Time: time.Now(), User: user, Door: doorOf(r), Method: r.Method, Path: r.URL.Path, Need: need, Problem: problem}
	log := s.opt.Log.With("user", user, "remote", r.RemoteAddr, "method", r.Method, "path", r.URL.Path)
	if turnedAway(problem) {
		log.Info("refused an HTTP call", "cause", problem.Code, "detail", problem.Detail)
	} else if need == call.Admin && problem == nil && r.Method != http.MethodGet {
		log.Info("an admin acted")
	}
	for _, observe := range s.observers {
		observe(record)
	}
}
