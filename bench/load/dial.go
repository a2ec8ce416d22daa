package load

// Connecting and subscribing, on ordinary blocking sockets.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"
)

const (
	handshakeTimeout = 30 * time.Second
	subscribeRefused = 0x80
)

// CheckLoopback refuses any address but a port on this machine, so that a slip cannot flood someone else's broker.
func CheckLoopback(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:1883", address)
	}
	if ip, err := netip.ParseAddr(host); host == "localhost" || err == nil && ip.IsLoopback() {
		return nil
	}
	return fmt.Errorf("%s is not a loopback address: load goes only to this machine, such as 127.0.0.1:1883", address)
}

// open makes the connection. From a namespace, no route leads to anyone else's broker.
func (e Endpoint) open(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if e.Host != nil {
		return e.Host.Dial(ctx, "tcp", e.Address)
	}
	if err := CheckLoopback(e.Address); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", e.Address)
}

// dial returns a client that is connected over TCP and subscribed to filters.
func dial(ctx context.Context, end Endpoint, clientID string, persistent bool, filters []string, qos byte) (*net.TCPConn, error) {
	l, err := TCP.dial(ctx, end, clientID, persistent, filters, qos)
	return l.tcp, err
}

func (t Transport) dial(ctx context.Context, end Endpoint, clientID string, persistent bool, filters []string, qos byte) (link, error) {
	conn, err := end.open(ctx)
	if err != nil {
		return link{}, err
	}
	l, err := negotiate(ctx, conn.(*net.TCPConn), t)
	if err == nil {
		err = handshake(l, end, clientID, persistent, filters, qos)
	}
	if err != nil {
		_ = conn.Close()
		return link{}, fmt.Errorf("client %s at %s: %w", clientID, end.Address, err)
	}
	return l, nil
}

// LogIn connects, waits for the CONNACK, and resets the connection, so that no port is left waiting.
func (e Endpoint) LogIn(ctx context.Context, clientID string) error {
	conn, err := dial(ctx, e, clientID, false, nil, 0)
	if err != nil {
		return err
	}
	return errors.Join(conn.SetLinger(0), conn.Close())
}

func handshake(conn net.Conn, end Endpoint, clientID string, persistent bool, filters []string, qos byte) error {
	code, err := exchange(conn, connectPacket(end, clientID, persistent), connackByte)
	if err != nil {
		return err
	}
	if code != 0 {
		return fmt.Errorf("connection refused with code %d: the broker must allow anonymous clients", code)
	}
	for _, filter := range filters {
		granted, err := exchange(conn, subscribePacket(filter, qos), subackByte)
		switch {
		case err != nil:
			return err
		case granted == subscribeRefused:
			return fmt.Errorf("subscription to %q refused", filter)
		case granted != qos:
			return fmt.Errorf("subscription to %q granted QoS %d, not %d", filter, granted, qos)
		}
	}
	return nil
}

// exchange sends a request and returns the last byte of its answer. It reads nothing past that
// answer, and skips what comes before it, such as retained messages.
func exchange(conn net.Conn, request []byte, answer byte) (byte, error) {
	const duplicate = 1 << 3 // A PUBLISH has this flag if it was also sent to an earlier connection.
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return 0, err
	}
	if _, err := conn.Write(request); err != nil {
		return 0, err
	}
	in := unbuffered{conn}
	for {
		first, err := in.ReadByte()
		if err != nil {
			return 0, err
		}
		length, err := binary.ReadUvarint(in)
		if err != nil {
			return 0, err
		}
		if length == 0 {
			continue
		}
		if _, err := io.CopyN(io.Discard, conn, int64(length-1)); err != nil {
			return 0, err
		}
		if last, err := in.ReadByte(); err != nil || first&^duplicate == answer {
			return last, err
		}
	}
}

type unbuffered struct{ io.Reader }

func (u unbuffered) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(u.Reader, b[:])
	return b[0], err
}
