package evidence

// This file lays out the Meta of an entry's seal.
//
//	[ link (32 bytes) ] [ 'r' root (32 bytes) ]
//
// The link is the last hash of the epoch before, if there was one. The first release wrote no root.

import (
	"crypto/sha256"

	"github.com/waybill-broker/waybill/internal/audit/trail"
)

const (
	rootMark = 'r'
	rootSize = 1 + sha256.Size
)

// Meta is that of an entry whose rows have this root.
func Meta(link string, root trail.Hash) string { return link + string(rootMark) + string(root[:]) }

// SplitMeta takes a Meta apart. root is nil if it has none.
func SplitMeta(meta string) (link string, root *trail.Hash) {
	at := len(meta) - rootSize
	if at != 0 && at != sha256.Size || meta[at] != rootMark {
		return meta, nil
	}
	return meta[:at], new(trail.Hash([]byte(meta[at+1:])))
}
