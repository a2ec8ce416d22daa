package conn

// This file keeps a connection's output in order, from when it is added until the socket has taken it.

import (
	"slices"
	"sync/atomic"
	"time"
)

// Bounds on the output that waits for one client.
const (
	// congestedBytes is where the broker stops taking messages out of the client's queue, until half of it has left.
	congestedBytes = 1 << 20
	// OverflowBytes is where it drops QoS 0 messages, which have no queue.
	OverflowBytes = 16 << 20
	// While all connections together hold more than backlogBytes, it drops them from tightBytes on.
	backlogBytes = 256 << 20
	tightBytes   = 64 << 10

	// urgentTimeout is the longest that an urgent packet waits for the disk.
	urgentTimeout = 200 * time.Millisecond
	// keptChunks is the longest list that a connection keeps for reuse once it is empty.
	keptChunks = 16
	// maxRuns is the most chunks in one write.
	maxRuns = 64
)

// output is what a connection has not yet written.
type output struct {
	chunks   []chunk
	buffered int    // bytes
	packets  int    // added since the last write
	barrier  uint64 // the commit that further output waits for

	flushDue  bool // the transport has been told of the output
	waiting   bool // the Hub will tell it, once barrier is on disk
	urgent    bool // a timer runs for an urgent chunk
	closing   bool // the connection closes once the output has left
	broken    bool // output is discarded
	congested atomic.Bool
	deadline  *time.Timer // of a closing connection
}

// chunk is a run of output. One whose barrier differs from that of the chunk before it starts with a packet.
type chunk struct {
	data    []byte
	sent    int    // how much of data the socket has taken
	cost    int    // its share of the hub's backlog
	barrier uint64 // it may leave once this commit is on disk
	shared  bool   // its bytes are not the connection's own
	urgent  bool
}

// Lock is for the methods that say so, and may guard state of the caller's that goes with the output.
func (c *Conn) Lock() {
	if !c.hub.allLocked {
		c.mu.Lock()
	}
}

// Unlock undoes Lock.
func (c *Conn) Unlock() {
	if !c.hub.allLocked {
		c.mu.Unlock()
	}
}

// Extend adds a packet of size bytes. The caller holds the lock until it has appended them to the result.
func (c *Conn) Extend(size int) []byte {
	c.packets++
	c.count(size)
	if len(c.chunks) > 0 {
		last := &c.chunks[len(c.chunks)-1]
		if n := len(last.data); last.barrier == c.barrier && size <= cap(last.data)-n {
			last.data = last.data[:n+size]
			return last.data[n:n]
		}
	}
	// A buffer is a few times what waits already, so that a burst takes few and a lone packet a small one.
	data := c.hub.buffers.get(max(size, min(4*(c.buffered-size), largeBuffer)))
	ch := chunk{data: data[:size], barrier: c.barrier}
	if cap(data) > mediumBuffer {
		ch.cost = cap(data)
	}
	c.addChunk(ch)
	return data
}

// AppendShared completes a packet with bytes that never change, and that so many connections send, without copying
// them. The caller holds the lock.
func (c *Conn) AppendShared(data []byte, sharers int) {
	c.count(len(data))
	c.addChunk(chunk{data: slices.Clip(data), cost: len(data) / sharers, barrier: c.barrier, shared: true})
}

// AppendUrgent adds a packet, which never changes, that promises nothing. It keeps its place while the disk is quick,
// and otherwise overtakes the output that waits for the disk. The caller holds the lock.
func (c *Conn) AppendUrgent(packet []byte) {
	if !c.waiting || c.urgent {
		copy(c.Extend(len(packet))[:len(packet)], packet)
		return
	}
	c.packets++
	c.count(len(packet))
	c.addChunk(chunk{data: slices.Clip(packet), barrier: c.barrier, shared: true, urgent: true})
	c.urgent = true
	time.AfterFunc(urgentTimeout, c.promoteUrgent)
}

func (c *Conn) promoteUrgent() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.urgent = false
	synced := c.hub.opt.Synced()
	from := slices.IndexFunc(c.chunks, func(ch chunk) bool { return ch.urgent && ch.barrier > synced })
	if from < 0 {
		return
	}
	urgent, to := c.chunks[from], slices.IndexFunc(c.chunks, func(ch chunk) bool { return ch.barrier > synced })
	copy(c.chunks[to+1:from+1], c.chunks[to:from])
	urgent.barrier = 0
	c.chunks[to] = urgent
	c.scheduleFlush()
}

