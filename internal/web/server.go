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

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	maxHeaderBytes = 64 << 10
	requestTimeout = 2 * time.Minute // to send a request with its body; an answer or a WebSocket may take longer
	idleTimeout    = 2 * time.Minute
	drainTimeout   = 2 * time.Second // for answers that are under way when the node stops
)

// Access decides who may call and what they may do.
type Access interface {
	Login(ctx context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal)
	Rights(client *mqtt.Client) mqtt.Rights
	Roles(user string, door mqtt.Door, local bool) (admin, auditor bool)
}

// Options configure New.
type Options struct {
	Access         Access
	AllowedOrigins []string
	HeaderTimeout  time.Duration
	ServeMQTT      func(net.Conn, mqtt.Door) // owns the connection, and returns when it is closed
	Log            *slog.Logger
}

// Server serves any number of listeners. Handle and Observe come before the first Serve.
type Server struct {
	opt       Options
	mux       *http.ServeMux
	patterns  []string
	observers []func(call.Record)
	ctx       context.Context // the parent of every request's
	cancel    context.CancelFunc
	running   sync.WaitGroup // listeners, and requests with those that became WebSockets

	mu       sync.Mutex
	closed   bool
	servers  []*http.Server
	sessions map[*session]bool
}

type doorKey struct{}

// New makes a server that has only the route /mqtt.
func New(opt Options) *Server {
	s := &Server{opt: opt, mux: http.NewServeMux(), sessions: map[*session]bool{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.mux.HandleFunc("GET /mqtt", s.upgradeToMQTT)
	return s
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

// Observe has f told of each refused call, and each call that needed a role. f runs on the request's goroutine.
func (s *Server) Observe(f func(call.Record)) { s.observers = append(s.observers, f) }

// Serve answers every route on a listener, which it owns from now on.
func (s *Server) Serve(l net.Listener, door mqtt.Door) { s.serve(l, door, s.route) }

// ServeWebSocket takes MQTT over WebSocket on any path of a listener, and nothing else.
func (s *Server) ServeWebSocket(l net.Listener, door mqtt.Door) { s.serve(l, door, s.upgradeToMQTT) }

func (s *Server) serve(l net.Listener, door mqtt.Door, next http.HandlerFunc) {
	server := &http.Server{
		Handler:           s.gate(next),
		BaseContext:       func(net.Listener) context.Context { return context.WithValue(s.ctx, doorKey{}, door) },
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
			s.opt.Log.Error("a listener has stopped", "listener", door.Listener, "error", err)
		}
	})
}

// gate turns away requests from foreign pages, and counts the rest as running.
func (s *Server) gate(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.enter() {
			call.Refuse("unavailable", "the node is stopping: try again when it is back").Write(w)
			return
		}
		defer s.running.Done()
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if problem := s.checkSite(r); problem != nil {
			problem.Write(w)
			s.record(r, "", call.Nobody, problem)
		} else if !s.shareWithOrigin(w, r) {
			next(w, r)
		}
	}
}

func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.running.Add(1)
	}
	return !s.closed
}

// route gives the mux's own refusals the form of a problem.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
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

func doorOf(r *http.Request) mqtt.Door {
	door, _ := r.Context().Value(doorKey{}).(mqtt.Door)
	door.Remote, _ = netip.ParseAddrPort(r.RemoteAddr) // A TCP connection always has one.
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		door.Certificate = r.TLS.VerifiedChains[0][0]
	}
	return door
}

// Close stops the listeners and ends every call. MQTT connections are the broker's to close; Wait waits for them.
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

// Wait returns when the last request has, after Close.
func (s *Server) Wait() { s.running.Wait() }
