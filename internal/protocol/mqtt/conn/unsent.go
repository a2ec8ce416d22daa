package conn

import "slices"

// The methods in this file keep the list of unsent chunks, and need c.mu.

// keptChunks is the largest list that a connection keeps for reuse once it is empty.
const keptChunks = 16

// enqueue takes the chunks over.
func (c *Conn) enqueue(chunks []chunk) {
	bytes, cost := 0, 0
	for i := range chunks {
		ch := &chunks[i]
		if c.broken || c.closing {
			c.hub.pool.put(ch)
			continue
		}
		bytes += len(ch.data)
		// For a client that is behind, many short runs would each keep a chunk. A writer may be reading the front
		// of the last one, which an append leaves as it is.
		if n := len(c.unsent); n > 0 && !c.unsent[n-1].shared && len(ch.data) <= cap(c.unsent[n-1].data)-len(c.unsent[n-1].data) {
			c.unsent[n-1].data = append(c.unsent[n-1].data, ch.data...)
			c.hub.pool.put(ch)
			continue
		}
		cost += ch.cost
		c.unsent = append(c.unsent, *ch)
	}
	c.unsentBytes.Add(int64(bytes))
	c.hub.backlog.Add(int64(cost))
}

// nextWrite appends the front of the unsent bytes to runs, as far as it has capacity.
func (c *Conn) nextWrite(runs [][]byte) [][]byte {
	for i := range min(len(c.unsent), cap(runs)) {
		runs = append(runs, c.unsent[i].data[c.unsent[i].sent:])
	}
	return runs
}

// wrote removes n bytes from the front.
func (c *Conn) wrote(n int) {
	if c.broken {
		return
	}
	c.hub.written.Add(uint64(n))
	left := c.unsentBytes.Add(int64(-n))
	done, cost := 0, 0
	for ; n > 0; done++ {
		ch := &c.unsent[done]
		taken := min(n, len(ch.data)-ch.sent)
		ch.sent += taken
		if n -= taken; ch.sent < len(ch.data) {
			break
		}
		cost += ch.cost
		c.hub.pool.put(ch)
	}
	c.hub.backlog.Add(int64(-cost))
	switch {
	case cap(c.unsent) <= keptChunks:
		c.unsent = slices.Delete(c.unsent, 0, done)
	case done == len(c.unsent):
		c.unsent = nil
	default:
		c.unsent = c.unsent[done:]
	}
	if left < congestedBytes/2 && c.wantsDrain.Load() {
		c.wantsDrain.Store(false)
		c.hub.open.Go(c.receiver.Drained) // Not inline: a client that keeps up would keep this writer for ever.
	}
}

// discardOutput drops what is unsent and all that follows. A writer may still be reading the chunks, so they do
// not go back to the pool.
func (c *Conn) discardOutput() {
	for i := range c.unsent {
		c.hub.backlog.Add(int64(-c.unsent[i].cost))
	}
	c.unsent, c.broken = nil, true
	c.unsentBytes.Store(0)
}
