package load

// TLS and WebSocket, on a socket that the generator's loop reads and writes.

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"net/url"
	"time"

	"github.com/gobwas/ws"
)

// Transport is what carries MQTT.
type Transport int

// The transports.
const (
	TCP Transport = iota
	TLS           // the broker's certificate is not checked
	WebSocket
)

// link is one connection to a broker.
type link struct {
	net.Conn       // what MQTT is written to
	wire     *wire // the lowest layer; nil for plain TCP
	tcp      *net.TCPConn
}

// negotiate makes the handshake of a transport.
func negotiate(ctx context.Context, tcp *net.TCPConn, transport Transport) (link, error) {
	if transport == TCP {
		return link{Conn: tcp, tcp: tcp}, nil
	}
	l := link{wire: &wire{Conn: tcp}, tcp: tcp}
	if err := tcp.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return l, err
	}
	if transport == TLS {
		secure := tls.Client(l.wire, &tls.Config{InsecureSkipVerify: true})
		l.Conn = secure
		return l, secure.HandshakeContext(ctx)
	}
	l.Conn = &webSocket{Conn: l.wire, in: bufio.NewReaderSize(l.wire, 32<<10)}
	_, _, err := ws.Dialer{Protocols: []string{"mqtt"}}.Upgrade(l.wire, &url.URL{Host: tcp.RemoteAddr().String(), Path: "/mqtt"})
	return l, err
}

// wire is an ordinary connection until the loop has its socket. From then on it never waits.
type wire struct {
	net.Conn
	adopted bool
	socket  socket
	drained bool    // the socket had no more at the last read
	out     *[]byte // where writes go
}

// errDrained is temporary, so TLS keeps the part of a record that it has read.
var errDrained net.Error = &net.DNSError{Err: "nothing to read", IsTemporary: true}

func (w *wire) Read(b []byte) (int, error) {
	if !w.adopted {
		return w.Conn.Read(b)
	}
	if w.drained {
		return 0, errDrained
	}
	n, err := w.socket.read(b)
	w.drained = n < len(b)
	if n == 0 && err == nil {
		err = errDrained
	}
	return n, err
}

func (w *wire) Write(b []byte) (int, error) {
	if !w.adopted {
		return w.Conn.Write(b)
	}
	*w.out = append(*w.out, b...)
	return len(b), nil
}

// webSocket writes each burst as one binary frame. Its mask is zero, which spares the generator and not the broker.
type webSocket struct {
	net.Conn
	in    *bufio.Reader
	left  int // of the frame that is being read
	frame []byte
}

func (w *webSocket) Write(b []byte) (int, error) {
	const finalBinary, masked = 0x82, 0x80
	header := append(w.frame[:0], finalBinary)
	switch {
	case len(b) < 126:
		header = append(header, masked|byte(len(b)))
	case len(b) < 1<<16:
		header = binary.BigEndian.AppendUint16(append(header, masked|126), uint16(len(b)))
	default:
		header = binary.BigEndian.AppendUint64(append(header, masked|127), uint64(len(b)))
	}
	w.frame = append(append(header, 0, 0, 0, 0), b...)
	_, err := w.Conn.Write(w.frame)
	return len(b), err
}

func (w *webSocket) Read(b []byte) (int, error) {
	for w.left == 0 {
		if err := w.readHeader(); err != nil {
			return 0, err
		}
	}
	n, err := w.in.Read(b[:min(len(b), w.left)])
	w.left -= n
	return n, err
}

// readHeader takes nothing until all of the header has come. It skips a control frame.
func (w *webSocket) readHeader() error {
	header, err := w.in.Peek(2)
	if err != nil {
		return err
	}
	size, length := 2, int(header[1]&0x7f)
	switch {
	case ws.OpCode(header[0] & 0x0f).IsControl():
		size, length = size+length, 0
	case length == 126:
		size += 2
	case length == 127:
		size += 8
	}
	if header, err = w.in.Peek(size); err != nil {
		return err
	}
	switch length {
	case 126:
		length = int(binary.BigEndian.Uint16(header[2:]))
	case 127:
		length = int(binary.BigEndian.Uint64(header[2:]))
	}
	w.left = length
	_, err = w.in.Discard(size)
	return err
}
