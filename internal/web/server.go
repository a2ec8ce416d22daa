// Package web serves HTTP: it checks where a request comes from, logs its caller in, and hands it to a route or,
// for MQTT over WebSocket, to the broker.
package web

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/token"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/mqtt/websocket"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	maxHeaderBytes = 64 << 10
	requestTimeout = 2 * time.Minute // for sending a request and its body; a response or a WebSocket may take longer
	idleTimeout    = 2 * time.Minute
	drainTimeout   = 2 * time.Second // for responses that are in progress when the node stops
)

// Authenticator logs callers in, and says what they may do. The node's is an *auth.Guard.
type Authenticator interface {
	Login(ctx context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal)
	// Principal returns a new value on each call, which reflects the present config.
	Principal(clientID string, grant mqtt.Grant, conn mqtt.ConnInfo, local bool) *auth.Principal
	Policy() *auth.Policy
	GrantForClaims(verifier *token.Verifier, claims token.Claims) mqtt.Grant
}

// Options configure New.
type Options struct {
	Auth           Authenticator
	AllowedOrigins []string
	HeaderTimeout  time.Duration
	Log            *slog.Logger
	// OnLogout, unless it is nil, must check the logins of the user's MQTT connections again.
	OnLogout func(user string)
}

// Server serves any number of listeners. Call Handle and Observe before the first Serve.
type Server struct {
	opt        Options
	mux        *http.ServeMux
	patterns   []string
	webSockets websocket.Acceptor
	serveMQTT  func(net.Conn, mqtt.ConnInfo)
	observers  []func(call.AccessLogEntry)
	ctx        context.Context // the parent of every request's context
	cancel     context.CancelFunc
	running    sync.WaitGroup // counts listeners and requests, including those that became WebSockets
	sessions   sessionTable

	mu           sync.Mutex
	closed       bool
	servers      []*http.Server
	activeRights map[*reloadableRights]bool // of the requests in progress
}

// connInfoKey is the context key of what the listener knows about its connections.
type connInfoKey struct{}

// New makes a server without routes.
func New(opt Options) *Server {
	s := &Server{opt: opt, mux: http.NewServeMux(), activeRights: map[*reloadableRights]bool{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// HandleMQTT adds the route /mqtt, and must come before ServeWebSocket. serve takes over each connection.
func (s *Server) HandleMQTT(serve func(net.Conn, mqtt.ConnInfo)) {
	s.serveMQTT = serve
	s.mux.HandleFunc("GET /mqtt", s.upgradeToMQTT)
}

// Handle adds routes.
func (s *Server) Handle(routes ...call.Route) {
	for _, route := range routes {
		s.patterns = append(s.patterns, route.Pattern)
		s.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serveRoute(w, r, route) })
	}
}

// Patterns lists the routes that Handle added.
func (s *Server) Patterns() []string { return s.patterns }

// Observe registers f to be called for each request that was denied or that required a role. f runs on the request's
// goroutine.
func (s *Server) Observe(f func(call.AccessLogEntry)) { s.observers = append(s.observers, f) }

// Serve takes ownership of a listener, and serves every route on it.
func (s *Server) Serve(l net.Listener, info mqtt.ConnInfo) { s.serve(l, info, s.dispatch) }

// ServeWebSocket serves MQTT over WebSocket on any path of a listener, and nothing else.
func (s *Server) ServeWebSocket(l net.Listener, info mqtt.ConnInfo) {
	s.serve(l, info, s.upgradeToMQTT)
}

func (s *Server) serve(l net.Listener, info mqtt.ConnInfo, next http.HandlerFunc) {
	server := &http.Server{
		Handler:           s.admit(next),
		BaseContext:       func(net.Listener) context.Context { return context.WithValue(s.ctx, connInfoKey{}, info) },
		ReadHeaderTimeout: s.opt.HeaderTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.opt.Log.Handler(), slog.LevelInfo),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.servers = append(s.servers, server)
	s.running.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.opt.Log.Error("a listener has stopped", "listener", info.Listener, "error", err)
		}
	})
}

// admit refuses requests from other origins and requests during shutdown, and counts the rest as running.
func (s *Server) admit(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.beginRequest() {
			call.Refuse("unavailable", "the node is stopping: try again when it is back").Write(w)
			return
		}
		defer s.running.Done()
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if problem := s.checkOrigin(r); problem != nil {
			problem.Write(w)
			s.logAccess(r, &call.Caller{Principal: &auth.Principal{}}, call.Public, problem)
			return
		}
		if wasPreflight := s.handleCORS(w, r); !wasPreflight {
			next(w, r)
		}
	}
}

// beginRequest counts a request as running, unless the server is closed.
func (s *Server) beginRequest() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.running.Add(1)
	}
	return !s.closed
}

// dispatch passes a request to its route. If there is none, it writes a problem in place of the mux's plain text.
func (s *Server) dispatch(w http.ResponseWriter, r *http.Request) {
	if _, pattern := s.mux.Handler(r); pattern != "" {
		s.mux.ServeHTTP(w, r)
		return
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		other := *r
		other.Method = method
		if _, pattern := s.mux.Handler(&other); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		call.Refuse("not_found", "there is no such route: /openapi.json lists them").Write(w)
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	call.Refuse("method_not_allowed", "this route takes %s", strings.Join(allowed, " or ")).Write(w)
}

func connInfoOf(r *http.Request) mqtt.ConnInfo {
	info, _ := r.Context().Value(connInfoKey{}).(mqtt.ConnInfo)
	info.Remote, _ = netip.ParseAddrPort(r.RemoteAddr) // A TCP connection always has one.
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		info.Certificate = r.TLS.VerifiedChains[0][0]
	}
	return info
}

// Close stops the listeners and cancels every request. The broker closes MQTT connections, and Wait waits for them.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	servers := s.servers
	s.mu.Unlock()
	s.cancel()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	for _, server := range servers {
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // Its listener is closed already, and nothing else can fail.
		}
	}
}

// Wait waits until every request has returned. Call it after Close.
func (s *Server) Wait() { s.running.Wait() }
