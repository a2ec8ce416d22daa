package conn

// This file holds what connections share, and releases the output that waits for a commit.

import (
	"sync"
	"sync/atomic"
)

// Options configure NewHub.
type Options struct {
	// Loops is the number of event loops, which are numbered from 0.
	Loops int
	// Synced returns the last commit that is on disk. Call PassBarriers each time that it has risen.
	Synced func() uint64
	// Throttle waits until paused connections may go on.
	Throttle func()
}

// Hub is what a server's connections share.
type Hub struct {
	opt     Options
	loops   loops
	buffers bufferPool
	open    sync.WaitGroup // connections, and the goroutines that serve them

	backlog        atomic.Int64 // memory of the output that sockets have not yet taken
	bytesWritten   atomic.Uint64
	packetsWritten atomic.Uint64

	outputMu  sync.Mutex // with one loop, the lock of every connection
	allLocked bool       // see LockAll

	mu      sync.Mutex
	waiting []*Conn // have output behind a barrier
	spare   []*Conn // belongs to PassBarriers
	failed  bool    // no commit will come
}

// NewHub makes a Hub. Its loops start with the first connection.
func NewHub(opt Options) *Hub { return &Hub{opt: opt} }

// LockAll is for a Hub with one loop. It locks every connection, so that Conn.Lock costs nothing until UnlockAll: taking
// a lock for each delivery is a third of the cost of a fan-out. Whoever calls this or Conn.Lock must hold one further
// lock, which for the MQTT server is the store's.
func (h *Hub) LockAll() {
	h.outputMu.Lock()
	h.allLocked = true
}

// UnlockAll undoes LockAll.
func (h *Hub) UnlockAll() {
	h.allLocked = false
	h.outputMu.Unlock()
}

// Written counts the packets that were given to sockets, and the bytes that those have taken.
func (h *Hub) Written() (packets, bytes uint64) {
	return h.packetsWritten.Load(), h.bytesWritten.Load()
}

// PassBarriers has the output written that waited for a commit which is now on disk. Call it from one goroutine.
func (h *Hub) PassBarriers() {
	h.mu.Lock()
	waiting := h.waiting
	h.waiting = h.spare
	h.mu.Unlock()
	for _, c := range waiting {
		c.mu.Lock()
		c.waiting = h.await(c)
		c.scheduleFlush()
		c.mu.Unlock()
	}
	clear(waiting)
	h.spare = waiting[:0]
}

// await lists a connection for PassBarriers, and reports false if its barrier needs no waiting. The caller holds c.mu.
func (h *Hub) await(c *Conn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case c.barrier <= h.opt.Synced():
		return false
	case h.failed:
		c.transport.abort()
	default:
		h.waiting = append(h.waiting, c)
	}
	return true
}

// AbortWaiting ends the connections that wait for a commit, now or later, since the disk has failed.
func (h *Hub) AbortWaiting() {
	h.mu.Lock()
	waiting := h.waiting
	h.waiting, h.failed = nil, true
	h.mu.Unlock()
	for _, c := range waiting {
		c.mu.Lock()
		c.transport.abort()
		c.mu.Unlock()
	}
}

// Close waits for every connection to end, and stops the loops.
func (h *Hub) Close() {
	h.open.Wait()
	h.loops.stop()
}
