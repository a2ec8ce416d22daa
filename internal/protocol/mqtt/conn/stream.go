package conn

import "net"

// A stream waits with a small buffer, and borrows a large one while reads keep filling it.
const (
	idleReadSize = 512
	maxRuns      = 64
)

// stream is the transport for any net.Conn.
type stream struct {
	conn *Conn
	nc   net.Conn
}

func (s *stream) run() {
	c, idle := s.conn, make([]byte, idleReadSize)
	for busy := false; ; {
		borrowed, buf := chunk{}, idle
		if busy {
			borrowed.data = c.hub.pool.get(largeChunk)
			buf = borrowed.data[:largeChunk]
		}
		n, err := c.readInto(buf, s.nc.Read)
		c.hub.pool.put(&borrowed)
		c.hub.afterReads()
		if err != nil {
			break
		}
		busy = n >= idleReadSize || len(c.partial) > 0
	}
	c.finish()
	s.abort()
}

func (s *stream) flush() {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writing && !c.broken && (len(c.unsent) > 0 || c.closing) {
		c.writing = true
		c.hub.open.Go(s.write)
	}
}

func (s *stream) write() {
	c := s.conn
	c.mu.Lock()
	for len(c.unsent) > 0 {
		runs := net.Buffers(c.nextWrite(make([][]byte, 0, min(len(c.unsent), maxRuns))))
		c.mu.Unlock()
		n, err := runs.WriteTo(s.nc)
		c.mu.Lock()
		c.wrote(int(n))
		if err != nil {
			// What the client sent before it went is still to be read.
			c.discardOutput()
			c.beginClose()
		}
	}
	c.writing = false
	done := c.closing && !c.broken
	c.mu.Unlock()
	if done {
		s.abort()
	}
}

func (s *stream) abort() { _ = s.nc.Close() }
