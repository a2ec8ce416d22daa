// Package conn moves bytes between sockets and the broker with as few system calls as it can.
//
// On Linux, plain TCP connections are read by a few pollers: an idle connection has no goroutine and no buffer, and
// all that one round of reads produced for a client leaves in one write. Other connections, such as TLS and
// WebSocket, have a goroutine that reads and, while there is output, one that writes. No write makes a caller wait.
package conn

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A closing connection has lingerTimeout to accept its last bytes, and then closeTimeout to close its own end.
const (
	lingerTimeout = 2 * time.Second
	closeTimeout  = 200 * time.Millisecond
)

// Receiver is the broker's end of one connection. Its methods are called with no lock held.
type Receiver interface {
	// Receive takes the whole packets at the front of data, which is on loan, and returns their size.
	Receive(data []byte) int
	// Drained follows a call of Congested that returned true, once there is room again.
	Drained()
	// ConnectionEnded is called once, after the last Receive.
	ConnectionEnded()
}

// Hub is what a broker's connections share.
type Hub struct {
	afterReads func()
	pollers    pollers
	pool       chunkPool
	open       sync.WaitGroup

	backlog atomic.Int64 // memory of the output that sockets have not yet taken
	written atomic.Uint64
}

// NewHub makes a Hub. afterReads is called after each round of Receive calls, and may wait.
func NewHub(afterReads func()) *Hub { return &Hub{afterReads: afterReads} }

// BytesWritten counts what sockets have taken.
func (h *Hub) BytesWritten() uint64 { return h.written.Load() }

// Close waits for every connection to end, and stops the pollers.
func (h *Hub) Close() {
	h.open.Wait()
	h.pollers.stop()
}

// transport is a socket of either kind.
type transport interface {
	// run reads until the connection ends and then calls finish. It may return at once and leave that to a poller.
	run()
	// flush writes the unsent chunks, or sees to it that they will be, without waiting.
	flush()
	// abort ends the connection, which makes the reader finish.
	abort()
}

// Conn is one client's connection.
type Conn struct {
	hub      *Hub
	receiver Receiver
	socket   transport
	partial  []byte // the start of a packet; the reader's alone

	staged // guarded by the broker's lock

	unsentBytes atomic.Int64
	wantsDrain  atomic.Bool

	mu       sync.Mutex // taken after the broker's lock, and never held across a read or a write
	unsent   []chunk
	writing  bool // a goroutine is writing the front of unsent
	closing  bool // close when unsent is empty
	broken   bool // output is discarded
	deadline *time.Timer
}

// New takes over a connection. The caller must go on to call Run.
func (h *Hub) New(nc net.Conn, receiver Receiver) *Conn {
	h.open.Add(1)
	c := &Conn{hub: h, receiver: receiver}
	if c.socket = h.pollers.adopt(c, nc); c.socket == nil {
		c.socket = &stream{conn: c, nc: nc}
	}
	return c
}

// Run feeds the receiver, first with early: bytes that were read before New. It returns when the connection has
// ended, or as soon as a poller has taken it over.
func (c *Conn) Run(early []byte) {
	if len(early) > 0 {
		c.receive(early)
		c.hub.afterReads()
	}
	c.socket.run()
}

// Flush starts to write what Release has let go.
func (c *Conn) Flush() { c.socket.flush() }

// Abort ends the connection without waiting for its output.
func (c *Conn) Abort() { go c.socket.abort() } // Closing a TLS connection can wait.

// receive hands over data, which must begin with the bytes of c.partial, and keeps what is left.
func (c *Conn) receive(data []byte) {
	rest := data[c.receiver.Receive(data):]
	switch {
	case len(rest) == 0:
		c.partial = nil
	case len(rest) < cap(c.partial)/4:
		c.partial = append([]byte(nil), rest...) // Let go of the room that a large packet took.
	case len(rest) != len(c.partial) || &rest[0] != &c.partial[0]:
		c.partial = append(c.partial[:0], rest...)
	}
}

// readInto reads once, with buf as the working space, and hands over what came. A large packet is gathered as its
// bytes arrive, so a declared length costs nothing until they do.
func (c *Conn) readInto(buf []byte, read func([]byte) (int, error)) (int, error) {
	kept := 0
	if len(c.partial) <= len(buf)/2 {
		kept = copy(buf, c.partial)
	}
	n, err := read(buf[kept:])
	switch {
	case n <= 0:
	case kept == len(c.partial):
		c.receive(buf[:kept+n])
	default:
		c.partial = append(c.partial, buf[:n]...)
		c.receive(c.partial)
	}
	return n, err
}

// finish is the reader's last act.
func (c *Conn) finish() {
	c.mu.Lock()
	c.discardOutput()
	if c.deadline != nil {
		c.deadline.Stop()
	}
	c.closing = true
	c.mu.Unlock()
	c.partial = nil
	c.receiver.ConnectionEnded()
	c.hub.open.Done()
}

// beginClose lets the unsent bytes leave, for at most lingerTimeout. The caller holds c.mu.
func (c *Conn) beginClose() {
	if !c.closing {
		c.closing = true
		c.deadline = time.AfterFunc(lingerTimeout, c.socket.abort)
	}
}
