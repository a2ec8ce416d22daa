package conn

// This file lets a loop take over a socket from beneath TLS or WebSocket.

import (
	"net"
	"time"
)

// WrapListener returns a listener whose connections a loop can serve even when other protocols are layered on them.
// Each layer must have a method NetConn that returns what is beneath it, as tls.Conn has, and must go on reading
// after a net.Error that is temporary.
func WrapListener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &bottom{Conn: nc}, nil
}

// bottom is the lowest layer of a connection. It is the socket itself until a loop takes that over.
type bottom struct {
	net.Conn
	loop layerIO // nil until then
}

// layerIO is what the layers read and write once a loop has the socket. Neither method waits.
type layerIO interface {
	readForLayers(p []byte) (int, error)
	writeForLayers(p []byte)
}

// findBottom returns the lowest layer of a connection, or nil if WrapListener did not make it.
func findBottom(nc net.Conn) *bottom {
	for {
		switch layer := nc.(type) {
		case *bottom:
			return layer
		case interface{ NetConn() net.Conn }:
			nc = layer.NetConn()
		default:
			return nil
		}
	}
}

func (b *bottom) Read(p []byte) (int, error) {
	if b.loop != nil {
		return b.loop.readForLayers(p)
	}
	return b.Conn.Read(p)
}

func (b *bottom) Write(p []byte) (int, error) {
	if b.loop != nil {
		b.loop.writeForLayers(p)
		return len(p), nil
	}
	return b.Conn.Write(p)
}

func (b *bottom) Close() error {
	if b.loop != nil {
		return nil
	}
	return b.Conn.Close()
}

func (b *bottom) SetWriteDeadline(t time.Time) error {
	if b.loop != nil {
		return nil
	}
	return b.Conn.SetWriteDeadline(t)
}

// CloseWrite lets an HTTP server end a connection without losing its last response.
func (b *bottom) CloseWrite() error {
	if tcp, ok := b.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

// wouldBlock is the error of a read that found nothing.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return "the socket has nothing to read" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }
