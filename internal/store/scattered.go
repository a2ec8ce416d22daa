package store

import (
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// tuneForScatteredKeys makes compactions rare. Each flush of such a store overlaps all that is below it, so by
// default Pebble would rewrite a whole level for every two flushes. Bloom filters keep reads cheap in spite of the
// deeper first level.
func tuneForScatteredKeys(options *pebble.Options) {
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // bits a key; the levels below follow the first
	options.L0CompactionThreshold = 10
	options.LBaseMaxBytes = 256 << 20
}
