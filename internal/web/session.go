package web

// This file keeps the sessions of browsers that have logged in. They are in memory, so a restart logs everyone out.

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/auth/token"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	sessionLifetime = 12 * time.Hour
	// A further login ends the oldest session of its user, or else the oldest of all.
	maxSessionsPerUser = 100
	maxSessions        = 10_000
	// renewalMargin is how long before its ID token expires a session asks the provider for a new one.
	renewalMargin   = 30 * time.Second
	renewalInterval = 5 * time.Second
)

// session is one browser's login.
type session struct {
	id      [sha256.Size]byte // the hash of the cookie
	user    string
	origin  string // of the page that logged in
	started time.Time
	ended   atomic.Bool
	grant   atomic.Pointer[limitedGrant]

	renewing    sync.Mutex // guards the rest, which only a login by OpenID Connect has
	provided    token.BrowserLogin
	lastRenewal time.Time
}

// limitedGrant is a login that also ends with its session.
type limitedGrant struct {
	mqtt.Grant
	// isRevoked tells a login that was taken away from one that has only expired, and so may be renewed.
	isRevoked func() bool
}

// setGrant limits a login to the life of the session.
func (s *session) setGrant(grant mqtt.Grant) {
	end, valid := s.started.Add(sessionLifetime), grant.Valid
	isRevoked := func() bool { return s.ended.Load() || valid != nil && !valid() }
	if grant.Expires.IsZero() || grant.Expires.After(end) {
		grant.Expires = end
	}
	grant.Valid = func() bool { return time.Now().Before(grant.Expires) && !isRevoked() }
	s.grant.Store(&limitedGrant{grant, isRevoked})
}

// sessionTable holds the sessions. The zero value is ready to use.
type sessionTable struct {
	mu    sync.Mutex
	byID  map[[sha256.Size]byte]*session
	byAge []*session
}

// add returns the session's cookie, and the session that it pushes out, if any, which the caller must end.
func (t *sessionTable) add(s *session) (cookie string, evicted *session) {
	cookie = rand.Text()
	s.id = sha256.Sum256([]byte(cookie))
	t.mu.Lock()
	defer t.mu.Unlock()
	var ofUser []*session
	for _, other := range t.byAge {
		if other.user == s.user {
			ofUser = append(ofUser, other)
		}
	}
	if len(ofUser) >= maxSessionsPerUser {
		evicted = ofUser[0]
	} else if len(t.byAge) >= maxSessions {
		evicted = t.byAge[0]
	}
	if t.byID == nil {
		t.byID = map[[sha256.Size]byte]*session{}
	}
	t.byID[s.id], t.byAge = s, append(t.byAge, s)
	return cookie, evicted
}

func (t *sessionTable) find(cookie string) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[sha256.Sum256([]byte(cookie))]
}

func (t *sessionTable) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, s.id)
	t.byAge = slices.DeleteFunc(t.byAge, func(other *session) bool { return other == s })
}

func (t *sessionTable) all() []*session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.byAge)
}

// cookieFor makes a cookie that scripts cannot read. Browsers do not keep cookies apart by port, so the name does.
func cookieFor(r *http.Request, name, origin string) *http.Cookie {
	if _, port, err := net.SplitHostPort(r.Host); err == nil {
		name += "_" + port
	}
	return &http.Cookie{Name: name, Path: "/", HttpOnly: true, Secure: strings.HasPrefix(origin, "https:"), SameSite: http.SameSiteStrictMode}
}

func sessionCookie(r *http.Request, origin string) *http.Cookie {
	return cookieFor(r, "waybill_session", origin)
}

// startSession replaces the browser's session, if it has one. origin is the console's.
func (s *Server) startSession(w http.ResponseWriter, r *http.Request, origin string, grant mqtt.Grant, provided token.BrowserLogin) {
	s.endSession(s.sessionOf(r))
	started := &session{user: grant.User, origin: origin, started: time.Now(), provided: provided}
	started.setGrant(grant)
	cookie := sessionCookie(r, origin)
	var evicted *session
	cookie.Value, evicted = s.sessions.add(started)
	s.endSession(evicted)
	http.SetCookie(w, cookie)
}

// endSession also ends the streams and the MQTT connections that were opened with the session, which may be nil.
func (s *Server) endSession(ended *session) {
	if ended == nil {
		return
	}
	ended.ended.Store(true)
	s.sessions.remove(ended)
	s.reauthorizeRequests()
	if s.opt.OnLogout != nil {
		s.opt.OnLogout(ended.user)
	}
}

// EndSessionsOf logs a user out of every browser, and counts the sessions.
func (s *Server) EndSessionsOf(user string) (ended int) {
	for _, candidate := range s.sessions.all() {
		if candidate.user == user {
			s.endSession(candidate)
			ended++
		}
	}
	return ended
}

// dropRevokedSessions keeps a session from coming back when its user is enabled again, or its ban is lifted.
func (s *Server) dropRevokedSessions() {
	for _, candidate := range s.sessions.all() {
		if candidate.grant.Load().isRevoked() || time.Since(candidate.started) >= sessionLifetime {
			candidate.ended.Store(true)
			s.sessions.remove(candidate)
		}
	}
}

// sessionOf returns the session whose cookie a request has, unless the page of another origin made the request. That
// holds for the allowed origins too, and for other ports and subdomains, which SameSite does not tell apart.
func (s *Server) sessionOf(r *http.Request) *session {
	cookie, err := r.Cookie(sessionCookie(r, "").Name)
	if err != nil {
		return nil
	}
	found := s.sessions.find(cookie.Value)
	if found == nil || !isFromOwnPage(r, func(origin string) bool { return origin == found.origin }) {
		return nil
	}
	return found
}

// sessionGrant returns the login of a request's session, or nil if it has none that stands.
func (s *Server) sessionGrant(r *http.Request) *mqtt.Grant {
	found := s.sessionOf(r)
	if found == nil {
		return nil
	}
	if grant := found.grant.Load(); grant.Token != nil && time.Until(grant.Expires) < renewalMargin {
		s.renewSession(r, found)
	}
	if grant := found.grant.Load(); grant.Valid() {
		return &grant.Grant
	}
	return nil
}

// renewSession asks the provider for a new ID token, so that a user who is removed there is soon logged out here.
func (s *Server) renewSession(r *http.Request, due *session) {
	due.renewing.Lock()
	defer due.renewing.Unlock()
	verifier := s.opt.Auth.Policy().Tokens()
	if due.provided.RefreshToken == "" || !verifier.OffersBrowserLogin() ||
		time.Since(due.lastRenewal) < renewalInterval || time.Since(due.started) > sessionLifetime-renewalMargin {
		return
	}
	renewed, err := verifier.RenewLogin(context.WithoutCancel(r.Context()), due.provided) // A refresh token may work only once.
	due.lastRenewal = time.Now()
	if err != nil {
		s.opt.Log.Info("a session of the console was not renewed", "user", due.user, "error", err)
		return
	}
	if grant, refusal := s.admitProvided(r, verifier, renewed); refusal == nil {
		due.provided = renewed
		due.setGrant(grant)
	}
}
