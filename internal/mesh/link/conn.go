// Package link carries frames between two nodes that have proved their keys to each other, over TLS on TCP or over
// QUIC. A connection has two lanes. Each keeps its frames in order, and control never waits behind data.
//
// A frame travels as one or more fragments:
//
//	+----------+------------------------+---------+
//	| flags: 1 | length: 3, big-endian  | content |    flags: 1 data lane, 2 more fragments follow, 4 close reason
//	+----------+------------------------+---------+
//
// On TCP the fragments of both lanes share the stream. On QUIC each lane is a stream of its own.
package link

import (
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// Lane is one of a connection's two sequences of frames.
type Lane byte

// The lanes.
const (
	Control Lane = iota
	Data
)

const (
	// MaxControlFrame has room for the largest control frame, a fork proof of two seals with long lists of readers.
	MaxControlFrame = 160 << 10
	// MaxDataFrame leaves room around the largest entry.
	MaxDataFrame = 33 << 20

	// maxFragment is the most data that a control frame can find ahead of it in this process.
	maxFragment        = 64<<10 - fragmentHeaderSize
	fragmentHeaderSize = 4
	maxReason          = 512

	flagMore  = 2
	flagClose = 4
)

// ErrFraming is the error of a peer that breaks the rules of this package.
var ErrFraming = errors.New("bad framing")

// CloseError is the reason that the peer gave for closing the connection.
type CloseError struct{ Reason string }

func (e *CloseError) Error() string { return fmt.Sprintf("the peer closed the link: %q", e.Reason) }

// transportConn is what TCP and QUIC each supply.
type transportConn interface {
	// write sends whole fragments. One call at a time is made for each lane.
	write(lane Lane, fragments []byte) error
	// read runs consume on each incoming stream, and returns the first error once all have stopped.
	read(consume func(io.Reader) error) error
	close(reason string)
}

// Conn is one connection.
type Conn struct {
	Key       ed25519.PublicKey // the peer's, proved in the handshake
	Purpose   Purpose
	Transport Transport
	Remote    net.Addr

	transportConn  transportConn
	buffers        [2][]byte
	sent, received atomic.Uint64
}

// Send writes frames, and waits while the network is behind. One goroutine at a time may send on each lane.
func (c *Conn) Send(lane Lane, frames ...[]byte) error {
	out := c.buffers[lane][:0]
	for _, frame := range frames {
		for more := true; more; {
			fragment := frame[:min(len(frame), maxFragment)]
			frame = frame[len(fragment):]
			if len(out)+len(fragment) > maxFragment {
				if err := c.write(lane, out); err != nil {
					return err
				}
				out = out[:0]
			}
			flags := byte(lane)
			more = len(frame) > 0
			if more {
				flags |= flagMore
			}
			out = appendFragment(out, flags, fragment)
		}
	}
	c.buffers[lane] = out
	return c.write(lane, out)
}

func (c *Conn) write(lane Lane, fragments []byte) error {
	c.sent.Add(uint64(len(fragments)))
	return c.transportConn.write(lane, fragments)
}

func appendFragment(b []byte, flags byte, content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(flags)<<24|uint32(len(content))), content...)
}

// Receive gives each frame to handle, which may keep it, until handle or the connection fails. Frames of different
// lanes may be handled at the same time.
func (c *Conn) Receive(handle func(Lane, []byte) error) error {
	return c.transportConn.read(func(r io.Reader) error { return readFrames(r, &c.received, handle) })
}

// readFrames allocates only for fragments whose length it has checked.
func readFrames(r io.Reader, received *atomic.Uint64, handle func(Lane, []byte) error) error {
	var header [fragmentHeaderSize]byte
	var partial [2][]byte
	limits := [2]int{MaxControlFrame, MaxDataFrame}
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		flags, length := header[0], int(binary.BigEndian.Uint32(header[:])&0xffffff)
		lane := Lane(flags & 1)
		start := len(partial[lane])
		switch {
		case flags > flagClose:
			return fmt.Errorf("%w: unknown flags %#x", ErrFraming, flags)
		case length > maxFragment || start+length > limits[lane]:
			return fmt.Errorf("%w: an oversized frame; its lane takes %d bytes, in fragments of %d", ErrFraming, limits[lane], maxFragment)
		}
		frame := slices.Grow(partial[lane], length)[:start+length]
		if _, err := io.ReadFull(r, frame[start:]); err != nil {
			return err
		}
		received.Add(uint64(fragmentHeaderSize + length))
		switch {
		case flags == flagClose:
			return &CloseError{shorten(string(frame[start:]))}
		case flags&flagMore != 0:
			partial[lane] = frame
		default:
			partial[lane] = nil
			if err := handle(lane, frame); err != nil {
				return err
			}
		}
	}
}

func shorten(reason string) string { return reason[:min(len(reason), maxReason)] }

// Traffic counts the bytes of fragments in each direction, before encryption.
func (c *Conn) Traffic() (sent, received uint64) { return c.sent.Load(), c.received.Load() }

// Close tries for a moment to tell the peer why, and then ends every Send and Receive. It may be called again.
func (c *Conn) Close(reason string) { c.transportConn.close(shorten(reason)) }