func (c *Conn) count(size int) {
	c.buffered += size
	if c.buffered >= congestedBytes && !c.congested.Load() {
		c.congested.Store(true)
	}
	if !c.flushDue && !c.waiting {
		c.scheduleFlush()
	}
}

func (c *Conn) addChunk(ch chunk) {
	if c.broken {
		c.buffered = 0
		return
	}
	if ch.cost > 0 {
		c.hub.backlog.Add(int64(ch.cost))
	}
	c.chunks = append(c.chunks, ch)
}

func (c *Conn) scheduleFlush() {
	if !c.flushDue && !c.broken {
		c.flushDue = true
		c.transport.scheduleFlush()
	}
}

// AddBarrier keeps all that is added from now on back until a commit is on disk. The caller holds the lock.
func (c *Conn) AddBarrier(commit uint64) {
	if commit > c.barrier {
		c.barrier = commit
		c.waiting = c.waiting || c.hub.await(c)
	}
}

// CloseAfterOutput closes the connection once all of its output has left. The caller holds the lock.
func (c *Conn) CloseAfterOutput() {
	c.closing = true
	c.scheduleFlush()
}

// Buffered is the number of bytes that the socket has not yet taken. The caller holds the lock.
func (c *Conn) Buffered() int { return c.buffered }

// Overflowing reports whether the client is so far behind that QoS 0 messages must be dropped. The caller holds the lock.
func (c *Conn) Overflowing() bool {
	return c.buffered >= tightBytes && (c.buffered >= OverflowBytes || c.hub.backlog.Load() >= backlogBytes)
}

// Congested reports whether enough output waits already. If so, the receiver's Drained will be called.
func (c *Conn) Congested() bool { return c.congested.Load() }

// The methods below are the writer's, which holds c.mu for each.

// nextWrite appends to runs the front of the output that waits for no commit, up to limit bytes.
func (c *Conn) nextWrite(runs [][]byte, limit int) [][]byte {
	synced := c.hub.opt.Synced()
	if c.closing && c.barrier <= synced && c.deadline == nil && !c.broken {
		c.abortAfter(lingerTimeout)
	}
	for i := 0; i < min(len(c.chunks), maxRuns) && limit > 0 && c.chunks[i].barrier <= synced; i++ {
		run := c.chunks[i].data[c.chunks[i].sent:]
		run = run[:min(len(run), limit)]
		runs, limit = append(runs, run), limit-len(run)
	}
	return runs
}

// wrote removes n bytes from the front, and reports whether the receiver's Drained is due.
func (c *Conn) wrote(n int) (drained bool) {
	if c.broken {
		return false
	}
	c.buffered -= n
	done, cost := 0, 0
	for ; n > 0; done++ {
		ch := &c.chunks[done]
		taken := min(n, len(ch.data)-ch.sent)
		ch.sent, n = ch.sent+taken, n-taken
		if ch.sent < len(ch.data) {
			break
		}
		cost += ch.cost
		if !ch.shared {
			c.hub.buffers.put(ch.data)
		}
		*ch = chunk{}
	}
	if cost > 0 {
		c.hub.backlog.Add(int64(-cost))
	}
	switch {
	case cap(c.chunks) <= keptChunks:
		c.chunks = slices.Delete(c.chunks, 0, done)
	case done == len(c.chunks):
		c.chunks = nil
	default:
		c.chunks = c.chunks[done:]
	}
	return c.buffered < congestedBytes/2 && c.congested.Load() && c.congested.Swap(false)
}

// takePacketCount returns the number of packets that were added since the last call.
func (c *Conn) takePacketCount() (n uint64) {
	n, c.packets = uint64(c.packets), 0
	return n
}

// doneClosing reports whether a closing connection has written all that it will.
func (c *Conn) doneClosing() bool { return c.closing && c.deadline != nil && len(c.chunks) == 0 }

func (c *Conn) abortAfter(timeout time.Duration) {
	if c.deadline != nil {
		c.deadline.Stop()
	}
	c.deadline = time.AfterFunc(timeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.transport.abort()
	})
}

// discardOutput drops what is unsent and all that follows. A writer may still be reading the chunks, so they do
// not go back to the pool.
func (c *Conn) discardOutput() {
	for i := range c.chunks {
		c.hub.backlog.Add(int64(-c.chunks[i].cost))
	}
	c.chunks, c.buffered, c.broken = nil, 0, true
}
