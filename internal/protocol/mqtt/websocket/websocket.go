// Package websocket carries MQTT in the binary frames of a WebSocket connection (RFC 6455; MQTT 5, section 6).
// A connection keeps no buffer, and can stop reading anywhere in a frame, so that an event loop can serve it.
package websocket

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gobwas/ws"
)

const (
	// closeTimeout is how long Close waits to write its frame.
	closeTimeout = time.Second
	// copiedBytes is the largest payload that is copied behind its header, so that both leave in one write.
	copiedBytes = 16 << 10
)

// Acceptor turns HTTP requests into connections. The zero value is ready for use.
type Acceptor struct {
	frames sync.Pool // of *bytes.Buffer
}

// Accept answers a request for a WebSocket connection. If it fails, it has written the response. It does not check
// the request's origin.
func (a *Acceptor) Accept(w http.ResponseWriter, r *http.Request) (net.Conn, error) {
	upgrader := ws.HTTPUpgrader{Protocol: func(name string) bool { return name == "mqtt" || name == "mqttv3.1" }}
	nc, buffered, _, err := upgrader.Upgrade(r, w)
	if err != nil {
		if nc != nil {
			_ = nc.Close()
		}
		return nil, err
	}
	c := &conn{Conn: nc, acceptor: a, closeCode: ws.StatusNormalClosure}
	if early, _ := buffered.Peek(buffered.Reader.Buffered()); len(early) > 0 {
		c.early = bytes.Clone(early)
	}
	return c, nil
}

// conn is the server's end of a connection. One goroutine may read while others write.
type conn struct {
	net.Conn
	acceptor *Acceptor

	// These are the reader's.
	early        []byte // what came with the HTTP request
	header       [ws.MaxHeaderSize]byte
	headerSize   int // how much of the next header has come
	headerSource bytes.Reader
	frame        ws.Header
	left         int64  // bytes of the frame's payload that have not come
	control      []byte // the payload of a control frame so far
	fragmented   bool
	readErr      error

	writing   sync.Mutex
	closeCode ws.StatusCode
	closed    bool
}

// NetConn returns the connection that carries the frames.
func (c *conn) NetConn() net.Conn { return c.Conn }

// Read returns the payloads of binary frames. A temporary error of the connection beneath leaves it usable.
func (c *conn) Read(p []byte) (n int, err error) {
	for n == 0 && c.readErr == nil && err == nil {
		if len(c.early) > 0 {
			n = copy(p, c.early)
			c.early = c.early[n:]
		} else {
			n, err = c.Conn.Read(p)
		}
		n, c.readErr = c.unframe(p[:n])
	}
	if n == 0 && c.readErr != nil {
		return 0, c.readErr
	}
	return n, err
}

// unframe moves the payloads in data to its front, and returns their size.
func (c *conn) unframe(data []byte) (n int, err error) {
	for rest := data; len(rest) > 0 && err == nil; {
		if c.left == 0 {
			var complete bool
			if rest, complete = c.gatherHeader(rest); !complete {
				break
			}
			if err := c.beginFrame(); err != nil {
				return n, err
			}
		}
		payload := rest[:min(int64(len(rest)), c.left)]
		ws.Cipher(payload, c.frame.Mask, int((c.frame.Length-c.left)%4))
		rest, c.left = rest[len(payload):], c.left-int64(len(payload))
		if !c.frame.OpCode.IsControl() {
			n += copy(data[n:], payload)
			continue
		}
		c.control = append(c.control, payload...)
		if c.left == 0 {
			err = c.handleControl()
		}
	}
	return n, err
}

// gatherHeader takes the bytes of a frame's header from the front of data.
func (c *conn) gatherHeader(data []byte) (rest []byte, complete bool) {
	for len(data) > 0 && c.headerSize < c.wantedHeaderSize() {
		n := copy(c.header[c.headerSize:c.wantedHeaderSize()], data)
		c.headerSize, data = c.headerSize+n, data[n:]
	}
	return data, c.headerSize == c.wantedHeaderSize()
}

// wantedHeaderSize is as much as is known of the header's size, which its second byte gives (RFC 6455, section 5.2).
func (c *conn) wantedHeaderSize() int {
	size := ws.MinHeaderSize
	if c.headerSize < size {
		return size
	}
	if c.header[1]&0x80 != 0 {
		size += len(c.frame.Mask)
	}
	switch c.header[1] & 0x7f {
	case 126:
		size += 2
	case 127:
		size += 8
	}
	return size
}

func (c *conn) beginFrame() (err error) {
	c.headerSource.Reset(c.header[:c.headerSize])
	c.headerSize = 0
	state := ws.StateServerSide
	if c.fragmented {
		state |= ws.StateFragmented
	}
	if c.frame, err = ws.ReadHeader(&c.headerSource); err == nil {
		err = ws.CheckHeader(c.frame, state)
	}
	switch {
	case err != nil:
		return c.fail(ws.StatusProtocolError, fmt.Errorf("bad WebSocket frame: %w", err))
	case c.frame.OpCode == ws.OpText: // [MQTT-6.0.0-1]
		return c.fail(ws.StatusUnsupportedData, errors.New("MQTT must be sent in binary WebSocket frames"))
	case !c.frame.OpCode.IsControl():
		c.fragmented = !c.frame.Fin
	}
	c.left = c.frame.Length
	return nil
}

// fail notes the code with which Close will tell the client of an error.
func (c *conn) fail(code ws.StatusCode, err error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.closeCode = code
	return err
}

func (c *conn) handleControl() error {
	payload := c.control
	c.control = nil
	switch c.frame.OpCode {
	case ws.OpClose:
		return io.EOF
	case ws.OpPing:
		c.writing.Lock()
		defer c.writing.Unlock()
		return c.writeFrame(ws.OpPong, payload)
	default:
		return nil
	}
}

// Write sends p as one binary frame.
func (c *conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.writeFrame(ws.OpBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *conn) writeFrame(op ws.OpCode, payload []byte) error {
	if c.closed {
		return net.ErrClosed
	}
	frame, ok := c.acceptor.frames.Get().(*bytes.Buffer)
	if !ok {
		frame = new(bytes.Buffer)
	}
	defer c.acceptor.frames.Put(frame)
	frame.Reset()
	_ = ws.WriteHeader(frame, ws.Header{Fin: true, OpCode: op, Length: int64(len(payload))}) // A buffer takes everything.
	copied := min(len(payload), copiedBytes)
	frame.Write(payload[:copied])
	_, err := c.Conn.Write(frame.Bytes())
	if err == nil && copied < len(payload) {
		_, err = c.Conn.Write(payload[copied:])
	}
	return err
}

// Close sends a close frame, and does not wait for the client's.
func (c *conn) Close() error {
	_ = c.SetWriteDeadline(time.Now().Add(closeTimeout)) // It also ends a write that is stuck.
	c.writing.Lock()
	_ = c.writeFrame(ws.OpClose, binary.BigEndian.AppendUint16(nil, uint16(c.closeCode)))
	c.closed = true
	c.writing.Unlock()
	return c.Conn.Close()
}
