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

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// fakeAuth lets in whoever's password is "right". Users named after a role have it.
type fakeAuth struct {
	Authenticator
	revoked atomic.Bool
}

func (r *fakeAuth) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	if string(login.Password) != "right" {
		return mqtt.Grant{}, mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "wrong")
	}
	return mqtt.Grant{User: login.User, Valid: func() bool { return !r.revoked.Load() }}, nil
}

func (*fakeAuth) Principal(_ string, grant mqtt.Grant, _ mqtt.ConnInfo, _ bool) *auth.Principal {
	return &auth.Principal{User: grant.User, Roles: auth.Roles{Admin: grant.User == "admin", Auditor: grant.User == "auditor"}}
}

type testServer struct {
	*Server
	url      string
	fakeAuth fakeAuth
	records  chan call.AccessLogEntry
}

func newTestServer(t *testing.T, routes ...call.Route) *testServer {
	s := &testServer{records: make(chan call.AccessLogEntry, 100)}
	s.Server = New(Options{Auth: &s.fakeAuth, AllowedOrigins: []string{"https://dash.example.com"}, Log: slog.New(slog.DiscardHandler)})
	s.Handle(routes...)
	s.HandleMQTT(func(net.Conn, mqtt.ConnInfo) {})
	s.Observe(func(r call.AccessLogEntry) { s.records <- r })
	l, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	s.url = "http://" + l.Addr().String()
	s.Serve(l, mqtt.ConnInfo{Loopback: true})
	t.Cleanup(func() { s.Close(); s.Wait() })
	return s
}

// send returns the problem's code, or "" for success. header is "Name: value".
func (s *testServer) send(t *testing.T, line, user, header string) (code string, headers http.Header) {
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

func succeed(http.ResponseWriter, *http.Request, *call.Caller) error { return nil }

func TestWhoGetsThrough(t *testing.T) {
	s := newTestServer(t,
		call.Route{Pattern: "GET /open", Access: call.Public, Handle: succeed},
		call.Route{Pattern: "GET /audit", Access: call.Auditor, Handle: succeed},
		call.Route{Pattern: "PUT /admin", Access: call.Admin, Handle: succeed},
		call.Route{Pattern: "GET /broken", Handle: func(http.ResponseWriter, *http.Request, *call.Caller) error { return errors.New("x") }},
		call.Route{Pattern: "GET /list", Handle: func(_ http.ResponseWriter, r *http.Request, _ *call.Caller) error {
			_, err := call.PageParams(r)
			return err
		}},
		call.Route{Pattern: "POST /small", Handle: func(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
			_, err := call.ReadBody(w, r, 2)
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
		{"GET /audit", "admin", "", "", true},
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
		if code, _ := s.send(t, c.line, c.user, c.header); code != c.want || (len(s.records) == 1) != c.recorded {
			t.Fatalf("%+v: code %q, %d records", c, code, len(s.records))
		}
		if c.recorded {
			if r := <-s.records; r.User != c.user || (r.Problem == nil) != (c.want == "") {
				t.Errorf("%+v: recorded %+v", c, r)
			}
		}
	}
	if code, h := s.send(t, "OPTIONS /admin", "", "Origin: https://dash.example.com"); code != "" ||
		h.Get("Access-Control-Allow-Origin") != "https://dash.example.com" {
		t.Errorf("the preflight got %q and %v", code, h)
	}
}

func TestAReloadEndsARevokedStream(t *testing.T) {
	servers := make(chan *testServer, 1)
	s := newTestServer(t, call.Route{Pattern: "GET /stream", Handle: func(_ http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		s := <-servers
		s.Reauthorize()
		if canRead, err := caller.CanRead("a"), r.Context().Err(); !canRead || err != nil {
			t.Errorf("after a reload that changed nothing, CanRead is %v and the context's error %v; want true and nil", canRead, err)
		}
		s.fakeAuth.revoked.Store(true)
		s.Reauthorize()
		if caller.CanRead("a") {
			t.Error("a revoked caller may still read")
		}
		return r.Context().Err()
	}})
	servers <- s
	code, _ := s.send(t, "GET /stream", "eve", "")
	assert.Equal(t, code, "unavailable")
}

func TestALoginThatIsRevokedWhileItIsCheckedRunsNoRoute(t *testing.T) {
	s := newTestServer(t, call.Route{Pattern: "PUT /admin", Access: call.Admin, Handle: succeed})
	s.fakeAuth.revoked.Store(true)
	code, _ := s.send(t, "PUT /admin", "admin", "")
	assert.Equal(t, code, "unavailable")
}
