package mqtt

// This file takes a connection from its first byte to its login, without the lock.

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// answeredOverLimit is how many connections past the limit are told so. Further ones are closed at once.
const answeredOverLimit = 1024

// handshake is the outcome of a connection's first packet.
type handshake struct {
	packet.Connect
	info    mqtt.ConnInfo
	grant   mqtt.Grant
	refusal *mqtt.Refusal
	size    int    // of the packet
	rest    []byte // what the client sent after it
}

// Serve takes over a new connection. Call it on a goroutine of its own: it returns when the connection has ended,
// or when an event loop has taken it over. See conn.WrapListener for one with TLS or WebSocket.
func (s *Server) Serve(nc net.Conn, info mqtt.ConnInfo) {
	accepted, overLimit := s.countConnection(&info)
	if !accepted {
		_ = nc.Close()
		return
	}
	defer s.serving.Done()

	h, ok := s.readConnect(nc)
	if !ok { // A port scan or a health check.
		_ = nc.Close()
		s.store.Locked(func() { s.uncountConnection(info.ListenerID) })
		return
	}
	h.info = info
	if h.refusal == nil {
		h.refusal = overLimit
	}
	if h.refusal == nil {
		h.grant, h.refusal = s.auth.Login(s.ctx, mqtt.Login{Conn: info, ClientID: h.ClientID, User: h.User, Password: h.Password})
	}
	endClaim := s.claimSession(h)
	c := &client{server: s, peer: h.Peer(), isBridge: h.Bridge, listenerID: info.ListenerID, mount: mountPoint(info.MountPoint)}
	c.conn = s.hub.New(nc, h.rest, c)
	s.broker.Update(func(tx *broker.Txn) { c.handleConnect(tx, h) })
	endClaim()
	c.conn.Run()
}

// claimSession brings the client's session from another node, if sessions move and the CONNECT is otherwise good.
func (s *Server) claimSession(h *handshake) (done func()) {
	if !s.broker.Roams() || h.ClientID == "" {
		return func() {}
	}
	identity, refusal := (&client{server: s, peer: h.Peer()}).checkConnect(h, s.newConnack(h))
	if refusal != nil {
		return func() {}
	}
	done, h.refusal = s.broker.Claim(s.ctx, s.sessionSpec(h, identity))
	return done
}

// countConnection reports whether a new connection is read at all, and whether its CONNECT must then be refused.
func (s *Server) countConnection(info *mqtt.ConnInfo) (accepted bool, overLimit *mqtt.Refusal) {
	s.broker.Update(func(tx *broker.Txn) {
		s.sockets++
		var excess int
		excess, overLimit = s.checkConnections(info)
		switch {
		case s.closed:
		case excess >= answeredOverLimit:
			s.broker.RefuseSession(tx, mqtt.Client{}, info, overLimit)
		default:
			accepted = true
			s.connections++
			s.byListener[info.ListenerID]++
			s.serving.Add(1)
		}
	})
	return accepted, overLimit
}

// Admit counts a connection of another protocol against the same limits, until release is called.
func (s *Server) Admit(info mqtt.ConnInfo) (release func(), overLimit *mqtt.Refusal) {
	s.store.Locked(func() {
		if _, overLimit = s.checkConnections(&info); overLimit != nil {
			return
		}
		s.connections++
		s.byListener[info.ListenerID]++
		release = func() { s.store.Locked(func() { s.uncountConnection(info.ListenerID) }) }
	})
	return release, overLimit
}

// checkConnections says by how many the connections are past a limit, and refuses a further one. It needs the store's lock.
func (s *Server) checkConnections(info *mqtt.ConnInfo) (excess int, overLimit *mqtt.Refusal) {
	excess = s.connections - s.limits.Connections
	if excess >= 0 {
		overLimit = mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit,
			"this node has its %d connections; raise limits.connections", s.limits.Connections)
	}
	if own := s.byListener[info.ListenerID] - info.MaxConnections; info.MaxConnections > 0 && own >= 0 {
		excess = max(excess, own)
		overLimit = mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit,
			"this listener has its %d connections; raise its max_connections", info.MaxConnections)
	}
	return excess, overLimit
}

// uncountConnection needs the store's lock.
func (s *Server) uncountConnection(listenerID string) {
	s.connections--
	s.byListener[listenerID]--
}

// readConnect reads and decodes the first packet. ok is false if the client went away without finishing one.
func (s *Server) readConnect(nc net.Conn) (h *handshake, ok bool) {
	_ = nc.SetDeadline(time.Now().Add(s.limits.ConnectTimeout))
	defer context.AfterFunc(s.ctx, func() { _ = nc.Close() })()
	h = new(handshake)
	for buf := make([]byte, 0, 256); ; {
		frame, size, err := packet.Split(buf, s.limits.MaxPacketSize)
		switch {
		case len(buf) > 0 && packet.Type(buf[0]>>4) != packet.TypeConnect: // [MQTT-3.1.0-1]
			h.refusal = mqtt.Refuse(reason.ProtocolError, mqtt.CauseProtocol,
				"the first packet is not CONNECT; a client that speaks TLS, WebSocket or HTTP needs a listener of that kind")
			return h, true
		case err != nil:
			h.refusal = refusalOf(err)
			return h, true
		case size <= len(buf):
			_ = nc.SetDeadline(time.Time{})
			if err = h.Decode(frame); err == nil {
				err = frame.CheckLength(size, h.Version)
			}
			if err != nil {
				h.refusal = refusalOf(err)
			}
			h.size, h.rest = size, buf[size:]
			return h, true
		}
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, len(buf)) // By what has come, not by what was declared.
		}
		n, err := nc.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		if n == 0 && err != nil {
			h.refusal = mqtt.Refuse(reason.KeepAliveTimeout, mqtt.CauseTimeout,
				"no CONNECT came within %s; see limits.connect_timeout", s.limits.ConnectTimeout)
			return h, errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
		}
	}
}
