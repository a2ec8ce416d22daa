package store

import (
	"bytes"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// tuneForScatteredKeys makes compactions rare. Each flush of such a store overlaps all that is below it, so by
// default Pebble would rewrite a whole level for every two flushes. Bloom filters keep reads cheap in spite of the
// deeper first level. Files end at splitAt, so that a range which only grows at its end is moved down and never
// rewritten with its neighbours.
func tuneForScatteredKeys(options *pebble.Options, splitAt []byte) {
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // bits a key; the levels below follow the first
	options.L0CompactionThreshold = 20
	options.LBaseMaxBytes = 256 << 20
	// Most rows are a short key and no value. Large blocks of rows take the least time to write for each.
	options.Levels[0].BlockSize = 16 << 10
	options.Experimental.EnableColumnarBlocks = func() bool { return false }
	splitAt = slices.Sorted(slices.Values(splitAt))
	options.Experimental.SpanPolicyFunc = func(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
		if i := slices.IndexFunc(splitAt, func(first byte) bool { return bytes.Compare([]byte{first}, start) > 0 }); i >= 0 {
			end = []byte{splitAt[i]}
		}
		return pebble.SpanPolicy{}, end, nil
	}
}
