package link

import (
	"bytes"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkSize  = 16 << 10    // a longer write counts as several
	queueLimit = 4096        // chunks on their way in one direction
	sendBuffer = time.Second // a writer blocks once it is this far ahead of the bandwidth
)

// Relay is the near end of a link.
type Relay struct {
	net.Conn
	profile   Profile
	datagrams bool         // a write that is lost leaves the link up
	dropping  atomic.Bool  // see StartDropping
	lifetime  int64        // in writes, once it is dropping
	untilDrop atomic.Int64 // writes, in either direction; the one that brings it to zero is lost
	cut       func()       // ends the link at once, with whatever is on it
	down      chan struct{}
	pumps     sync.WaitGroup
}

// chunk is one write on its way. One without data ends the link when it is due.
type chunk struct {
	data []byte
	due  time.Time
}

// NewRelay returns a connection that reaches far through a link with this profile, and owns far.
// The same seed and stream give the same fate to the nth write.
func NewRelay(far net.Conn, profile Profile, seed, stream uint64) *Relay {
	return newRelay(far, profile, seed, stream, false)
}

// NewDatagramRelay is NewRelay for a UDP socket. Each write is one datagram, which is lost by itself.
func NewDatagramRelay(far net.Conn, profile Profile, seed, stream uint64) *Relay {
	return newRelay(far, profile, seed, stream, true)
}

func newRelay(far net.Conn, profile Profile, seed, stream uint64, datagrams bool) *Relay {
	near, inner := net.Pipe()
	r := &Relay{Conn: near, profile: profile, datagrams: datagrams, down: make(chan struct{})}
	r.cut = sync.OnceFunc(func() {
		close(r.down)
		_ = far.Close()
		_ = inner.Close()
	})
	source := rand.New(rand.NewPCG(seed, stream))
	if profile.Drop > 0 && !datagrams {
		// An even spread up to twice the mean, not a throw for each write, so that a short run cannot escape by luck.
		longest := min(2*100/profile.Drop-1, math.MaxInt32)
		r.lifetime = 1 + int64(source.Float64()*longest)
	}
	r.pump(inner, far, source)
	r.pump(far, inner, source)
	return r
}

// StartDropping is for when the handshakes are over. Until then no write is lost.
func (r *Relay) StartDropping() {
	r.untilDrop.Store(r.lifetime)
	r.dropping.Store(true)
}

// Close cuts the link and waits for its goroutines.
func (r *Relay) Close() error {
	r.cut()
	r.pumps.Wait()
	return r.Conn.Close()
}

func (r *Relay) pump(from, to net.Conn, source *rand.Rand) {
	queue := make(chan chunk, queueLimit)
	fate := rand.New(rand.NewPCG(source.Uint64(), source.Uint64()))
	r.pumps.Go(func() { r.admit(from, queue, fate) })
	r.pumps.Go(func() { r.deliver(queue, to) })
}

// admit decides when each chunk arrives, if ever.
func (r *Relay) admit(from net.Conn, queue chan<- chunk, fate *rand.Rand) {
	p := r.profile
	buffer := make([]byte, chunkSize)
	var free, thaw time.Time // when the link has sent all that it has taken, and when its last stall ends
	for r.sleepUntil(free.Add(-sendBuffer)) {
		n, err := from.Read(buffer)
		now := time.Now()
		if free.Before(now) {
			free = now
		}
		// Both are drawn every time, so that changing one setting does not reshuffle the other.
		stall, jitter := 100*fate.Float64(), fate.Float64()
		if free = free.Add(p.sending(n)); stall < p.Stall && !now.Before(thaw) {
			free = free.Add(p.StallTime)
			thaw = free
		}
		if r.datagrams && 100*fate.Float64() < p.Drop && r.dropping.Load() && err == nil {
			continue
		}
		c := chunk{due: free.Add(p.Delay + time.Duration(jitter*float64(p.Jitter)))}
		if err == nil && r.untilDrop.Add(-1) != 0 {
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
func (r *Relay) deliver(queue <-chan chunk, to net.Conn) {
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
func (r *Relay) sleepUntil(t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
		return true
	case <-r.down:
		return false
	}
}
