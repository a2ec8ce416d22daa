package link

// This file carries both lanes on one TLS stream.

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"time"
)

// closeTimeout is how long Close waits for a peer that is not reading.
const closeTimeout = 500 * time.Millisecond

// tcpConn puts both lanes on one TLS stream.
type tcpConn struct {
	conn *tls.Conn
	// A writer holds gate while it waits for turn, so the other lane cannot write twice in the meantime.
	gate, turn sync.Mutex
	closed     sync.Once
}

func dialTCP(ctx context.Context, address string, config *tls.Config) (*Conn, error) {
	var dialer net.Dialer
	raw, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return completeHandshake(ctx, tls.Client(raw, config))
}

func completeHandshake(ctx context.Context, conn *tls.Conn) (*Conn, error) {
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = conn.NetConn().Close()
		return nil, err
	}
	limitUnsent(conn.NetConn())
	state := conn.ConnectionState()
	return &Conn{
		Key: peerKey(state), Purpose: Purpose(state.NegotiatedProtocol), Transport: TCP, Remote: conn.RemoteAddr(),
		transportConn: &tcpConn{conn: conn},
	}, nil
}

func (t *tcpConn) write(_ Lane, fragments []byte) error {
	t.gate.Lock()
	t.turn.Lock()
	defer t.turn.Unlock()
	t.gate.Unlock()
	_, err := t.conn.Write(fragments)
	return err
}

func (t *tcpConn) read(consume func(io.Reader) error) error { return consume(t.conn) }

func (t *tcpConn) close(reason string) {
	t.closed.Do(func() {
		_ = t.conn.SetWriteDeadline(time.Now().Add(closeTimeout))
		_ = t.write(Control, appendFragment(nil, flagClose, []byte(reason)))
		_ = t.conn.NetConn().Close()
	})
}
