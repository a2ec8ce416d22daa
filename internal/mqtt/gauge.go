package mqtt

import "time"

const (
	// Patience is how long a full queue may hold publishers back before it sheds instead.
	Patience = 5 * time.Second
	// Headroom is how far a queue may pass its limit meanwhile. It takes the messages that were already on their
	// way when acknowledgements stopped.
	Headroom = 64 << 20
)

// Gauge decides when a queue slows its publishers, and when it sheds.
//
// Below Limit it does neither. From the moment it is full it holds acknowledgements back. If it is still full after
// Patience it lets them go and admits nothing, until it is below Limit again.
type Gauge struct {
	Limit     int64
	used      int64
	fullSince Millis // 0 while below Limit
}

// Used is the number of bytes in the queue.
func (g *Gauge) Used() int64 { return g.used }

// Full reports whether the queue has reached its limit.
func (g *Gauge) Full() bool { return g.fullSince != 0 }

// Admits reports whether the queue takes another message.
func (g *Gauge) Admits(now Millis) bool {
	return g.fullSince == 0 || g.Holds(now) && g.used < g.Limit+Headroom
}

// Holds reports whether publishers to the queue must wait for their acknowledgements.
func (g *Gauge) Holds(now Millis) bool { return g.fullSince != 0 && now < g.fullSince.Add(Patience) }

// Add counts bytes that entered the queue.
func (g *Gauge) Add(bytes int64, now Millis) {
	if g.used += bytes; g.used >= g.Limit && g.fullSince == 0 {
		g.fullSince = now
	}
}

// Remove counts bytes that left the queue.
func (g *Gauge) Remove(bytes int64) {
	if g.used -= bytes; g.used < g.Limit {
		g.fullSince = 0
	}
}
