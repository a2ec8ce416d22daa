// Package dtlsmux serves DTLS 1.2 connections on one UDP socket. Pion does the cryptography. Its own listener is not
// used, because that keeps state for any number of forged addresses, and does not let a device that has restarted
// connect again from the same port (RFC 6347, section 4.2.8).
package dtlsmux

import (
	"bytes"
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/pion/dtls/v3"
	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/dtls/v3/pkg/protocol/recordlayer"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	// MaxDatagram is the largest datagram that Pion reads.
	MaxDatagram = 8192
	// maxUnverified is how many handshakes may wait for their cookie to come back. A further one ends the oldest.
	maxUnverified = 1024
	// maxHandshakes is how many may be under way in all. Further ones are ignored, and their clients try again.
	maxHandshakes = 8192
	// maxUnverifiedBytes and maxHandshakeBytes are how much a client may send before its cookie is back, and before its
	// handshake is complete.
	maxUnverifiedBytes = 16 << 10
	maxHandshakeBytes  = 128 << 10

	// connectionIDSize is the size of the ids by which a connection outlasts a change of its client's address (RFC 9146).
	connectionIDSize = 8
	// The offsets in a record of its epoch and of its connection id.
	epochOffset        = 3
	connectionIDOffset = 11
)

type connectionID [connectionIDSize]byte

// Options configure Serve.
type Options struct {
	Settings func() Settings // is asked at each handshake
	Timeout  time.Duration   // of a handshake
	// Conn is what is known of every connection. Handle gets it with the client's address and its proof of identity.
	Conn mqtt.ConnInfo
	// Handle serves a connection on a goroutine of its own. The connection is closed when it returns.
	Handle func(*Conn, mqtt.ConnInfo)
	// Refused is told of a failed handshake, if its client has proved its address.
	Refused func(netip.AddrPort, error)
}

type mux struct {
	Options
	socket  *net.UDPConn
	serving sync.WaitGroup

	mu          sync.Mutex
	handshakes  map[netip.AddrPort]*pipe
	unverified  list.List // of the pipes of handshakes, the oldest first
	established map[netip.AddrPort]*pipe
	byID        map[connectionID]*pipe
}

// Serve reads the socket until it is closed, and then ends every connection and waits for its handler.
func Serve(socket *net.UDPConn, opt Options) { newMux(socket, opt).run() }

func newMux(socket *net.UDPConn, opt Options) *mux {
	return &mux{
		Options: opt, socket: socket,
		handshakes: map[netip.AddrPort]*pipe{}, established: map[netip.AddrPort]*pipe{}, byID: map[connectionID]*pipe{},
	}
}

func (m *mux) run() {
	buffer := make([]byte, MaxDatagram)
	for {
		size, from, err := m.socket.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err == nil && size > recordlayer.FixedHeaderSize {
			m.route(netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), buffer[:size])
		}
	}
	m.mu.Lock()
	for _, p := range m.byID {
		p.shut()
	}
	m.mu.Unlock()
	m.serving.Wait()
}

// route passes a datagram to its connection, by the header of its first record. A new handshake leaves the address's
// connection alone until it is complete, since anyone can forge its start.
func (m *mux) route(from netip.AddrPort, datagram []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	content, p := protocol.ContentType(datagram[0]), m.handshakes[from]
	switch {
	case content == protocol.ContentTypeConnectionID && len(datagram) >= connectionIDOffset+connectionIDSize:
		p = m.byID[connectionID(datagram[connectionIDOffset:])]
		if p != nil {
			p.usesID = true
		}
	case content == protocol.ContentTypeApplicationData && m.established[from] != nil:
		p = m.established[from]
	case p != nil:
	case startsWith(datagram, handshake.TypeClientHello):
		p = m.beginHandshake(from)
	case content == protocol.ContentTypeAlert && isPlaintext(datagram): // Anyone could have sent it.
	default:
		p = m.established[from]
	}
	if p == nil {
		return
	}
	if m.handshakes[p.remote] == p {
		p.received += len(datagram)
		if p.received > maxHandshakeBytes || p.unverified != nil && p.received > maxUnverifiedBytes {
			p.shut()
		}
	}
	p.push(from, bytes.Clone(datagram))
}

func isPlaintext(datagram []byte) bool {
	return datagram[epochOffset] == 0 && datagram[epochOffset+1] == 0
}

func startsWith(datagram []byte, kind handshake.Type) bool {
	return len(datagram) > recordlayer.FixedHeaderSize && protocol.ContentType(datagram[0]) == protocol.ContentTypeHandshake &&
		isPlaintext(datagram) && handshake.Type(datagram[recordlayer.FixedHeaderSize]) == kind
}

// beginHandshake returns nil if there is no room. The caller holds the lock.
func (m *mux) beginHandshake(from netip.AddrPort) *pipe {
	if m.unverified.Len() >= maxUnverified {
		oldest := m.unverified.Remove(m.unverified.Front()).(*pipe)
		oldest.shut()
	}
	if len(m.handshakes) >= maxHandshakes {
		return nil
	}
	p := newPipe(m, from)
	_, _ = rand.Read(p.id[:]) // It never fails.
	m.handshakes[from], m.byID[p.id], p.unverified = p, p, m.unverified.PushBack(p)
	m.serving.Go(func() { m.serve(p) })
	return p
}

// markVerified notes that a client has returned its cookie.
func (m *mux) markVerified(p *pipe) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.unverified != nil {
		m.unverified.Remove(p.unverified)
		p.unverified = nil
	}
}

func (m *mux) serve(p *pipe) {
	info := m.Conn
	info.Remote = p.remote
	conn, err := dtls.ServerWithOptions(p, net.UDPAddrFromAddrPort(p.remote), m.Settings().serverOptions(p.id, &info)...)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), m.Timeout)
		err = conn.HandshakeContext(ctx)
		cancel()
		if err == nil {
			m.establish(p)
			m.Handle(&Conn{conn, &p.address}, info)
		}
		_ = conn.Close()
	}
	wasVerified := m.remove(p)
	if err != nil && wasVerified {
		m.Refused(p.remote, err)
	}
}

func (m *mux) establish(p *pipe) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A client with a connection id may have moved, and left its address to another.
	if old := m.established[p.remote]; old != nil && !old.usesID {
		old.shut()
	}
	delete(m.handshakes, p.remote)
	m.established[p.remote] = p
}

func (m *mux) remove(p *pipe) (wasVerified bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.shut()
	delete(m.byID, p.id)
	if m.handshakes[p.remote] == p {
		delete(m.handshakes, p.remote)
	}
	if m.established[p.remote] == p {
		delete(m.established, p.remote)
	}
	if p.unverified != nil {
		m.unverified.Remove(p.unverified)
	}
	return p.unverified == nil
}

// HasEnded reports whether an error from a connection's Read is its end. Any other concerns one record, which anyone
// could have forged.
func HasEnded(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, dtls.ErrConnClosed)
}
