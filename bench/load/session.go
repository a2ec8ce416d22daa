package load

// Clients of a server that fails over, each of which keeps a persistent session.

import (
	"context"
	"net"
)

// Session is a connected client with a persistent session.
type Session struct{ conn net.Conn }

// OpenSession connects, and subscribes to the filters at QoS 1.
func OpenSession(ctx context.Context, address, clientID string, filters ...string) (*Session, error) {
	conn, err := dial(ctx, Endpoint{Address: address}, clientID, true, filters, 1)
	if err != nil {
		return nil, err
	}
	return &Session{conn}, nil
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
