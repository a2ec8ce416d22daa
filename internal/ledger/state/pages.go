package state

// The pages of the Merkle tree that are newer in memory than on disk.
//
// Each changed leaf rewrites a page at every depth, all over the table. Written with each block, that is most of the
// store's bytes, and more for each op as the tree grows. So a block writes only its leaves, to row.PendingLeaves, and its
// pages stay in memory. When there are too many, one block writes them all and deletes those rows. Opening the store
// puts the pending leaves into the tree again.
//
//	PendingLeaves, height -> (key (32 bytes) | value (32 bytes, zeros for a removal))...

import (
	"errors"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// dirtyPagesShare is the part of the store's memory that dirty pages may take besides.
	dirtyPagesShare = 4
	// maxPendingLeaves bounds what opening the store has to do, to about two seconds.
	maxPendingLeaves = 1 << 19

	leafBytes = 2 * len(op.Hash{})
)

// dirtyPages is never changed once it is in a Head, so a reader keeps the pages of its block. The zero value has none.
type dirtyPages struct {
	tree.PageMap
	leaves int // that are pending
}

func isPage(key row.Key) bool { return row.Table(key[0]) == row.Pages }

// deferPages has a block write its leaves and not its pages, unless that would take more than limit bytes of memory.
// A block that migrates the state writes them, since it does not list all of its leaves.
func (b *Batch) deferPages(before *Head, limit int64) {
	pending := b.pages.leaves + len(b.Leaves)
	if b.State.Rules != before.Rules || b.pages.Bytes() > limit || pending > maxPendingLeaves {
		return
	}
	b.pages.leaves, b.keepsPages = pending, true
	if len(b.Leaves) == 0 {
		return
	}
	value := make([]byte, 0, len(b.Leaves)*leafBytes)
	for _, leaf := range b.Leaves {
		value = append(append(value, leaf.Key[:]...), leaf.Value[:]...)
	}
	b.write(row.PendingLeaves.Key().Number(uint64(b.State.Height)), value)
}

// writePages has the batch write every dirty page.
func (b *Batch) writePages() {
	if b.pages.leaves > 0 {
		b.Drop(row.PendingLeaves.Key(), store.PrefixEnd(row.PendingLeaves.Key()))
	}
	b.pages.Each(b.write)
	b.pages = dirtyPages{}
}

// loadDirtyPages puts the pending leaves into the tree that is on disk, which must then have that root.
func loadDirtyPages(db *store.Store, root op.Hash) (dirtyPages, error) {
	b, latest := newBatch(db, 0), map[op.Hash]receipt.Leaf{}
	b.Scan(row.PendingLeaves.Key(), nil, func(_, value []byte) bool {
		for ; len(value) >= leafBytes; value = value[leafBytes:] {
			leaf := receipt.Leaf{Key: op.Hash(value), Value: op.Hash(value[leafBytes/2:])}
			latest[leaf.Key] = leaf
			b.pages.leaves++
		}
		return true
	})
	if len(latest) > 0 && tree.Put(b, slices.Collect(maps.Values(latest))) != root {
		b.Fail(row.PendingLeaves.Key(), errors.New("the tree has another root than the last block gave it"))
	}
	return b.pages, b.err
}
