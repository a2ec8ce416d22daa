// Package mqtt serves MQTT 3.1, 3.1.1 and 5 clients. It only translates: packets into calls of the broker, and the
// broker's deliveries into packets. Section numbers are those of the MQTT 5 standard.
//
// # Locks
//
// An event loop takes the store's lock in shared mode, once for all the packets of a read. A client's own fields
// belong to the goroutine that reads from it, and to whoever has that lock to itself. Its output and its outgoing topic
// aliases, which any loop may deliver to, are guarded by its connection's lock. System calls are made without either.
//
// # Durability
//
// Nothing waits for the disk. A packet that promises something stored is put in its connection's output behind a
// commit barrier. Output keeps its order, so nothing overtakes that packet.
package mqtt

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/mqtt/conn"
	"github.com/waybill-broker/waybill/internal/store"
)

// Authenticator decides who may connect, and with which rights.
type Authenticator interface {
	// Login may take its time. It refuses with ServerBusy, never NotAuthorized, when it cannot keep up.
	Login(ctx context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal)
	// SessionPrincipal gives the present rights of a client whose login was accepted. It does not wait.
	SessionPrincipal(clientID string, grant mqtt.Grant, conn mqtt.ConnInfo) *auth.Principal
}

type allowAll struct{}

func (allowAll) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	return mqtt.Grant{User: login.User}, nil
}

func (allowAll) SessionPrincipal(_ string, grant mqtt.Grant, _ mqtt.ConnInfo) *auth.Principal {
	return &auth.Principal{User: grant.User, Method: auth.MethodClaimed}
}

// Options configure NewServer.
type Options struct {
	Broker *broker.Broker
	Store  *store.Store  // the broker's
	Auth   Authenticator // nil takes every user name as claimed, and allows everything
	Limits Limits
	// BrokerID names this node to the bridges that ask for it. See packet.ViaProperty.
	BrokerID string
}

// Limits bound what MQTT connections can make the node hold. Start from DefaultLimits.
type Limits struct {
	MaxPacketSize     int           // bytes in one packet from a client
	MaxKeepAlive      uint16        // seconds; 0 is no cap
	ReceiveMaximum    uint16        // unacknowledged QoS 1 and 2 messages from one MQTT 5 client
	MaxInflight       uint16        // unacknowledged deliveries to one client; 0 is broker.MaxInflight
	TopicAliasMaximum uint16        // aliases in each direction of a connection
	Connections       int           // open connections, logged in or not
	ConnectTimeout    time.Duration // from accepting a connection to the end of its CONNECT
	SessionExpiry     time.Duration // the broker's limit, which MQTT 5 clients are told; 0 is none
}

// DefaultLimits are set above what real sites bring.
func DefaultLimits() Limits {
	return Limits{
		MaxPacketSize:     2 << 20,
		ReceiveMaximum:    1024,
		TopicAliasMaximum: 64,
		Connections:       1_000_000,
		ConnectTimeout:    10 * time.Second,
	}
}

// Stats count the traffic of all connections since the server started.
type Stats struct {
	Sockets         uint64 // that were opened, whether or not a client logged in on them
	PacketsReceived uint64
	PacketsSent     uint64
	BytesReceived   uint64
	BytesSent       uint64
}

// Server serves the MQTT connections of all listeners.
type Server struct {
	broker *broker.Broker
	store  *store.Store
	auth   Authenticator
	limits Limits
	hub    *conn.Hub

	brokerID string

	readers   []*reader // by Txn.Slot
	throttled throttledClients

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	serving sync.WaitGroup // calls of Serve

	// The store's lock guards all that follows.

	closed      bool
	connections int
	byListener  map[string]int // connections, by ConnInfo.ListenerID
	sockets     uint64         // see Stats
}

// NewServer makes a server for a running broker.
func NewServer(opt Options) *Server {
	s := &Server{broker: opt.Broker, store: opt.Store, auth: opt.Auth, limits: opt.Limits, brokerID: opt.BrokerID, byListener: map[string]int{}}
	if s.auth == nil {
		s.auth = allowAll{}
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for range s.broker.Workers() + 1 {
		s.readers = append(s.readers, new(reader))
	}
	s.hub = conn.NewHub(conn.Options{Loops: s.broker.Workers(), Synced: s.store.Synced, Throttle: s.broker.Throttle})
	s.store.OnSync(s.hub.PassBarriers)
	return s
}

// update runs work in the kind of transaction that suits a connection's loop.
func (s *Server) update(loop int, work func(*broker.Txn)) {
	switch {
	case loop == conn.NoLoop:
		s.broker.Update(work)
	case s.broker.Workers() == 1:
		s.broker.Update(func(tx *broker.Txn) {
			s.hub.LockAll()
			defer s.hub.UnlockAll()
			work(tx)
		})
	default:
		s.broker.UpdateShared(loop, work)
	}
}

// Stats returns the server's counters.
func (s *Server) Stats() (stats Stats) {
	s.store.Locked(func() {
		stats.Sockets = s.sockets
		for _, r := range s.readers {
			stats.PacketsReceived += r.packets
			stats.BytesReceived += r.bytes
		}
	})
	stats.PacketsSent, stats.BytesSent = s.hub.Written()
	return stats
}

// Close waits for every connection to end. Close the broker first, which disconnects the clients.
func (s *Server) Close() {
	if s.ctx.Err() == nil {
		s.Shutdown()
	}
	s.hub.Close()
}

// Shutdown is the first part of Close, after which the store may be closed. The connections may still be taking their
// last bytes, for which a client that has hung needs seconds. Call Close later.
func (s *Server) Shutdown() {
	s.store.Locked(func() {
		s.closed = true
		s.throttled.stopTimer()
	})
	s.cancel()
	if s.store.Sync(context.Background()) != nil {
		s.hub.AbortWaiting()
	}
	s.serving.Wait()
}
