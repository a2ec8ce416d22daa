package replica

// A connection between two replicas is TLS 1.3, in which both prove the node's key. It carries frames:
//
//	kind(1)  size(4)  payload
//
// Each end begins with a greeting, as JSON. The dialler's says what the connection is for. A link then carries Raft's
// messages and reports; snapshot.go and admin.go describe the other two purposes.

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	frameJSON byte = 1 + iota
	frameRaft

	frameHeaderBytes = 5
	maxFrameBytes    = 4 * maxMessageBytes
	bufferBytes      = 64 << 10
	// linkTimeout is for a handshake, and for a read or a write that makes no progress. A link is never silent that long.
	linkTimeout = 3 * time.Second
)

type purpose string

const (
	forLink     purpose = "link"
	forSnapshot purpose = "snapshot"
	forCommand  purpose = "command"
	forProbe    purpose = "probe" // only the greetings
)

type conn struct {
	socket   *timedConn
	in       *bufio.Reader
	out      *bufio.Writer
	inFrame  []byte
	outFrame []byte
	peer     greeting
	close    func()
}

// timedConn fails a read or a write that makes no progress.
type timedConn struct {
	net.Conn
	timeout time.Duration
}

func (c *timedConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.timeout)) // It fails only if the read will.
	return c.Conn.Read(p)
}

func (c *timedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.timeout)) // Likewise.
	return c.Conn.Write(p)
}

// setTimeout is for a connection that one goroutine uses.
func (c *conn) setTimeout(timeout time.Duration) { c.socket.timeout = timeout }

// dial returns a greeted connection, which is closed when ctx ends.
func (g *Group) dial(ctx context.Context, address string, purpose purpose) (*conn, error) {
	socket, err := (&net.Dialer{Timeout: linkTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return g.handshake(ctx, socket, tls.Client, purpose)
}

// handshake closes the socket if it fails. The accepting end has no purpose.
func (g *Group) handshake(ctx context.Context, socket net.Conn, secure func(net.Conn, *tls.Config) *tls.Conn, purpose purpose) (*conn, error) {
	c := &conn{socket: &timedConn{socket, linkTimeout}}
	secured := secure(c.socket, g.opt.TLS)
	c.in, c.out = bufio.NewReaderSize(secured, bufferBytes), bufio.NewWriterSize(secured, bufferBytes)
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	c.close = func() {
		stop()
		_ = socket.Close()
	}
	limited, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	err := secured.HandshakeContext(limited)
	if err == nil {
		err = g.greet(c, purpose)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) writeFrame(kind byte, payload []byte) error {
	_, _ = c.out.Write(binary.BigEndian.AppendUint32(append(c.out.AvailableBuffer(), kind), uint32(len(payload)))) // The next write reports an error.
	_, err := c.out.Write(payload)
	return err
}

// readFrame returns a payload that is valid until the next call.
func (c *conn) readFrame() (kind byte, payload []byte, err error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxFrameBytes {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit", size)
	}
	if cap(c.inFrame) < int(size) {
		c.inFrame = make([]byte, size)
	}
	_, err = io.ReadFull(c.in, c.inFrame[:size])
	return header[0], c.inFrame[:size], err
}

// writeMessage does not flush.
func (c *conn) writeMessage(m *pb.Message) (err error) {
	if c.outFrame, err = (proto.MarshalOptions{}).MarshalAppend(c.outFrame[:0], m); err != nil {
		return err
	}
	return c.writeFrame(frameRaft, c.outFrame)
}

func (c *conn) readMessage() (*pb.Message, error) {
	_, payload, err := c.readFrame()
	if err != nil {
		return nil, err
	}
	m := new(pb.Message)
	return m, proto.Unmarshal(payload, m)
}

func writeJSON[T any](c *conn, value T) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return errors.Join(c.writeFrame(frameJSON, payload), c.out.Flush())
}

func readJSON[T any](c *conn) (value T, err error) {
	_, payload, err := c.readFrame()
	if err == nil {
		err = json.Unmarshal(payload, &value)
	}
	return value, err
}
