package link

// This file dials and accepts connections, over TCP and QUIC on one port.

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
)

// Transport is how a node dials. It listens for both.
type Transport string

// The transports.
const (
	TCP  Transport = "tcp"
	QUIC Transport = "quic"
)

const (
	handshakeTimeout = 10 * time.Second
	// maxHandshakes bounds what unknown hosts can make a listener hold. One more pushes out the oldest.
	maxHandshakes = 256
	// portTries is how often Listen picks a free TCP port in the hope that its UDP twin is free too.
	portTries   = 20
	acceptPause = 100 * time.Millisecond
)

// Dial connects to a node whose key expect accepts.
func (id *Identity) Dial(ctx context.Context, transport Transport, address string, purpose Purpose,
	expect func(ed25519.PublicKey) bool,
) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if transport == QUIC {
		return dialQUIC(ctx, address, id.tlsConfig(expect, purpose))
	}
	return dialTCP(ctx, address, id.tlsConfig(expect, purpose))
}

// Listener is one port, on TCP and UDP.
type Listener struct {
	tcp net.Listener
	udp net.PacketConn
}

// Listen binds an address. Port 0 picks one that is free for both.
func Listen(address string) (*Listener, error) {
	_, port, _ := net.SplitHostPort(address)
	var config net.ListenConfig
	for try := 1; ; try++ {
		tcp, err := config.Listen(context.Background(), "tcp", address)
		if err != nil {
			return nil, err
		}
		udp, err := config.ListenPacket(context.Background(), "udp", tcp.Addr().String())
		if err == nil {
			return &Listener{tcp, udp}, nil
		}
		_ = tcp.Close()
		if port != "0" || try == portTries {
			return nil, err
		}
	}
}

// Addr is the address that was bound.
func (l *Listener) Addr() net.Addr { return l.tcp.Addr() }

// Close frees the port, which ends the QUIC connections that came in through it.
func (l *Listener) Close() {
	_, _ = l.tcp.Close(), l.udp.Close()
}

// Server is what answers on a Listener. Its functions are called on many goroutines.
type Server struct {
	Identity *Identity
	Known    func(ed25519.PublicKey) bool
	Accept   func(*Conn) // owns the connection, and may keep the goroutine until Serve's context ends
	Refused  func(remote net.Addr, err error)
}

// Serve answers until ctx ends and every Accept has returned. It closes the listener.
func (l *Listener) Serve(ctx context.Context, s Server) error {
	defer l.Close()
	config := s.Identity.tlsConfig(s.Known, Mesh, Seed)
	// With the same key after a restart, we can tell a peer at once that its old connection is gone.
	resetKey := quic.StatelessResetKey(sha256.Sum256(append([]byte("waybill quic reset\x00"), s.Identity.key.Seed()...)))
	transport := &quic.Transport{Conn: l.udp, StatelessResetKey: &resetKey, VerifySourceAddress: func(net.Addr) bool { return true }}
	defer func() { _ = transport.Close() }()
	overUDP, err := transport.Listen(s.reporting(config), quicConfig())
	if err != nil {
		return fmt.Errorf("cannot listen for QUIC on %s: %w", l.Addr(), err)
	}
	defer context.AfterFunc(ctx, func() { _, _ = l.tcp.Close(), overUDP.Close() })()
	var serving sync.WaitGroup
	serving.Go(func() { s.acceptQUIC(ctx, overUDP, &serving) })
	s.acceptTCP(ctx, l.tcp, config, &serving)
	serving.Wait()
	return nil
}

// reporting makes a QUIC handshake, whose failure Accept never shows, tell of a key that it refuses.
func (s Server) reporting(config *tls.Config) *tls.Config {
	outer := config.Clone()
	outer.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		inner := config.Clone()
		inner.VerifyConnection = func(state tls.ConnectionState) error {
			err := config.VerifyConnection(state)
			if err != nil {
				s.Refused(hello.Conn.RemoteAddr(), err)
			}
			return err
		}
		return inner, nil
	}
	return outer
}

func (s Server) acceptQUIC(ctx context.Context, l *quic.Listener, serving *sync.WaitGroup) {
	for {
		raw, err := l.Accept(ctx)
		if err != nil {
			return
		}
		if conn, err := openStreams(raw); err != nil {
			s.Refused(raw.RemoteAddr(), err)
		} else {
			serving.Go(func() { s.Accept(conn) })
		}
	}
}

func (s Server) acceptTCP(ctx context.Context, l net.Listener, config *tls.Config, serving *sync.WaitGroup) {
	var recent [maxHandshakes]context.CancelFunc
	for n := 0; ; n = (n + 1) % len(recent) {
		raw, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // Out of files, as a rule.
			time.Sleep(acceptPause)
			continue
		}
		if recent[n] != nil {
			recent[n]()
		}
		handshake, cancel := context.WithTimeout(ctx, handshakeTimeout)
		recent[n] = cancel
		serving.Go(func() {
			conn, err := completeHandshake(handshake, tls.Server(raw, config))
			cancel()
			if err == nil {
				s.Accept(conn)
			} else if ctx.Err() == nil {
				s.Refused(raw.RemoteAddr(), err)
			}
		})
	}
}
