// Package conn moves bytes between sockets and the MQTT server with as few system calls as it can.
//
// On Linux each connection belongs to one event loop, which makes all of its reads and writes, also through TLS and
// WebSocket. An idle connection has no goroutine and no buffer, and all that one round produced for a client leaves in
// one write. Elsewhere, and for a net.Conn that is no socket, a connection is a stream: it has a goroutine that reads
// and, while there is output, one that writes. Adding output never waits for the network.
//
// Locks are taken in the order Conn.mu, then the Hub's or a loop's. None is held across a read, a write or a call to a Receiver.
package conn

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A closing connection has lingerTimeout to accept its last bytes, and then closeTimeout to close its own end.
	lingerTimeout = 2 * time.Second
	closeTimeout  = 200 * time.Millisecond
	// NoLoop is the loop number of a stream.
	NoLoop = -1
)

// Next is what a connection does after a Receive.
type Next int

const (
	// Read means that every whole packet was taken.
	Read Next = iota
	// Yield means that Receive wants the rest again, once the other connections have had a turn.
	Yield
	// Pause means the same, but only once Options.Throttle has returned.
	Pause
)

// Receiver is the server's end of one connection. Its methods are given the number of the loop that calls them.
type Receiver interface {
	// Receive takes whole packets from the front of data, which is on loan, and returns their size.
	Receive(loop int, data []byte) (used int, next Next)
	// Drained is called when the connection is no longer Congested.
	Drained(loop int)
	// ConnectionEnded is called once, after the last Receive.
	ConnectionEnded()
}

// transport is a loop's socket or a stream.
type transport interface {
	// run reads until the connection ends and then calls finish. It may return at once and leave that to a loop.
	run()
	// scheduleFlush sees to it that the output is written. It does not wait. The caller holds Conn.mu.
	scheduleFlush()
	// abort ends the connection, which makes the reader finish. It does not wait. The caller holds Conn.mu.
	abort()
	// hasInput reports whether the socket is known to have bytes that were not read. The caller holds Conn.mu.
	hasInput() bool
}

// Conn is one client's connection.
type Conn struct {
	mu     *sync.Mutex // ownMu, or with one loop the Hub's
	ownMu  sync.Mutex
	output // guarded by mu

	hub       *Hub
	receiver  Receiver
	transport transport
	unread    []byte // what Receive has not taken; the reader's alone
	paused    atomic.Bool
}

// New takes over a connection. early is what has been read from it already. The caller must go on to call Run.
func (h *Hub) New(nc net.Conn, early []byte, receiver Receiver) *Conn {
	h.open.Add(1)
	c := &Conn{hub: h, receiver: receiver}
	c.mu = &c.ownMu
	if h.opt.Loops == 1 {
		c.mu = &h.outputMu
	}
	c.keepUnread(early)
	c.transport = h.loops.adopt(c, nc)
	if c.transport == nil {
		c.transport = &stream{conn: c, nc: nc}
	}
	return c
}

// Run feeds the receiver. It returns when the connection has ended, or as soon as a loop has taken it over.
func (c *Conn) Run() { c.transport.run() }

// HasInput reports whether the client has sent something that the server has not got round to.
func (c *Conn) HasInput() bool {
	c.Lock()
	defer c.Unlock()
	return c.paused.Load() || c.transport.hasInput()
}

// readAndReceive reads once, with buf as the working space, and gives the receiver what has come. A large packet is
// gathered as its bytes arrive, so a declared length costs nothing until they do.
func (c *Conn) readAndReceive(loop int, buf []byte, read func([]byte) (int, error)) (n int, next Next, err error) {
	kept := len(c.unread)
	if kept > len(buf)/2 {
		c.growUnread(len(buf))
		buf = c.unread[:kept+len(buf)]
	} else {
		copy(buf, c.unread)
	}
	n, err = read(buf[kept:])
	if n > 0 {
		next = c.receive(loop, buf[:kept+n])
	}
	return n, next, err
}

// receive gives the receiver data, which begins with the bytes of c.unread, and keeps what is left.
func (c *Conn) receive(loop int, data []byte) Next {
	used, next := c.receiver.Receive(loop, data)
	c.keepUnread(data[used:])
	return next
}

// keepUnread makes rest, which may lie within c.unread, all that is unread.
func (c *Conn) keepUnread(rest []byte) {
	old := c.unread
	switch {
	case len(rest) == 0:
		c.unread = nil
	case cap(old) > 0 && &rest[0] == &old[:1][0]:
		c.unread = old[:len(rest)]
		return
	case len(rest) <= cap(old) && cap(old) <= largestBuffer:
		c.unread = append(old[:0], rest...)
		return
	default:
		c.unread = append(c.hub.buffers.get(len(rest)), rest...)
	}
	c.hub.buffers.put(old)
}

// growUnread makes room for so many more bytes. It doubles, so that a large packet is copied only twice in all.
func (c *Conn) growUnread(room int) {
	if old := c.unread; cap(old)-len(old) < room {
		c.unread = append(c.hub.buffers.get(2*len(old)+room), old...)
		c.hub.buffers.put(old)
	}
}

// finish is the reader's last act.
func (c *Conn) finish() {
	c.mu.Lock()
	c.discardOutput()
	if c.deadline != nil {
		c.deadline.Stop()
	}
	c.mu.Unlock()
	c.keepUnread(nil)
	c.receiver.ConnectionEnded()
	c.hub.open.Done()
}
