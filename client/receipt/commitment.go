package receipt

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Commitment is all that the ledger's app hash covers. It holds no height and no time, so a block that changes
// nothing leaves it as it is.
type Commitment struct {
	Tree   op.Hash `json:"tree"`   // the root of the tree of assets and anchors, and from rules 2 on of all other rows
	Seq    uint64  `json:"seq"`    // the number of events
	Events op.Hash `json:"events"` // the root of their log, as in RFC 6962
	Rest   op.Hash `json:"rest"`   // stands for the rest of the state; a verifier need not open it
	Names  []Name  `json:"names"`  // of every key that has ever voted
}

// Name says whose a validator's key is.
type Name struct {
	Key    op.PublicKey `json:"key"`
	Member string       `json:"member"`
	Node   string       `json:"node"`
}

// Hash is the app hash.
func (c *Commitment) Hash() op.Hash {
	parts := [][]byte{c.Tree[:], binary.BigEndian.AppendUint64(nil, c.Seq), c.Events[:], c.Rest[:]}
	for _, name := range c.Names {
		parts = append(parts, name.Key[:], []byte(name.Member), []byte(name.Node))
	}
	return canon.Digest("waybill/state/1", parts...)
}

// Leaf is an entry of the tree, which is a sparse Merkle tree: a key's bits, highest first, lead to its leaf.
// An empty subtree hashes to zeros, and one with a single leaf to that leaf's hash.
type Leaf struct {
	Key   op.Hash `json:"key"`
	Value op.Hash `json:"value"`
}

// AssetKey is where an asset is in the tree.
func AssetKey(id string) op.Hash { return sha256.Sum256([]byte("asset/" + id)) }

// AnchorKey is where an anchor is in the tree.
func AnchorKey(node string, epoch, seq uint64) op.Hash {
	return sha256.Sum256(fmt.Appendf(nil, "anchor/%s/%d/%d", node, epoch, seq))
}

// RowKey is where any other row of the ledger's state is in the tree, from rules 2 on.
func RowKey(key []byte) op.Hash { return sha256.Sum256(append([]byte("row/"), key...)) }

// LeafOf is the leaf for some canonical JSON.
func LeafOf(key op.Hash, content []byte) Leaf { return Leaf{Key: key, Value: sha256.Sum256(content)} }

// Hash is the leaf's hash in the tree.
func (l Leaf) Hash() op.Hash { return pair(0, l.Key, l.Value) }

// Inner is the hash of a subtree with two leaves or more.
func Inner(left, right op.Hash) op.Hash { return pair(1, left, right) }

func pair(tag byte, a, b op.Hash) op.Hash {
	buf := [1 + 2*sha256.Size]byte{tag}
	copy(buf[1:], a[:])
	copy(buf[1+sha256.Size:], b[:])
	return sha256.Sum256(buf[:])
}

// Path leads from a leaf, or from where one would be, up to a root.
type Path struct {
	Hashes []op.Hash `json:"hashes"`          // of the siblings, lowest first
	Other  *Leaf     `json:"other,omitempty"` // for an absent key, the leaf that is in its place
}

func (p Path) proves(leaf Leaf, root op.Hash) bool {
	return p.Other == nil && p.leads(leaf.Key, leaf.Hash(), root)
}

func (p Path) provesAbsence(key, root op.Hash) bool {
	if p.Other == nil {
		return p.leads(key, op.Hash{}, root)
	}
	return p.Other.Key != key && p.leads(key, p.Other.Hash(), root)
}

func (p Path) leads(key, hash, root op.Hash) bool {
	if len(p.Hashes) > 8*len(key) {
		return false
	}
	for i, sibling := range p.Hashes {
		if bit := len(p.Hashes) - 1 - i; key[bit/8]&(0x80>>(bit%8)) == 0 {
			hash = Inner(hash, sibling)
		} else {
			hash = Inner(sibling, hash)
		}
	}
	return hash == root
}
