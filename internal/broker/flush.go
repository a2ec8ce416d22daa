package broker

import (
	"sync"

	"github.com/waybill-broker/waybill/internal/broker/conn"
	"github.com/waybill-broker/waybill/internal/store"
)

// flushBytes is how much one reader may stage before it lets go of the lock and writes. It bounds the memory that
// a wide fan-out takes, and how long others wait.
const flushBytes = 2 << 20

// pendingOutput lists the clients whose output has not been written.
type pendingOutput struct {
	dirty  []*client // have new output
	held   []*client // have output that waits for a commit
	staged int       // bytes since the last flush, in output and in queues
	owed   bool      // someone will call flush
	commit uint64    // the last for which liftHolds was asked for
	lists  sync.Pool // of *[]*conn.Conn

	flush, synced func() // the methods, bound once
}

// touch has the client's output written after the lock is released.
func (c *client) touch(tx *store.Tx) {
	if !c.dirty {
		c.markDirty(tx)
	}
}

func (c *client) markDirty(tx *store.Tx) {
	out := &c.broker.output
	c.dirty, out.dirty = true, append(out.dirty, c)
	if !out.owed {
		out.owed = true
		tx.AfterUpdate(out.flush)
	}
}

// hold keeps the client's further output back until all that is staged so far is on disk.
func (c *client) hold(tx *store.Tx) {
	if !c.conn.HoldUntil(tx.Commit()) {
		return
	}
	out := &c.broker.output
	if out.commit != tx.Commit() {
		out.commit = tx.Commit()
		tx.AfterSync(out.synced)
	}
	if c.heldUntil == 0 {
		out.held = append(out.held, c)
	}
	c.heldUntil = tx.Commit()
}

// liftHolds follows a commit.
func (b *Broker) liftHolds() {
	b.store.Update(func(tx *store.Tx) {
		synced, still := b.store.Synced(), b.output.held[:0]
		for _, c := range b.output.held {
			if c.touch(tx); c.heldUntil > synced {
				still = append(still, c)
			} else {
				c.heldUntil = 0
			}
		}
		clear(b.output.held[len(still):])
		b.output.held = still
	})
}

// abortHeld ends the connections that wait for a commit that has failed.
func (b *Broker) abortHeld() {
	b.store.Update(func(*store.Tx) {
		for _, c := range b.output.held {
			c.conn.Abort()
		}
	})
}

// flush writes to each client with new output, once. The caller does not hold the lock.
func (b *Broker) flush() {
	list, ok := b.output.lists.Get().(*[]*conn.Conn)
	if !ok {
		list = new([]*conn.Conn)
	}
	b.store.Update(func(*store.Tx) {
		out, synced := &b.output, b.store.Synced()
		for _, c := range out.dirty {
			c.dirty = false
			c.conn.Release(synced, c.closed)
			*list = append(*list, c.conn)
		}
		clear(out.dirty)
		out.dirty, out.staged, out.owed = out.dirty[:0], 0, false
	})
	for _, c := range *list {
		c.Flush()
	}
	clear(*list)
	*list = (*list)[:0]
	b.output.lists.Put(list)
}

// afterReads follows each round of reads. It waits only if the disk or the observer is far behind.
func (b *Broker) afterReads() {
	b.flush()
	b.store.Throttle()
	if b.seams.Observer != nil { // Set by Start, before there is anything to read.
		b.seams.Observer.Throttle()
	}
}
