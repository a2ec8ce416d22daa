package web

// This file has the routes by which a browser logs in, with a password or by OpenID Connect, and out.

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/auth/token"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	providerLoginPath    = "/v1/login/oidc"
	providerCallbackPath = providerLoginPath + "/callback"
	providerLoginTimeout = 10 * time.Minute
	maxLoginBodySize     = 128 << 10
	maxReturnFragment    = 1024
)

// SessionRoutes lists the routes for logging in and out.
func (s *Server) SessionRoutes() []call.Route {
	return []call.Route{
		{Pattern: "GET /v1/login", Access: call.Public, Handle: s.getLoginState},
		{Pattern: "POST /v1/login", Access: call.Public, Handle: s.logIn},
		{Pattern: "POST /v1/logout", Access: call.Public, Handle: s.logOut},
		{Pattern: "GET " + providerLoginPath, Access: call.Public, Handle: s.beginProviderLogin},
		{Pattern: "GET " + providerCallbackPath, Access: call.Public, Handle: s.finishProviderLogin},
	}
}

// LoginState is the answer to GET /v1/login: the ways in, and whether the browser has taken one.
type LoginState struct {
	Password  bool   `json:"password"`
	OIDC      bool   `json:"oidc"`
	Anonymous bool   `json:"anonymous"`
	User      string `json:"user"` // of the session, or ""
}

func (s *Server) writeLoginState(w http.ResponseWriter, conn mqtt.ConnInfo, user string) error {
	policy := s.opt.Auth.Policy()
	w.Header().Set("Cache-Control", "no-store")
	return call.JSON(w, http.StatusOK, LoginState{
		Password: policy.AcceptsPasswords(), OIDC: policy.Tokens().OffersBrowserLogin(), Anonymous: policy.AllowsAnonymous(conn), User: user,
	})
}

func (s *Server) getLoginState(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	user := ""
	if grant := s.sessionGrant(r); grant != nil {
		user = grant.User
	}
	return s.writeLoginState(w, caller.Conn, user)
}

// checkOwnPage keeps other sites from logging a visitor in or out, even if auth.allowed_origins has "*".
func (s *Server) checkOwnPage(r *http.Request) error {
	if !isFromOwnPage(r, s.isNamedOrigin) {
		return call.Refuse("forbidden", "only the console's own page may log a browser in or out")
	}
	return nil
}

func (s *Server) logIn(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	suppressPasswordDialog(w)
	if err := s.checkOwnPage(r); err != nil {
		return err
	}
	var credentials struct {
		User     string `json:"user"`
		Password string `json:"password"`
	}
	if err := call.ReadJSON(w, r, maxLoginBodySize, &credentials); err != nil {
		return err
	}
	caller.User, caller.Action = credentials.User, "log in"
	conn := caller.Conn
	conn.Certificate = nil // The session must not outlive a certificate that another request may lack.
	grant, refusal := s.opt.Auth.Login(r.Context(), mqtt.Login{Conn: conn, HTTP: true, User: credentials.User, Password: []byte(credentials.Password)})
	if refusal != nil {
		return call.Refuse(refusal.Cause, "%s", refusal.Detail)
	}
	if grant.User == "" {
		return call.Refuse("invalid", "give a user and a password")
	}
	caller.User = grant.User
	s.startSession(w, r, s.publicOrigin(r), grant, token.BrowserLogin{})
	return s.writeLoginState(w, conn, grant.User)
}

