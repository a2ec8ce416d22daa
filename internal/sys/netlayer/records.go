package netlayer

// This file keeps TLS records small, for which crypto/tls has no setting.

import (
	"encoding/binary"
	"net"
	"slices"
)

const (
	recordHeaderSize = 5 // type, version, length
	handshakeRecord  = 22
)

// LimitRecords goes above a TLS connection, and has it put at most size bytes of data in a record. 0 is no limit.
func LimitRecords(secured net.Conn, size int) net.Conn {
	if size == 0 {
		return secured
	}
	return &smallWrites{secured, size}
}

type smallWrites struct {
	net.Conn
	size int
}

func (c *smallWrites) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, c.size) {
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *smallWrites) NetConn() net.Conn { return c.Conn }

// SplitHandshake goes beneath a TLS connection, and splits the records of its handshake that are not encrypted. In
// TLS 1.2 those hold the certificates. A size of 0 is no limit.
func SplitHandshake(conn net.Conn, size int) net.Conn {
	if size == 0 {
		return conn
	}
	return &smallHandshake{Conn: conn, size: size}
}

type smallHandshake struct {
	net.Conn
	size      int
	encrypted bool // A record of another type has passed, as one does before encryption starts.
}

// Write relies on crypto/tls to write whole records.
func (c *smallHandshake) Write(p []byte) (int, error) {
	if c.encrypted {
		return c.Conn.Write(p)
	}
	var split []byte
	rest := p
	for len(rest) >= recordHeaderSize && rest[0] == handshakeRecord {
		end := min(recordHeaderSize+int(binary.BigEndian.Uint16(rest[3:])), len(rest))
		for piece := range slices.Chunk(rest[recordHeaderSize:end], c.size) {
			split = binary.BigEndian.AppendUint16(append(split, rest[:3]...), uint16(len(piece)))
			split = append(split, piece...)
		}
		rest = rest[end:]
	}
	c.encrypted = len(rest) > 0
	if _, err := c.Conn.Write(append(split, rest...)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *smallHandshake) NetConn() net.Conn { return c.Conn }
