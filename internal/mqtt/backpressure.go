package mqtt

import "time"

const (
	// BackpressureTimeout is how long a full queue may throttle its publishers before it drops messages instead.
	BackpressureTimeout = 5 * time.Second
	// Headroom is how far a queue may pass its limit meanwhile. It takes the messages that were already on their
	// way when acknowledgements stopped.
	Headroom = 64 << 20
)

// Backpressure decides when a queue throttles its publishers, and when it drops their messages.
//
// Below Limit it does neither. From the moment that it is full, acknowledgements wait. If it is still full after
// BackpressureTimeout they are sent, and the queue admits nothing until it is below Limit again.
type Backpressure struct {
	Limit     int64
	used      int64
	fullSince Millis // 0 while below Limit
}

// Used is the number of bytes in the queue.
func (b *Backpressure) Used() int64 { return b.used }

// Full reports whether the queue has reached its limit.
func (b *Backpressure) Full() bool { return b.fullSince != 0 }

// Admits reports whether the queue takes another message.
func (b *Backpressure) Admits(now Millis) bool {
	return b.fullSince == 0 || b.Throttles(now) && b.used < b.Limit+Headroom
}

// Throttles reports whether publishers to the queue must wait for their acknowledgements.
func (b *Backpressure) Throttles(now Millis) bool {
	return b.fullSince != 0 && now < b.fullSince.Add(BackpressureTimeout)
}

// Add counts bytes that entered the queue.
func (b *Backpressure) Add(bytes int64, now Millis) {
	b.used += bytes
	if b.used >= b.Limit && b.fullSince == 0 {
		b.fullSince = now
	}
}

// Remove counts bytes that left the queue.
func (b *Backpressure) Remove(bytes int64) {
	b.used -= bytes
	if b.used < b.Limit {
		b.fullSince = 0
	}
}
