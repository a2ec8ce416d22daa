package dtlsmux

import (
	"container/list"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/transport/v5/deadline"
)

// maxUnread is how many datagrams may wait for one connection to decrypt them. Further ones are dropped.
const maxUnread = 128

// pipe is one client's share of the socket, as the net.PacketConn that Pion reads and writes.
type pipe struct {
	mux          *mux
	remote       netip.AddrPort // where the handshake came from
	address      address
	id           connectionID
	unread       chan datagram
	readDeadline *deadline.Deadline
	closed       chan struct{}
	shut         func() // closes it, and may be called again

	// The lock of the mux guards these.
	unverified *list.Element // nil once the client has returned its cookie
	received   int           // bytes, during the handshake
	usesID     bool
}

type datagram struct {
	from netip.AddrPort
	data []byte
}

func newPipe(m *mux, remote netip.AddrPort) *pipe {
	p := &pipe{mux: m, remote: remote, unread: make(chan datagram, maxUnread), readDeadline: deadline.New(), closed: make(chan struct{})}
	p.address.verified, p.address.destination = remote, remote // Until its cookie is back, Pion sends it only that.
	p.shut = sync.OnceFunc(func() { close(p.closed) })
	return p
}

func (p *pipe) push(from netip.AddrPort, data []byte) {
	p.address.noteReceived(from, len(data))
	select {
	case p.unread <- datagram{from, data}:
	default:
	}
}

func (p *pipe) ReadFrom(buffer []byte) (int, net.Addr, error) {
	select {
	case d := <-p.unread:
		return copy(buffer, d.data), net.UDPAddrFromAddrPort(d.from), nil
	case <-p.readDeadline.Done():
		return 0, nil, os.ErrDeadlineExceeded
	case <-p.closed:
		return 0, nil, net.ErrClosed
	}
}

func (p *pipe) WriteTo(data []byte, to net.Addr) (int, error) {
	select {
	case <-p.closed: // The address may belong to a new connection, which the old one's alert would disturb.
		return 0, net.ErrClosed
	default:
	}
	if startsWith(data, handshake.TypeServerHello) { // Pion sends it only for the right cookie.
		p.mux.markVerified(p)
	}
	if !p.address.noteWrite(to.(*net.UDPAddr).AddrPort(), len(data)) {
		return len(data), nil // It is lost, as it could be on the way.
	}
	return p.mux.socket.WriteTo(data, to)
}

func (p *pipe) Close() error {
	p.shut()
	return nil
}

func (p *pipe) SetReadDeadline(t time.Time) error {
	p.readDeadline.Set(t)
	return nil
}

func (p *pipe) LocalAddr() net.Addr              { return p.mux.socket.LocalAddr() }
func (p *pipe) SetDeadline(t time.Time) error    { return p.SetReadDeadline(t) }
func (p *pipe) SetWriteDeadline(time.Time) error { return nil } // A write to a UDP socket does not wait for the client.
