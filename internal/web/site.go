package web

// This file keeps other sites' pages from using a visitor's browser to reach the node.

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/web/call"
)

func (s *Server) checkSite(r *http.Request) *call.Problem {
	if doorOf(r).Loopback && !s.knownHost(r) {
		return call.Refuse("forbidden", "this listener is on loopback and does not know the host %q: "+
			"call it as localhost, or add the host's origin to auth.allowed_origins", r.Host)
	}
	if origin := r.Header.Get("Origin"); origin != "" && !sameOrigin(origin, r) && !s.allowedOrigin(origin) {
		return call.Refuse("forbidden", "pages from %q may not call this node: add that to auth.allowed_origins", origin)
	}
	return nil
}

// knownHost is false for a name that someone else's DNS could point at this machine.
func (s *Server) knownHost(r *http.Request) bool {
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if _, err := netip.ParseAddr(host); err == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return slices.ContainsFunc(s.opt.AllowedOrigins, func(origin string) bool {
		u, err := url.Parse(origin)
		return err == nil && strings.EqualFold(u.Hostname(), host)
	})
}

// sameOrigin ignores the scheme, which a proxy changes, and a port that is the scheme's own, which clients that are
// not browsers spell out.
func sameOrigin(origin string, r *http.Request) bool {
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" {
		return false
	}
	usual := ":80"
	if u.Scheme == "https" {
		usual = ":443"
	}
	return strings.EqualFold(strings.TrimSuffix(u.Host, usual), strings.TrimSuffix(r.Host, usual))
}

func (s *Server) allowedOrigin(origin string) bool {
	return slices.ContainsFunc(s.opt.AllowedOrigins, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(strings.TrimRight(allowed, "/"), origin)
	})
}

// shareWithOrigin lets an allowed page read the answer, and reports whether the request was only its preflight.
// The page must send credentials of its own: those that the browser remembers are not shared.
func (s *Server) shareWithOrigin(w http.ResponseWriter, r *http.Request) (answered bool) {
	origin, header := r.Header.Get("Origin"), w.Header()
	if origin == "" || !s.allowedOrigin(origin) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Location, Retry-After")
	header.Add("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
	w.WriteHeader(http.StatusNoContent)
	return true
}
