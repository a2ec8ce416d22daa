package outbound

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// Backoff spaces out attempts that fail. The delay doubles from Min to Max, and up to half is taken off at random.
type Backoff struct {
	Min, Max time.Duration
	delay    time.Duration
}

const defaultMinDelay, defaultMaxDelay = time.Second, 30 * time.Second

// NewBackoff takes 0 for either default.
func NewBackoff(shortest, longest time.Duration) Backoff {
	longest = cmp.Or(longest, max(shortest, defaultMaxDelay))
	return Backoff{Min: cmp.Or(shortest, min(longest, defaultMinDelay)), Max: longest}
}

// Next returns the delay after another failure.
func (b *Backoff) Next() time.Duration {
	b.delay = min(max(2*b.delay, b.Min), b.Max)
	return b.delay - rand.N(b.delay/2+1)
}

// Reset is for after a success.
func (b *Backoff) Reset() { b.delay = 0 }

// Sleep waits, and reports false if ctx has ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
