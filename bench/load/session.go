package load

// Clients of a server that fails over, each of which keeps a persistent session.

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"time"
)

// sessionReadBytes holds a CONNACK and a short message, so that both take one read.
const sessionReadBytes = 64

// Session is a connected client with a persistent session. It makes few system calls, because thousands of them share
// the server's cores.
type Session struct{ conn bufferedConn }

type bufferedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

// OpenSession connects, and subscribes to the filters at QoS 1.
func OpenSession(ctx context.Context, address, clientID string, filters ...string) (*Session, error) {
	if err := cmp.Or(ctx.Err(), CheckLoopback(address)); err != nil {
		return nil, err
	}
	socket, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Session{bufferedConn{socket, bufio.NewReaderSize(socket, sessionReadBytes)}}
	if err := handshake(s.conn, Endpoint{Address: address}, clientID, true, filters, 1); err != nil {
		s.Close()
		return nil, fmt.Errorf("client %s at %s: %w", clientID, address, err)
	}
	return s, nil
}

// Publish sends a message at QoS 1, and waits for its acknowledgement.
func (s *Session) Publish(topic string) error {
	packet := appendPublish(nil, topic, 1, nil)
	packet[len(packet)-1] = 1 // the packet id
	_, err := exchange(s.conn, packet, pubackByte)
	return err
}

// Receive waits for a message at QoS 1, and does not acknowledge it.
func (s *Session) Receive() error {
	const qos1 = 1 << 1
	_, err := exchange(s.conn, nil, publishByte|qos1)
	return err
}

// Close cuts the connection, and leaves the session.
func (s *Session) Close() { _ = s.conn.Close() }

// AwaitEnd returns when the server has ended the connection.
func (s *Session) AwaitEnd() {
	_ = s.conn.SetDeadline(time.Now().Add(handshakeTimeout))
	_, _ = io.Copy(io.Discard, s.conn)
}
