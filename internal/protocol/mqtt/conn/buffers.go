package conn

// This file pools buffers, so that an idle connection needs none.

import "sync"

// The sizes of the pooled buffers. Most connections get one short packet at a time.
const (
	smallBuffer   = 512
	mediumBuffer  = 2 << 10
	largeBuffer   = 16 << 10
	largestBuffer = 144 << 10 // two payloads of 64 KiB with their headers
)

// bufferPool lends the buffers for output and for unread input.
type bufferPool struct{ small, medium, large, largest sync.Pool }

// get returns an empty buffer with room for size bytes.
func (p *bufferPool) get(size int) []byte {
	switch {
	case size <= smallBuffer:
		return getArray[[smallBuffer]byte](&p.small)[:0]
	case size <= mediumBuffer:
		return getArray[[mediumBuffer]byte](&p.medium)[:0]
	case size <= largeBuffer:
		return getArray[[largeBuffer]byte](&p.large)[:0]
	case size <= largestBuffer:
		return getArray[[largestBuffer]byte](&p.largest)[:0]
	}
	return make([]byte, 0, size)
}

func getArray[A any](pool *sync.Pool) *A {
	if array, ok := pool.Get().(*A); ok {
		return array
	}
	return new(A)
}

// put takes back what get returned, or nil.
func (p *bufferPool) put(b []byte) {
	b = b[:cap(b)]
	switch len(b) {
	case smallBuffer:
		p.small.Put((*[smallBuffer]byte)(b))
	case mediumBuffer:
		p.medium.Put((*[mediumBuffer]byte)(b))
	case largeBuffer:
		p.large.Put((*[largeBuffer]byte)(b))
	case largestBuffer:
		p.largest.Put((*[largestBuffer]byte)(b))
	}
}
