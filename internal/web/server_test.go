package web

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// roster lets in whoever's password is "right". Users named after a role have it.
type roster struct{ revoked atomic.Bool }

func (r *roster) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	if string(login.Password) != "right" {
		return mqtt.Grant{}, mqtt.Refuse(packet.NotAuthorized, mqtt.CauseUnauthenticated, "wrong")
	}
	return mqtt.Grant{User: login.User, Valid: func() bool { return !r.revoked.Load() }}, nil
}
func (*roster) Rights(*mqtt.Client) mqtt.Rights { return nil }
func (*roster) Roles(user string, _ mqtt.Door, _ bool) (admin, auditor bool) {
	return user == "admin", user == "admin" || user == "auditor"
}

type site struct {
	*Server
	url     string
	roster  roster
	records chan call.Record
}

func newSite(t *testing.T, routes ...call.Route) *site {
	s := &site{records: make(chan call.Record, 100)}
	s.Server = New(Options{Access: &s.roster, AllowedOrigins: []string{"https://dash.example.com"}, Log: slog.New(slog.DiscardHandler)})
	s.Handle(routes...)
	s.Observe(func(r call.Record) { s.records <- r })
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s.url = "http://" + l.Addr().String()
	s.Serve(l, mqtt.Door{Loopback: true})
	t.Cleanup(func() { s.Close(); s.Wait() })
	return s
}

// ask returns the problem's code, or "" for success. header is "Name: value".
func (s *site) ask(t *testing.T, line, user, header string) (code string, headers http.Header) {
	method, path, _ := strings.Cut(line, " ")
	request, _ := http.NewRequest(method, s.url+path, strings.NewReader("a body"))
	if user != "" {
		request.SetBasicAuth(user, "right")
	}
	if name, value, ok := strings.Cut(header, ": "); name == "Host" {
		request.Host = value
	} else if ok {
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return "", nil
	}
	defer response.Body.Close()
	var problem call.Problem
	if response.StatusCode >= 400 && (json.NewDecoder(response.Body).Decode(&problem) != nil ||
		problem.Status != response.StatusCode || response.Header.Get("Content-Type") != "application/problem+json") {
		t.Errorf("%s: status %d is no problem: %+v", line, response.StatusCode, problem)
	}
	return problem.Code, response.Header
}

func fine(http.ResponseWriter, *http.Request, *call.Caller) error { return nil }

func TestWhoGetsThrough(t *testing.T) {
	s := newSite(t,
		call.Route{Pattern: "GET /open", Need: call.Nobody, Handle: fine},
		call.Route{Pattern: "GET /audit", Need: call.Auditor, Handle: fine},
		call.Route{Pattern: "PUT /admin", Need: call.Admin, Handle: fine},
		call.Route{Pattern: "GET /broken", Handle: func(http.ResponseWriter, *http.Request, *call.Caller) error { return errors.New("x") }},
		call.Route{Pattern: "GET /list", Handle: func(_ http.ResponseWriter, r *http.Request, _ *call.Caller) error {
			_, err := call.PageOf(r)
			return err
		}},
		call.Route{Pattern: "POST /small", Handle: func(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
			_, err := call.Body(w, r, 2)
			return err
		}},
	)
	for _, c := range []struct {
		line, user, header, want string
		recorded                 bool
	}{
		{"GET /open", "", "", "", false},
		{"GET /list", "", "", "unauthenticated", true},
		{"GET /list?limit=1000", "eve", "", "", false},
		{"GET /list?limit=1001", "eve", "", "invalid", false},
		{"POST /small", "eve", "", "too_large", false},
		{"GET /audit", "eve", "", "forbidden", true},
		{"GET /audit", "auditor", "", "", true},
		{"PUT /admin", "auditor", "", "forbidden", true},
		{"PUT /admin", "admin", "", "", true},
		{"GET /admin", "admin", "", "method_not_allowed", false},
		{"GET /nothing", "admin", "", "not_found", false},
		{"GET /broken", "eve", "", "internal", false},
		{"GET /mqtt", "", "", "invalid", false},
		{"GET /open", "", "Origin: " + s.url, "", false},
		{"GET /open", "", "Origin: https://dash.example.com", "", false},
		{"GET /open", "", "Origin: http://127.0.0.1:1", "forbidden", true},
		{"GET /open", "", "Origin: null", "forbidden", true},
		{"GET /mqtt", "", "Origin: https://other.example.com", "forbidden", true},
		{"GET /open", "", "Host: LocalHost:8183", "", false},
		{"GET /open", "", "Host: [::1]:8183", "", false},
		{"GET /open", "", "Host: dash.example.com", "", false},
		{"GET /open", "", "Host: other.example.com:8183", "forbidden", true},
	} {
		if code, _ := s.ask(t, c.line, c.user, c.header); code != c.want || (len(s.records) == 1) != c.recorded {
			t.Fatalf("%+v: code %q, %d records", c, code, len(s.records))
		}
		if c.recorded {
			if r := <-s.records; r.User != c.user || (r.Problem == nil) != (c.want == "") {
				t.Errorf("%+v: recorded %+v", c, r)
			}
		}
	}
	if code, h := s.ask(t, "OPTIONS /admin", "", "Origin: https://dash.example.com"); code != "" ||
		h.Get("Access-Control-Allow-Origin") != "https://dash.example.com" {
		t.Errorf("the preflight got %q and %v", code, h)
	}
}

func TestAReloadEndsARevokedStream(t *testing.T) {
	sites := make(chan *site, 1)
	s := newSite(t, call.Route{Pattern: "GET /stream", Handle: func(_ http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		s := <-sites
		if s.Reauthorize(); !caller.CanRead("a") || r.Context().Err() != nil {
			t.Error("a reload that changed nothing took the caller's rights")
		}
		s.roster.revoked.Store(true)
		if s.Reauthorize(); caller.CanRead("a") {
			t.Error("a revoked caller may still read")
		}
		return r.Context().Err()
	}})
	sites <- s
	if code, _ := s.ask(t, "GET /stream", "eve", ""); code != "unavailable" {
		t.Errorf("code %q", code)
	}
}