func (s *Server) logOut(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	if err := s.checkOwnPage(r); err != nil {
		return err
	}
	if ended := s.sessionOf(r); ended != nil {
		caller.User, caller.Action = ended.user, "log out"
		s.endSession(ended)
	}
	cookie := sessionCookie(r, s.publicOrigin(r))
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// providerAttempt is what a browser keeps in a cookie while it is at the provider. So a login that is only begun costs
// the node no memory.
type providerAttempt struct {
	token.Attempt
	Fragment string `json:"fragment"` // of the console's address to return to
}

// attemptCookie is sent with the navigation that comes back from the provider's site.
func attemptCookie(r *http.Request, origin string) *http.Cookie {
	cookie := cookieFor(r, "waybill_login", origin)
	cookie.Path, cookie.SameSite, cookie.MaxAge = providerLoginPath, http.SameSiteLaxMode, int(providerLoginTimeout.Seconds())
	return cookie
}

func (s *Server) providerVerifier() (*token.Verifier, error) {
	verifier := s.opt.Auth.Policy().Tokens()
	if !verifier.OffersBrowserLogin() {
		return nil, call.Refuse("not_found", "this node has no single sign-on: set auth.jwt.issuer and auth.jwt.client_id")
	}
	return verifier, nil
}

func (s *Server) beginProviderLogin(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	verifier, err := s.providerVerifier()
	if err != nil {
		return err
	}
	origin := s.publicOrigin(r)
	address, begun, err := verifier.BeginLogin(r.Context(), origin+providerCallbackPath)
	if err != nil {
		redirectWithError(w, r, "unavailable")
		return nil
	}
	attempt := providerAttempt{Attempt: begun}
	if fragment := strings.TrimPrefix(r.URL.Query().Get("return"), "#"); len(fragment) <= maxReturnFragment {
		attempt.Fragment = fragment
	}
	encoded, err := json.Marshal(attempt)
	if err != nil {
		return err
	}
	cookie := attemptCookie(r, origin)
	cookie.Value = base64.RawURLEncoding.EncodeToString(encoded)
	http.SetCookie(w, cookie)
	w.Header().Set("Cache-Control", "no-store")
	http.Redirect(w, r, address, http.StatusSeeOther)
	return nil
}

// takeAttempt reads and removes the cookie. It returns the zero value, which no answer matches, if there is none.
func takeAttempt(w http.ResponseWriter, r *http.Request) (attempt providerAttempt) {
	removal := attemptCookie(r, "")
	removal.MaxAge = -1
	http.SetCookie(w, removal)
	cookie, err := r.Cookie(removal.Name)
	if err != nil {
		return attempt
	}
	encoded, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil || json.Unmarshal(encoded, &attempt) != nil {
		return providerAttempt{}
	}
	return attempt
}

// finishProviderLogin answers a navigation, so it sends the browser to the console also if the login has failed.
func (s *Server) finishProviderLogin(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	verifier, err := s.providerVerifier()
	if err != nil {
		return err
	}
	attempt := takeAttempt(w, r)
	caller.Action = "log in by OpenID Connect"
	grant, provided, problem := s.confirmProviderLogin(r, verifier, attempt.Attempt)
	caller.User = provided.User
	if problem != nil {
		s.logAccess(r, caller, call.Public, problem)
		caller.Action = ""
		redirectWithError(w, r, problem.Code)
		return nil
	}
	s.startSession(w, r, strings.TrimSuffix(attempt.RedirectURL, providerCallbackPath), grant, provided)
	target := "/"
	if attempt.Fragment != "" {
		target += "#" + attempt.Fragment
	}
	w.Header().Set("Location", target) // http.Redirect would clean the fragment as if it were a path.
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (s *Server) confirmProviderLogin(r *http.Request, verifier *token.Verifier, attempt token.Attempt) (mqtt.Grant, token.BrowserLogin, *call.Problem) {
	query := r.URL.Query()
	if query.Has("error") {
		return mqtt.Grant{}, token.BrowserLogin{}, call.Refuse("unauthenticated", "the identity provider refused the login: %.100q", query.Get("error"))
	}
	provided, err := verifier.FinishLogin(r.Context(), attempt, query.Get("state"), query.Get("code"))
	if errors.Is(err, token.ErrProviderUnavailable) {
		return mqtt.Grant{}, provided, call.Refuse("unavailable", "%v", err)
	}
	if err != nil {
		return mqtt.Grant{}, provided, call.Refuse("unauthenticated", "%v", err)
	}
	grant, refusal := s.admitProvided(r, verifier, provided)
	if refusal != nil {
		return grant, provided, call.Refuse(refusal.Cause, "%s", refusal.Detail)
	}
	return grant, provided, nil
}

// admitProvided applies the bans to a login that the provider has confirmed.
func (s *Server) admitProvided(r *http.Request, verifier *token.Verifier, provided token.BrowserLogin) (mqtt.Grant, *mqtt.Refusal) {
	conn := connInfoOf(r)
	conn.Certificate, conn.Session = nil, new(s.opt.Auth.GrantForClaims(verifier, provided.Claims))
	return s.opt.Auth.Login(r.Context(), mqtt.Login{Conn: conn, HTTP: true})
}

// redirectWithError passes only a code, so that nobody can make the console show a text of their own.
func redirectWithError(w http.ResponseWriter, r *http.Request, code string) {
	http.Redirect(w, r, "/?"+url.Values{"login_error": {code}}.Encode(), http.StatusSeeOther)
}
