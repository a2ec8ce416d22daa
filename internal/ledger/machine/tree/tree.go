// Package tree keeps the ledger's two Merkle structures: the sparse tree that package receipt defines, and the
// log of events.
//
// The tree is stored in pages of four levels, each with sixteen slots, and a page is rewritten in place. Only the
// present tree exists, so there is nothing to prune.
//
//	page: for each slot, 0 (empty) | 1, key, value hash (a leaf) | 2, hash (a page below)
package tree

import (
	"bytes"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/record"
)

const fanout = 16

// The kinds of slot.
const (
	empty = iota
	leaf
	branch
)

// slot holds a leaf, or in Value the hash of the page below.
type slot struct {
	kind byte
	receipt.Leaf
}

type page [fanout]slot

// Put adds or replaces leaves, of which there is at least one and no two have the same key. A leaf with a zero Value
// removes its key. Put returns the new root.
func Put(w row.Writer, leaves []receipt.Leaf) op.Hash {
	slices.SortFunc(leaves, func(a, b receipt.Leaf) int { return bytes.Compare(a.Key[:], b.Key[:]) })
	root := load(w, 0, op.Hash{})
	root.put(w, 0, leaves)
	w.Set(pageKey(0, op.Hash{}), root.encode())
	return hash(root[:])
}

// put puts sorted leaves in p, which is at depth, and stores the pages below it.
func (p *page) put(w row.Writer, depth int, leaves []receipt.Leaf) {
	for len(leaves) > 0 {
		at, n := nibble(leaves[0].Key, depth), 1
		for n < len(leaves) && nibble(leaves[n].Key, depth) == at {
			n++
		}
		p[at], leaves = fill(w, p[at], depth+1, leaves[:n]), leaves[n:]
	}
}

// fill is what a slot becomes when these leaves are put in it.
func fill(w row.Writer, s slot, depth int, leaves []receipt.Leaf) slot {
	var below page
	switch {
	case s.kind == branch:
		below = load(w, depth, leaves[0].Key)
	case len(leaves) == 1 && (s.kind == empty || s.Key == leaves[0].Key):
		if leaves[0].Value == (op.Hash{}) {
			return slot{}
		}
		return slot{leaf, leaves[0]}
	case s.kind == leaf:
		below[nibble(s.Key, depth)] = s
	}
	below.put(w, depth, leaves)
	key := pageKey(depth, leaves[0].Key)
	only, flat := singleLeaf(below[:])
	if !flat {
		w.Set(key, below.encode())
		return slot{branch, receipt.Leaf{Value: hash(below[:])}}
	}
	if s.kind == branch {
		w.Delete(key)
	}
	if only == nil {
		return slot{}
	}
	return *only
}

// Has reports whether the tree has a leaf for a key. It reads only pages that a Put of that key reads too.
func Has(r row.Reader, key op.Hash) bool {
	for depth := 0; ; depth++ {
		in := record.NewReader(r.Get(pageKey(depth, key)))
		for range nibble(key, depth) {
			in.Take(slotBytes(in.Byte()))
		}
		if kind := in.Byte(); kind != branch { // A page that is damaged reads as empty here, and fails in Put.
			return kind == leaf && bytes.Equal(in.Take(32), key[:])
		}
	}
}

// slotBytes is how many bytes follow a slot's kind.
func slotBytes(kind byte) uint64 {
	switch kind {
	case empty:
		return 0
	case leaf:
		return 64
	}
	return 32
}

// Prove is the path to a key's leaf, or to where it would be.
func Prove(r row.Reader, key op.Hash) receipt.Path {
	path := receipt.Path{Hashes: []op.Hash{}}
	for depth := 0; ; depth++ {
		p := load(r, depth, key)
		slots, at := p[:], nibble(key, depth)
		end, flat := singleLeaf(slots)
		for !flat && len(slots) > 1 {
			half := len(slots) / 2
			ours, other := slots[:half], slots[half:]
			if at >= half {
				ours, other, at = other, ours, at-half
			}
			path.Hashes, slots = append(path.Hashes, hash(other)), ours
			end, flat = singleLeaf(slots)
		}
		if !flat {
			continue
		}
		if end != nil && end.Key != key {
			path.Other = &end.Leaf
		}
		slices.Reverse(path.Hashes)
		return path
	}
}

// singleLeaf reports whether the slots hold at most one leaf and no page, and returns that leaf.
func singleLeaf(slots []slot) (only *slot, ok bool) {
	for i := range slots {
		if slots[i].kind == empty {
			continue
		}
		if only != nil || slots[i].kind == branch {
			return nil, false
		}
		only = &slots[i]
	}
	return only, true
}

func hash(slots []slot) op.Hash {
	switch only, ok := singleLeaf(slots); {
	case only != nil:
		return only.Hash()
	case ok:
		return op.Hash{}
	case len(slots) == 1:
		return slots[0].Value
	}
	return receipt.Inner(hash(slots[:len(slots)/2]), hash(slots[len(slots)/2:]))
}

func nibble(key op.Hash, depth int) int { return int(key[depth/2]>>(4-depth%2*4)) & 15 }

func pageKey(depth int, key op.Hash) row.Key {
	k := append(append(make(row.Key, 0, 3+depth/2), byte(row.Pages), byte(depth)), key[:(depth+1)/2]...)
	if depth%2 == 1 {
		k[len(k)-1] &= 0xf0
	}
	return k
}

func (p *page) encode() []byte {
	var buf [fanout * 65]byte
	b := buf[:0]
	for i := range p {
		b = append(b, p[i].kind)
		if p[i].kind == leaf {
			b = append(b, p[i].Key[:]...)
		}
		if p[i].kind != empty {
			b = append(b, p[i].Value[:]...)
		}
	}
	return bytes.Clone(b)
}

func load(r row.Reader, depth int, key op.Hash) (p page) {
	at := pageKey(depth, key)
	value := r.Get(at)
	if value == nil && depth == 0 {
		return p
	}
	in := record.NewReader(value)
	for i := range p {
		if p[i].kind = in.Byte(); p[i].kind == leaf {
			copy(p[i].Key[:], in.Take(32))
		}
		if p[i].kind != empty {
			copy(p[i].Value[:], in.Take(32))
		}
	}
	if err := in.End(); err != nil {
		r.Fail(at, err)
		return page{}
	}
	return p
}
