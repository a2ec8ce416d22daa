// Package coap serves CoAP clients (RFC 7252) over UDP and DTLS. It only translates: PUT and POST into the broker's
// Publish, GET into a read of a retained message, and Observe into a subscription. Section numbers are RFC 7252's.
//
// A peer is one address on a UDP listener, or one DTLS connection. It removes retransmissions, and handles its requests
// in order. A client is one login of a peer, and has a session of the broker. A peer on UDP is verified once it has
// returned an Echo value (RFC 9175). Until then its address may be forged, so it has no session, little state and only
// short answers.
//
// # Locks
//
// A peer's lock guards the peer and its clients. The broker takes it in a client's Sink methods, so nothing calls the
// broker while holding it.
package coap

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// verifiedBytes and unverifiedBytes bound the memory of waiting requests and remembered answers, for all the peers of
	// each kind. They are apart, so that forged addresses cannot crowd out real ones.
	verifiedBytes   = 1 << 30
	unverifiedBytes = 64 << 20
	// uploadBytes bounds all unfinished uploads, which thus cannot crowd out other requests.
	uploadBytes = 512 << 20

	// drainTimeout is how long Close waits for the requests under way to be answered.
	drainTimeout  = 2 * time.Second
	drainInterval = 5 * time.Millisecond
)

// Authenticator decides who may connect, and with which rights, as it does for MQTT.
type Authenticator interface {
	Login(ctx context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal)
	SessionPrincipal(clientID string, grant mqtt.Grant, conn mqtt.ConnInfo) *auth.Principal
}

// Options configure NewServer.
type Options struct {
	Broker *broker.Broker
	Auth   Authenticator
	Log    *slog.Logger // nil discards
	// Admit counts a verified peer among the node's connections until release is called, or refuses it.
	Admit func(mqtt.ConnInfo) (release func(), refusal *mqtt.Refusal)

	MaxMessageSize int           // bytes of a topic and its payload
	ConnectTimeout time.Duration // for a DTLS handshake, and then for a login
	Timing         Timing        // the zero value is DefaultTiming
}

// Timing says how long a server waits for its peers.
type Timing struct {
	Ack time.Duration // before a confirmable notification is first sent again
	// Idle is the silence after which an observer is pinged, and after which any other peer on UDP is forgotten.
	Idle       time.Duration
	SecureIdle time.Duration // the silence after which a DTLS connection that observes nothing is closed
	Transfer   time.Duration // between two blocks of one body
}

// DefaultTiming leaves room for all of a client's retransmissions in Transfer, and for wire.ExchangeLifetime in Idle.
func DefaultTiming() Timing {
	return Timing{Ack: wire.AckTimeout, Idle: 5 * time.Minute, SecureIdle: 2 * time.Hour, Transfer: time.Minute}
}

// Stats are a server's present sizes, and its counters since it started.
type Stats struct {
	Peers           int64
	Observations    int64
	UnverifiedBytes int64 // of memory

	Received, Sent           uint64 // messages
	BytesReceived, BytesSent uint64 // without DTLS
	Duplicates               uint64 // requests that had been received before
	Retransmissions          uint64 // of notifications and pings
	Challenges               uint64 // requests that were answered with an Echo value
	Dropped                  uint64 // messages that were malformed, or found no room
}

// Server serves the CoAP listeners of a node.
type Server struct {
	Options
	echo                          echoes
	verified, unverified, uploads budget
	started                       time.Time

	ctx       context.Context // ends at Close, and every peer with it
	cancel    context.CancelCauseFunc
	peers     sync.WaitGroup
	listeners sync.WaitGroup

	mu      sync.Mutex // orders a new peer with Close
	closing atomic.Bool
	sockets []*net.UDPConn

	peerCount, observations, unanswered              atomic.Int64
	received, sent, bytesReceived, bytesSent         atomic.Uint64
	duplicates, retransmissions, challenges, dropped atomic.Uint64
}

// NewServer makes a server for a running broker.
func NewServer(opt Options) *Server {
	opt.Log, opt.Timing = cmp.Or(opt.Log, slog.New(slog.DiscardHandler)), cmp.Or(opt.Timing, DefaultTiming())
	now := time.Now()
	s := &Server{Options: opt, echo: echoes{key: []byte(rand.Text()), start: now}, started: now}
	s.verified.limit, s.unverified.limit, s.uploads.limit = verifiedBytes, unverifiedBytes, uploadBytes
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// listen runs a listener's loop, which must end when its socket is closed.
func (s *Server) listen(socket *net.UDPConn, loop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets = append(s.sockets, socket)
	s.listeners.Go(loop)
}

// Close answers the requests under way, tells the observers that the node is stopping, and closes the sockets.
// Call it before the broker is closed.
func (s *Server) Close() {
	s.mu.Lock()
	s.closing.Store(true)
	sockets := s.sockets
	s.mu.Unlock()
	for deadline := time.Now().Add(drainTimeout); s.unanswered.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(drainInterval)
	}
	s.cancel(mqtt.Refuse(reason.ServerShuttingDown, mqtt.CauseShutdown, "the node is stopping"))
	s.peers.Wait()
	for _, socket := range sockets {
		_ = socket.Close()
	}
	s.listeners.Wait()
}

// Stats returns the server's sizes and counters.
func (s *Server) Stats() Stats {
	return Stats{
		Peers: s.peerCount.Load(), Observations: s.observations.Load(), UnverifiedBytes: s.unverified.used.Load(),
		Received: s.received.Load(), Sent: s.sent.Load(), BytesReceived: s.bytesReceived.Load(), BytesSent: s.bytesSent.Load(),
		Duplicates: s.duplicates.Load(), Retransmissions: s.retransmissions.Load(), Challenges: s.challenges.Load(), Dropped: s.dropped.Load(),
	}
}

// refuseSession counts, logs and records a client that gets no session.
func (s *Server) refuseSession(client mqtt.Client, info mqtt.ConnInfo, refusal *mqtt.Refusal) {
	s.Broker.Update(func(tx *broker.Txn) { s.Broker.RefuseSession(tx, client, &info, refusal) })
}

// budget is an amount of memory that many peers share.
type budget struct {
	limit int64
	used  atomic.Int64
}

// take reports whether there was room.
func (b *budget) take(bytes int) bool {
	if b.used.Add(int64(bytes)) > b.limit {
		b.give(bytes)
		return false
	}
	return true
}

func (b *budget) give(bytes int) { b.used.Add(-int64(bytes)) }
