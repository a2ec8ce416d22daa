package op

import (
	"cmp"
	"encoding/binary"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Anchor is the head of a node's audit log.
type Anchor struct {
	Epoch uint64 `json:"epoch,string"`
	Seq   uint64 `json:"seq"`
	Hash  Hash   `json:"hash"`
}

// Anchored is an anchor in the ledger, with the key that its node had then.
type Anchored struct {
	Member string    `json:"member"`
	Node   string    `json:"node"`
	Key    PublicKey `json:"key"`
	Anchor
	Before Hash  `json:"before"` // stands for the node's earlier anchors, or is zero: see Anchor.Chain
	Height int64 `json:"height"`
	Time   Time  `json:"time"`
}

// Compare orders anchors by their place in a node's trail.
func (a Anchor) Compare(b Anchor) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Seq, b.Seq))
}

// Chain is the Before of the anchor that follows this one, given this one's. It makes a receipt for a node's last
// anchor a proof of all its earlier ones.
func (a Anchor) Chain(before Hash) Hash {
	place := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, a.Epoch), a.Seq)
	return canon.Digest("waybill anchor chain", before[:], place, a.Hash[:])
}
