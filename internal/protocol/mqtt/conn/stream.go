package conn

// This file serves a connection with goroutines, where there is no event loop for it.

import (
	"math"
	"net"
)

// stream is the transport for any net.Conn.
type stream struct {
	conn *Conn
	nc   net.Conn

	// Guarded by conn.mu.
	writing bool // a goroutine is writing
	aborted bool
}

// run waits with a small buffer, and borrows a large one while reads keep filling it.
func (s *stream) run() {
	c, idle := s.conn, make([]byte, smallBuffer)
	if len(c.unread) > 0 {
		s.receiveRest(Yield)
	}
	for busy := false; ; {
		buf := idle
		if busy {
			buf = c.hub.buffers.get(largeBuffer)[:largeBuffer]
		}
		n, next, err := c.readAndReceive(NoLoop, buf, s.nc.Read)
		if busy {
			c.hub.buffers.put(buf)
		}
		s.receiveRest(next)
		if err != nil {
			break
		}
		busy = n >= len(idle) || len(c.unread) > 0
	}
	c.finish()
	_ = s.nc.Close()
}

func (s *stream) receiveRest(next Next) {
	for c := s.conn; next != Read; next = c.receive(NoLoop, c.unread) {
		if next == Pause {
			c.paused.Store(true)
			c.hub.opt.Throttle()
			c.paused.Store(false)
		}
	}
}

func (s *stream) scheduleFlush() {
	if !s.writing {
		s.writing = true
		s.conn.hub.open.Go(s.write)
	}
}

func (s *stream) write() {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		c.flushDue = false
		runs := net.Buffers(c.nextWrite(nil, math.MaxInt))
		if len(runs) == 0 {
			break
		}
		c.hub.packetsWritten.Add(c.takePacketCount())
		c.mu.Unlock()
		n, err := runs.WriteTo(s.nc)
		c.hub.bytesWritten.Add(uint64(n))
		c.mu.Lock()
		if c.wrote(int(n)) {
			c.hub.open.Go(func() { c.receiver.Drained(NoLoop) })
		}
		if err != nil && !c.broken {
			c.discardOutput()
			c.abortAfter(lingerTimeout) // What the client sent before it went is still to be read.
		}
	}
	s.writing = false
	if c.doneClosing() && !c.broken {
		s.abort()
	}
}

func (s *stream) abort() {
	if !s.aborted {
		s.aborted = true
		go s.nc.Close() // The reader sees the end. Closing a TLS connection can wait.
	}
}

func (*stream) hasInput() bool { return false }
