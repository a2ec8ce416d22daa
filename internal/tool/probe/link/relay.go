package link

import (
	"bytes"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

const (
	chunkSize  = 16 << 10    // a longer write counts as several
	queueLimit = 4096        // chunks on their way in one direction
	sendBuffer = time.Second // a writer blocks once it is this far ahead of the bandwidth
)

// relay is the near end of a link.
type relay struct {
	net.Conn
	profile Profile
	cut     func() // ends the link at once, with whatever is on it
	down    chan struct{}
	pumps   sync.WaitGroup
}

// chunk is one write on its way. One without data ends the link when it is due.
type chunk struct {
	data []byte
	due  time.Time
}

// Relay returns a connection that reaches far through a link with this profile, and owns far.
// The same seed and stream give the same fate to the nth write in each direction.
func Relay(far net.Conn, profile Profile, seed, stream uint64) net.Conn {
	near, inner := net.Pipe()
	r := &relay{Conn: near, profile: profile, down: make(chan struct{})}
	r.cut = sync.OnceFunc(func() {
		close(r.down)
		_ = far.Close()
		_ = inner.Close()
	})
	r.pump(inner, far, seed, 2*stream)
	r.pump(far, inner, seed, 2*stream+1)
	return r
}

// Close cuts the link and waits for its goroutines.
func (r *relay) Close() error {
	r.cut()
	r.pumps.Wait()
	return r.Conn.Close()
}

func (r *relay) pump(from, to net.Conn, seed, stream uint64) {
	queue := make(chan chunk, queueLimit)
	fate := rand.New(rand.NewPCG(seed, stream))
	r.pumps.Go(func() { r.admit(from, queue, fate) })
	r.pumps.Go(func() { r.deliver(queue, to) })
}

// admit decides when each chunk arrives, if ever.
func (r *relay) admit(from net.Conn, queue chan<- chunk, fate *rand.Rand) {
	p := r.profile
	buffer := make([]byte, chunkSize)
	var free time.Time // when the link has sent all that it has taken
	for r.sleepUntil(free.Add(-sendBuffer)) {
		n, err := from.Read(buffer)
		if now := time.Now(); free.Before(now) {
			free = now
		}
		// All three are drawn every time, so that changing one setting does not reshuffle the others.
		drop, stall, jitter := 100*fate.Float64(), 100*fate.Float64(), fate.Float64()
		if free = free.Add(p.sending(n)); stall < p.Stall {
			free = free.Add(p.StallTime)
		}
		c := chunk{due: free.Add(p.Delay + time.Duration(jitter*float64(p.Jitter)))}
		if err == nil && drop >= p.Drop {
			c.data = bytes.Clone(buffer[:n])
		}
		select {
		case queue <- c:
		case <-r.down:
		}
		if err != nil {
			return
		}
	}
}

// deliver keeps the order of chunks, whatever their jitter, as TCP does.
func (r *relay) deliver(queue <-chan chunk, to net.Conn) {
	defer r.cut()
	for {
		select {
		case c := <-queue:
			if !r.sleepUntil(c.due) || c.data == nil {
				return
			}
			if _, err := to.Write(c.data); err != nil {
				return
			}
		case <-r.down:
			return
		}
	}
}

// sleepUntil reports whether the link is still up at t.
func (r *relay) sleepUntil(t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
		return true
	case <-r.down:
		return false
	}
}
