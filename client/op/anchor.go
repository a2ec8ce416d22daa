package op

import (
	"cmp"
	"encoding/binary"
)

// Compare orders anchors by their place in a node's trail.
func (a Anchor) Compare(b Anchor) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Seq, b.Seq))
}

// Chain is the Before of the anchor that follows this one, given this one's. It makes a receipt for a node's last
// anchor a proof of all its earlier ones.
func (a Anchor) Chain(before Hash) Hash {
	place := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, a.Epoch), a.Seq)
	return Digest("waybill anchor chain", before[:], place, a.Hash[:])
}
