package conn

import "sync"

// A connection's first chunk is small, because most get one short packet at a time.
const (
	smallChunk = 512
	largeChunk = 16 << 10
)

// chunk is a run of output.
type chunk struct {
	data   []byte
	sent   int    // how much of data the socket has taken
	cost   int    // its share of the hub's backlog
	commit uint64 // it may leave once this commit is on disk
	shared bool   // other connections have the same bytes
}

// chunkPool lends the buffers of chunks.
type chunkPool struct{ small, large sync.Pool }

func (p *chunkPool) get(size int) []byte {
	switch {
	case size <= smallChunk:
		if b, ok := p.small.Get().(*[smallChunk]byte); ok {
			return b[:0]
		}
		size = smallChunk
	case size <= largeChunk:
		if b, ok := p.large.Get().(*[largeChunk]byte); ok {
			return b[:0]
		}
		size = largeChunk
	}
	return make([]byte, 0, size)
}

func (p *chunkPool) put(ch *chunk) {
	switch {
	case ch.shared:
	case cap(ch.data) == smallChunk:
		p.small.Put((*[smallChunk]byte)(ch.data[:smallChunk]))
	case cap(ch.data) == largeChunk:
		p.large.Put((*[largeChunk]byte)(ch.data[:largeChunk]))
	}
	*ch = chunk{}
}
