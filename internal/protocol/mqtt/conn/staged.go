package conn

import "slices"

// Bounds on the output that waits for one client.
const (
	// congestedBytes is where the broker stops taking messages out of the client's queue.
	congestedBytes = 1 << 20
	// OverflowBytes is where it drops QoS 0 messages, which have no queue.
	OverflowBytes = 16 << 20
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

// AppendShared adds bytes that never change and that this many connections send, without copying them.
func (c *Conn) AppendShared(data []byte, sharers int) {
	c.seal()
	c.add(chunk{data: data, cost: len(data) / sharers, commit: c.commit, shared: true})
}

// AddBarrier keeps all that is added from now on back until a commit is on disk.
func (c *Conn) AddBarrier(commit uint64) {
	if commit > c.commit {
		c.seal()
		c.commit = commit
	}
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

// Buffered is the number of bytes that the socket has not yet taken.
func (c *Conn) Buffered() int { return len(c.Out) + c.sealedBytes + int(c.unsentBytes.Load()) }

// Congested reports whether enough output waits already. If so, the receiver's Drained will be called.
func (c *Conn) Congested() bool {
	if c.Buffered() < congestedBytes {
		return false
	}
	c.wantsDrain.Store(true)
	return c.Buffered() >= congestedBytes // The writer may have finished before it could see the flag.
}

// Overflowing reports whether the client is so far behind that QoS 0 messages must be dropped.
func (c *Conn) Overflowing() bool {
	waiting := c.Buffered()
	return waiting >= tightBytes && (waiting >= OverflowBytes || c.hub.backlog.Load() >= backlogBytes)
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
