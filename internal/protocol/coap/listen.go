package coap

// This file reads datagrams, and finds the peer of each.

import (
	"bytes"
	"errors"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/coap/dtlsmux"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

// unverifiedPeerBytes is about the memory of a peer without its exchanges.
const unverifiedPeerBytes = 1024

// output sends one datagram to a peer. A failure counts as a loss on the way.
type output func(datagram []byte)

func (s *Server) counted(write output) output {
	return func(datagram []byte) {
		s.sent.Add(1)
		s.bytesSent.Add(uint64(len(datagram)))
		write(datagram)
	}
}

// decode returns a request, an acknowledgement or a reset. It rejects anything else (section 4.2), which is also how a
// ping is answered, and returns nil.
func (s *Server) decode(datagram []byte, write output) *incoming {
	s.received.Add(1)
	s.bytesReceived.Add(uint64(len(datagram)))
	m, err := wire.Decode(bytes.Clone(datagram))
	if err == nil && m.Type == wire.NonConfirmable && m.IsRequest() && m.Unsupported != 0 && !m.AsksForProxy() {
		write(wire.Empty(wire.Reset, m.ID)) // Only a confirmable request is answered with 4.02 (section 5.4.1).
		return nil
	}
	if err == nil {
		isAnswer := m.Type == wire.Acknowledgement || m.Type == wire.Reset
		// go-coap's client asks for the second block of a notification inside its acknowledgement of the first.
		asksForBlock := m.Type == wire.Acknowledgement && m.Code == codes.GET && m.Block2 != nil
		if isAnswer && m.Code == codes.Empty || !isAnswer && m.IsRequest() || asksForBlock {
			return newIncoming(m, datagram)
		}
	} else {
		s.dropped.Add(1)
	}
	if m != nil && m.Type == wire.Confirmable {
		write(wire.Empty(wire.Reset, m.ID))
	}
	return nil
}

type udpListener struct {
	server *Server
	socket *net.UDPConn
	info   mqtt.ConnInfo

	mu    sync.Mutex
	peers map[netip.AddrPort]*peer
}

// ServeUDP starts to serve plain CoAP on a socket, which Close closes. info is what is known of all its clients.
func (s *Server) ServeUDP(socket *net.UDPConn, info mqtt.ConnInfo) {
	l := &udpListener{server: s, socket: socket, info: info, peers: map[netip.AddrPort]*peer{}}
	s.listen(socket, func() {
		buffer := make([]byte, math.MaxUint16)
		for {
			size, from, err := socket.ReadFromUDPAddrPort(buffer)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				l.receive(netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), buffer[:size])
			}
		}
	})
}

func (l *udpListener) receive(from netip.AddrPort, datagram []byte) {
	s := l.server
	write := s.counted(func(datagram []byte) { _, _ = l.socket.WriteToUDPAddrPort(datagram, from) })
	in := s.decode(datagram, write)
	if in == nil {
		return
	}
	l.mu.Lock()
	p := l.peers[from]
	l.mu.Unlock()
	if p != nil && !p.touch() {
		p = nil
	}
	if p == nil && !in.IsRequest() {
		return
	}

	info := l.info
	info.Remote = from
	earlier, isEchoed := s.echo.check(in.Echo, from, time.Now())
	var release func()
	switch {
	case isEchoed && (p == nil || !p.admitted):
		var refusal *mqtt.Refusal
		if release, refusal = s.Admit(info); refusal != nil {
			s.refuseSession(mqtt.Client{}, info, refusal)
			in.answerWithoutState(write, refused(refusal))
			return
		}
	case p == nil && !s.unverified.take(unverifiedPeerBytes):
		in.answerWithoutState(write, s.challenge(in, from, "the node is busy"))
		return
	case p == nil:
		release = func() { s.unverified.give(unverifiedPeerBytes) }
	}
	if p == nil {
		if p = l.addPeer(info, write); p == nil {
			release()
			return
		}
	}
	if release != nil {
		p.hold(release)
	}
	if isEchoed {
		p.admitted = true
		p.verify(earlier, in.ID)
	}
	p.receive(in)
}

// addPeer returns nil if the server is closing.
func (l *udpListener) addPeer(info mqtt.ConnInfo, write output) *peer {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.server.newPeer(info, write, false, func(p *peer) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.peers[info.Remote] == p {
			delete(l.peers, info.Remote)
		}
	})
	if p != nil {
		l.peers[info.Remote] = p
	}
	return p
}

// ServeDTLS is ServeUDP for CoAP over DTLS. settings is asked at each handshake.
func (s *Server) ServeDTLS(socket *net.UDPConn, info mqtt.ConnInfo, settings func() dtlsmux.Settings) {
	s.listen(socket, func() {
		dtlsmux.Serve(socket, dtlsmux.Options{
			Settings: settings, Timeout: s.ConnectTimeout, Conn: info, Handle: s.serveConnection,
			Refused: func(remote netip.AddrPort, err error) {
				s.Log.Info("refused a DTLS connection; a wrong pre-shared key shows as a timeout", "remote", remote, "error", err)
			},
		})
	})
}

func (s *Server) serveConnection(conn *dtlsmux.Conn, info mqtt.ConnInfo) {
	release, refusal := s.Admit(info)
	if refusal != nil {
		s.refuseSession(mqtt.Client{}, info, refusal)
		return
	}
	var p *peer
	write := s.counted(func(datagram []byte) {
		_, _ = conn.Write(datagram)
		if conn.HasMoved() {
			p.verifyMove(conn)
		}
	})
	p = s.newPeer(info, write, true, func(*peer) { _ = conn.Close() })
	if p == nil {
		release()
		return
	}
	p.hold(release)
	defer p.end(&mqtt.Refusal{Cause: mqtt.CauseClosed})
	buffer := make([]byte, dtlsmux.MaxDatagram)
	for {
		size, err := conn.Read(buffer)
		if dtlsmux.HasEnded(err) {
			return
		}
		if err != nil {
			continue
		}
		if in := s.decode(buffer[:size], write); in != nil && p.touch() {
			p.receive(in)
		}
	}
}
