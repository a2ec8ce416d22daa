package conn

import "slices"

// Bounds on the output that waits for one client.
const (
	// crowdedBytes is where the broker stops taking messages out of the client's queue.
	crowdedBytes = 1 << 20
	// SheddingBytes is where it drops QoS 0 messages, which have no queue.
	SheddingBytes = 16 << 20
	// While all connections together hold more than backlogBytes, it drops them from tightBytes on.
	backlogBytes = 256 << 20
	tightBytes   = 64 << 10
)

// staged is output that has not been let go yet. The methods in this file need the broker's lock.
type staged struct {
	// Out is the open chunk. Append packets to it after Reserve.
	Out []byte

	commit      uint64 // that Out waits for
	sealed      []chunk
	sealedBytes int
}

// Reserve makes room in Out for size more bytes.
func (c *Conn) Reserve(size int) {
	if cap(c.Out)-len(c.Out) < size {
		c.grow(size)
	}
}

func (c *Conn) grow(size int) {
	if len(c.Out) > 0 {
		size = max(size, largeChunk)
	}
	c.seal()
	c.Out = c.hub.pool.get(size)
}

// Share adds bytes that never change and that this many connections send, without copying them.
func (c *Conn) Share(data []byte, sharers int) {
	c.seal()
	c.add(chunk{data: data, cost: len(data) / sharers, commit: c.commit, shared: true})
}

// HoldUntil keeps all that is added from now on back until a commit is on disk. It reports whether that is news.
func (c *Conn) HoldUntil(commit uint64) bool {
	if c.commit >= commit {
		return false
	}
	c.seal()
	c.commit = commit
	return true
}

func (c *Conn) seal() {
	if len(c.Out) > 0 {
		c.add(chunk{data: c.Out, cost: cap(c.Out), commit: c.commit})
	}
	c.Out = nil
}

func (c *Conn) add(ch chunk) {
	c.sealed = append(c.sealed, ch)
	c.sealedBytes += len(ch.data)
}

// Waiting is the number of bytes that the socket has not yet taken.
func (c *Conn) Waiting() int { return len(c.Out) + c.sealedBytes + int(c.unsentBytes.Load()) }

// Crowded reports whether enough output waits already. If so, the receiver's Drained will be called.
func (c *Conn) Crowded() bool {
	if c.Waiting() < crowdedBytes {
		return false
	}
	c.wantsDrain.Store(true)
	return c.Waiting() >= crowdedBytes // The writer may have finished before it could see the flag.
}

// Shedding reports whether the client is so far behind that QoS 0 messages must be dropped.
func (c *Conn) Shedding() bool {
	waiting := c.Waiting()
	return waiting >= tightBytes && (waiting >= SheddingBytes || c.hub.backlog.Load() >= backlogBytes)
}

// Release lets go of the output that waits for no commit after synced. With last set, the connection closes once
// all of it has been let go and written. Call Flush afterwards, without the broker's lock.
func (c *Conn) Release(synced uint64, last bool) {
	if c.commit <= synced {
		c.seal()
	}
	n := 0
	for n < len(c.sealed) && c.sealed[n].commit <= synced {
		c.sealedBytes -= len(c.sealed[n].data)
		n++
	}
	c.mu.Lock()
	c.enqueue(c.sealed[:n])
	if last && c.commit <= synced {
		c.beginClose()
	}
	c.mu.Unlock()
	c.sealed = slices.Delete(c.sealed, 0, n)
}
