package mqttclient

// This file splits what a broker sends into packets.

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

const (
	// bufferSize is more than the fixed header, the longest topic and the packet identifier of a PUBLISH.
	bufferSize = 128 << 10
	// pausedLowWaterMark holds the acknowledgements of a full window, and is too small to make Linux enlarge the socket's buffer.
	pausedLowWaterMark = 8 << 10
)

// Conn is a connection that a broker has accepted. One goroutine may read while another writes.
type Conn struct {
	net.Conn
	Version packet.Version
	Connack packet.Answer
	// IdleTimeout, unless it is 0, is how long a read may wait for the next byte.
	IdleTimeout time.Duration

	password      string
	maxPacketSize int
	buffer        []byte
	start         int // of the unread bytes in buffer
	skip          int // bytes of a packet that was too large, which have yet to arrive
	packets       []Packet
}

// Packet is one that was read.
type Packet struct {
	packet.Frame
	// TooLarge is set if it is over Dialer.MaxPacketSize. Its Body may then be only the beginning.
	TooLarge bool
}

// ReadPackets waits for a packet, and returns it with all others that have arrived. They are valid until the next call.
func (c *Conn) ReadPackets() ([]Packet, error) {
	next, err := c.readPacket()
	if err != nil {
		return nil, err
	}
	clear(c.packets)
	c.packets = c.packets[:0]
	for needed := 0; needed == 0 && err == nil; next, needed, err = c.split() {
		c.packets = append(c.packets, next)
	}
	return c.packets, nil // An error of split comes again with the next call.
}

func (c *Conn) readPacket() (Packet, error) {
	for {
		next, needed, err := c.split()
		if needed == 0 || err != nil {
			return next, err
		}
		if err := c.fill(needed); err != nil {
			return Packet{}, err
		}
	}
}

// split takes the next packet from the buffer, or says how many bytes the buffer must hold for that.
func (c *Conn) split() (next Packet, needed int, err error) {
	skipped := min(c.skip, len(c.buffer)-c.start)
	c.start, c.skip = c.start+skipped, c.skip-skipped
	unread := c.buffer[c.start:]
	frame, size, err := packet.Split(unread, packet.MaxSize)
	tooLarge := size > c.maxPacketSize
	switch {
	case err != nil:
		return Packet{}, 0, err
	case size <= len(unread):
		c.start += size
		return Packet{frame, tooLarge}, 0, nil
	case !tooLarge:
		return Packet{}, size, nil
	case len(unread) < bufferSize:
		return Packet{}, min(size, bufferSize), nil
	}
	_, lengthSize := binary.Uvarint(unread[1:])
	c.start, c.skip = len(c.buffer), size-len(unread)
	return Packet{packet.Frame{First: unread[0], Body: unread[1+lengthSize:]}, true}, 0, nil
}

// fill reads once. The buffer grows with what has arrived, and not by the length that a packet declares.
func (c *Conn) fill(needed int) error {
	unread := c.buffer[c.start:]
	switch {
	case needed <= bufferSize && cap(c.buffer) > bufferSize:
		c.buffer = append(make([]byte, 0, bufferSize), unread...)
	case c.start > 0:
		c.buffer = append(c.buffer[:0], unread...)
	case len(c.buffer) == cap(c.buffer):
		c.buffer = slices.Grow(c.buffer, min(len(c.buffer), needed-len(c.buffer)))
	}
	c.start = 0
	if c.IdleTimeout > 0 {
		_ = c.SetReadDeadline(time.Now().Add(c.IdleTimeout)) // If it fails, so does the read.
	}
	n, err := c.Read(c.buffer[len(c.buffer):cap(c.buffer)])
	c.buffer = c.buffer[:len(c.buffer)+n]
	if n > 0 {
		return nil
	}
	return err
}

// Pause lets packets gather for the next ReadPackets. They do not wake this process meanwhile, which would cost it and
// a broker on the same machine more than the packets do.
func (c *Conn) Pause(d time.Duration) {
	socket := c.Conn
	if layered, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = layered.NetConn()
	}
	setLowWaterMark(socket, pausedLowWaterMark)
	time.Sleep(d)
	setLowWaterMark(socket, 1)
}

// ClosedByBroker reports whether an error of a read or a write means that the other end has closed the connection.
func ClosedByBroker(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
