package mqtt

// This file buffers each client's output under the lock, keeps it back for commits, and writes it outside the lock.

import (
	"sync"
	"sync/atomic"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/protocol/mqtt/conn"
)

// flushBytes is how much one reader may add to the outputs and the batch before it lets go of the lock and writes.
// It bounds the memory that a wide fan-out takes, and how long others wait.
const flushBytes = 2 << 20

// pendingOutput lists the clients whose output has not been written.
type pendingOutput struct {
	due            []*client // have new output
	waiting        []*client // have output behind a commit barrier
	bytes          int       // added since the last flush
	flushScheduled bool      // someone will call flush

	anyWaiting atomic.Bool
	lists      sync.Pool // of *[]*conn.Conn
	flush      func()    // Server.flush, bound once
}

// write adds an encoded packet to the output, unless it is over the client's Maximum Packet Size [MQTT-3.1.2-24].
func (c *client) write(encoded []byte) {
	if len(encoded) > 0 && len(encoded) <= c.peer.MaxSize {
		c.reserve(len(encoded))
		c.conn.Out = append(c.conn.Out, encoded...)
	}
}

func (c *client) writeAck(ack packet.Ack) {
	var buf [8]byte
	c.write(ack.Append(buf[:0], c.peer))
}

// reserve makes room in conn.Out for one packet.
func (c *client) reserve(size int) {
	c.conn.Reserve(size)
	if !c.flushDue {
		c.scheduleFlush()
	}
	c.server.output.bytes += size
	c.server.stats.PacketsSent++
}

// scheduleFlush has the client's output written after the lock is released.
func (c *client) scheduleFlush() {
	out := &c.server.output
	if !c.flushDue {
		c.flushDue, out.due = true, append(out.due, c)
	}
	if !out.flushScheduled {
		out.flushScheduled = true
		c.server.store.AfterUnlock(out.flush)
	}
}

// waitFor keeps the client's further output back until a commit is on disk. It does nothing for 0.
func (c *client) waitFor(commit uint64) {
	if commit > c.barrier {
		c.addBarrier(commit)
	}
}

func (c *client) addBarrier(commit uint64) {
	c.conn.AddBarrier(commit)
	if out := &c.server.output; c.barrier == 0 {
		out.waiting = append(out.waiting, c)
		out.anyWaiting.Store(true)
	}
	c.barrier = commit
}

// passBarriers follows each commit.
func (s *Server) passBarriers() {
	out := &s.output
	if !out.anyWaiting.Load() {
		return
	}
	s.store.Locked(func() {
		synced, still := s.store.Synced(), out.waiting[:0]
		for _, c := range out.waiting {
			c.scheduleFlush()
			if c.barrier > synced {
				still = append(still, c)
			} else {
				c.barrier = 0
			}
		}
		clear(out.waiting[len(still):])
		out.waiting = still
		out.anyWaiting.Store(len(still) > 0)
	})
}

// abortWaiting ends the connections that wait for a commit that has failed.
func (s *Server) abortWaiting() {
	s.store.Locked(func() {
		for _, c := range s.output.waiting {
			c.conn.Abort()
		}
	})
}

// flush writes to each client with new output, once. The caller does not hold the lock.
func (s *Server) flush() {
	out := &s.output
	list, ok := out.lists.Get().(*[]*conn.Conn)
	if !ok {
		list = new([]*conn.Conn)
	}
	s.store.Locked(func() {
		synced := s.store.Synced()
		for _, c := range out.due {
			c.flushDue = false
			c.conn.Release(synced, c.closed)
			*list = append(*list, c.conn)
		}
		clear(out.due)
		out.due, out.bytes, out.flushScheduled = out.due[:0], 0, false
	})
	for _, c := range *list {
		c.Flush()
	}
	clear(*list)
	*list = (*list)[:0]
	out.lists.Put(list)
}

// afterReads follows each round of reads. It waits only if the disk or the audit trail is far behind.
func (s *Server) afterReads() {
	s.flush()
	s.broker.Throttle()
}
