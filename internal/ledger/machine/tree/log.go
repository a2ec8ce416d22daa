package tree

// This file keeps the Merkle tree over the log of events (RFC 6962).

import (
	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// storedLevel is the lowest level of the event log whose hashes are stored. Those below are computed from at most
// eight events when a proof needs them, which saves two writes for each event.
const storedLevel = 4

// Extend appends events to a log of size leaves whose right edge is frontier, and returns its new edge and root.
func Extend(w row.Writer, frontier [][]byte, size uint64, events [][]byte) ([][]byte, op.Hash) {
	factory := compact.RangeFactory{Hash: rfc6962.DefaultHasher.HashChildren}
	log, err := factory.NewRange(0, size, append([][]byte(nil), frontier...))
	for i := 0; err == nil && i < len(events); i++ {
		err = log.Append(rfc6962.DefaultHasher.HashLeaf(events[i]), func(id compact.NodeID, hash []byte) {
			if id.Level >= storedLevel {
				w.Set(nodeKey(id), hash)
			}
		})
	}
	var root []byte
	if err == nil {
		root, err = log.GetRootHash(nil)
	}
	if err != nil {
		w.Fail(row.Meta.Key(), err)
		return nil, op.Hash{}
	}
	return log.Hashes(), op.Hash(root)
}

// ProveEvent is the path from an event to the root of a log with size events.
func ProveEvent(r row.Reader, seq, size uint64) (receipt.Path, error) {
	path := receipt.Path{Hashes: []op.Hash{}}
	nodes, err := proof.Inclusion(seq-1, size)
	if err != nil {
		return path, err
	}
	var hashes [][]byte
	for _, id := range nodes.IDs {
		hashes = append(hashes, nodeHash(r, id))
	}
	hashes, err = nodes.Rehash(hashes, rfc6962.DefaultHasher.HashChildren)
	for _, hash := range hashes {
		var h op.Hash
		copy(h[:], hash)
		path.Hashes = append(path.Hashes, h)
	}
	return path, err
}

// nodeHash is the hash of a complete subtree. Those on the edge of the pruned events are stored at any level.
func nodeHash(r row.Reader, id compact.NodeID) []byte {
	if stored := r.Get(nodeKey(id)); stored != nil || id.Level >= storedLevel {
		return stored
	}
	if id.Level == 0 {
		return rfc6962.DefaultHasher.HashLeaf(row.GetRecord(r, id.Index+1).Event)
	}
	return rfc6962.DefaultHasher.HashChildren(
		nodeHash(r, compact.NewNodeID(id.Level-1, 2*id.Index)), nodeHash(r, compact.NewNodeID(id.Level-1, 2*id.Index+1)))
}

// StartLog stores the right edge of a log of size events that are not there, so that later events can be proven.
func StartLog(w row.Writer, frontier [][]byte, size uint64) {
	for i, id := range compact.RangeNodes(0, size, nil) {
		w.Set(nodeKey(id), frontier[i])
	}
}

// PruneLog moves the edge of the pruned events from one seq to a later one, and deletes the hashes that only proofs of
// those events need. The events must still be there.
func PruneLog(w row.Writer, from, to uint64) {
	var edge [][]byte
	for _, id := range compact.RangeNodes(0, to, nil) {
		edge = append(edge, nodeHash(w, id))
	}
	for _, id := range compact.RangeNodes(0, from, nil) {
		w.Delete(nodeKey(id))
	}
	for level := uint(storedLevel); to>>level > 0; level++ {
		for index := from >> level; index < to>>level; index++ {
			w.Delete(nodeKey(compact.NewNodeID(level, index)))
		}
	}
	StartLog(w, edge, to)
}

func nodeKey(id compact.NodeID) row.Key {
	return row.LogNodes.Key().Number(uint64(id.Level)).Number(id.Index)
}
