package web

// This file keeps other sites' pages from using a visitor's browser to reach the node. It checks the Origin header
// against cross-site requests and the Host header against DNS rebinding, and answers CORS for the allowed origins.

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/web/call"
)

func (s *Server) checkOrigin(r *http.Request) *call.Problem {
	if connInfoOf(r).Loopback && !s.isKnownHost(r) {
		return call.Refuse("forbidden", "this listener is on loopback and does not know the host %q: "+
			"call it as localhost, or add the host's origin to auth.allowed_origins", r.Host)
	}
	if origin := r.Header.Get("Origin"); origin != "" && !isSameOrigin(origin, r) && !s.isAllowedOrigin(origin) {
		return call.Refuse("forbidden", "pages from %q may not call this node: add that to auth.allowed_origins", origin)
	}
	return nil
}

// isKnownHost is false for a name that someone else's DNS could point at this machine.
func (s *Server) isKnownHost(r *http.Request) bool {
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

// isSameOrigin ignores the scheme, which a proxy may change, and the scheme's default port, which clients other than
// browsers may include.
func isSameOrigin(origin string, r *http.Request) bool {
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" {
		return false
	}
	defaultPort := ":80"
	if u.Scheme == "https" {
		defaultPort = ":443"
	}
	return strings.EqualFold(strings.TrimSuffix(u.Host, defaultPort), strings.TrimSuffix(r.Host, defaultPort))
}

func (s *Server) isAllowedOrigin(origin string) bool {
	return slices.Contains(s.opt.AllowedOrigins, "*") || s.isNamedOrigin(origin)
}

// isNamedOrigin reports whether auth.allowed_origins has the origin itself, as it has the public one of a proxy.
func (s *Server) isNamedOrigin(origin string) bool {
	return slices.ContainsFunc(s.opt.AllowedOrigins, func(allowed string) bool {
		return allowed != "*" && strings.EqualFold(strings.TrimRight(allowed, "/"), origin)
	})
}

// isFromOwnPage is false for a request that a page of another origin has caused. Browsers say so in Sec-Fetch-Site, but
// not over plain HTTP, nor always for a WebSocket. There the Origin must be the request's host or, since a proxy may have
// changed that, one that isPublicOrigin accepts. A request with neither header is a GET or comes from no browser.
func isFromOwnPage(r *http.Request, isPublicOrigin func(string) bool) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin" || site == "none"
	}
	origin := r.Header.Get("Origin")
	return origin == "" || isSameOrigin(origin, r) || isPublicOrigin(origin)
}

// publicOrigin is the origin under which the browser knows this node. Behind a proxy that is one of the allowed origins,
// which the headers only choose among.
func (s *Server) publicOrigin(r *http.Request) string {
	candidates := []string{r.Header.Get("Origin"), "https://" + r.Header.Get("X-Forwarded-Host"), "https://" + r.Host}
	if r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		if referrer, err := url.Parse(r.Referer()); err == nil {
			candidates = append(candidates, referrer.Scheme+"://"+referrer.Host)
		}
	}
	if i := slices.IndexFunc(candidates, s.isNamedOrigin); i >= 0 {
		return candidates[i]
	}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" || r.Header.Get("Origin") == "https://"+r.Host {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// handleCORS lets a page from an allowed origin read the response, and reports whether the request was a preflight that
// it has answered. The page must send its own credentials, because those that the browser remembers are not allowed.
func (s *Server) handleCORS(w http.ResponseWriter, r *http.Request) (wasPreflight bool) {
	origin, header := r.Header.Get("Origin"), w.Header()
	if origin == "" || !s.isAllowedOrigin(origin) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Location, Fiware-Total-Count, Fiware-Correlator, Retry-After")
	header.Add("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Fiware-Service, Fiware-ServicePath, Fiware-Correlator, X-Auth-Token, Waybill-Signed-Op")
	w.WriteHeader(http.StatusNoContent)
	return true
}
