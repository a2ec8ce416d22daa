package machine

// The app hash. It is that of a receipt.Commitment under every version of the rules, so one verifier checks all receipts.
//
//	         rules 1                              from rules 2 on
//	tree     assets and anchors                   and every row of a table that is row.Table.Hashed
//	events   the log of events                    the same
//	rest     a chain over every op and its code   State.Digest
//
// A leaf in the tree costs more than all the other hashing of an op. So op_ids and the creators of assets, which come
// with nearly every op, are gathered into one row for each block.

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
)

// hashingWriter gives each row of a hashed table its leaf.
type hashingWriter struct {
	row.Writer
	leaves map[op.Hash]receipt.Leaf
}

func (w hashingWriter) Set(key row.Key, value []byte) {
	if row.Table(key[0]).Hashed() {
		leaf := receipt.LeafOf(receipt.RowKey(key), value)
		w.leaves[leaf.Key] = leaf
	}
	w.Writer.Set(key, value)
}

func (w hashingWriter) Delete(key row.Key) {
	if row.Table(key[0]).Hashed() {
		removed := receipt.Leaf{Key: receipt.RowKey(key)}
		w.leaves[removed.Key] = removed
	}
	w.Writer.Delete(key)
}

// HashesAllState reports whether the app hash covers all of the present state, as snapshots and pruning need.
func (s *State) HashesAllState() bool { return RulesOf(s.Rules).hashesAllState }

// WithoutLastBlock is a copy of the state without the fields that even an empty block changes.
func (s *State) WithoutLastBlock() *State {
	rest := *s
	rest.Height, rest.Time, rest.Leaving = 0, 0, nil
	return &rest
}

// Digest covers the fields that WithoutLastBlock keeps, apart from the commitment itself.
func (s *State) Digest() (op.Hash, error) {
	rest := s.WithoutLastBlock()
	rest.Commitment = receipt.Commitment{}
	text, err := row.CanonicalJSON(rest)
	return canon.Digest("waybill/rest/2", text), err
}

// verdictChain is the hash chain over the verdicts so far.
func (r *run) verdictChain() *op.Hash {
	if r.rules.hashesAllState {
		return &r.State.Verdicts
	}
	return &r.State.Commitment.Rest
}

// hashVerdict adds an op's result to the chain. The new app hash makes consensus commit another block.
func (r *run) hashVerdict(entry []byte, code op.Code) {
	if r.verdicts == nil {
		r.verdicts = sha256.New()
		r.verdicts.Write(r.verdictChain()[:])
	}
	r.verdicts.Write(append(binary.AppendUvarint(append(make([]byte, 0, 32), byte(len(code))), uint64(len(entry))), code...))
	if !r.rules.hashesAllState {
		r.verdicts.Write(entry) // Later rules leave it to the block's header.
	}
}

// seal brings the commitment up to date and stores the state.
func (r *run) seal() {
	s, c := r.State, &r.State.Commitment
	r.storeRetries()
	if len(r.creators) > 0 {
		r.w.Set(row.Creators.Key().Number(uint64(s.Height)), r.creators)
	}
	if len(r.leaves) > 0 {
		r.Leaves = slices.AppendSeq(make([]receipt.Leaf, 0, len(r.leaves)), maps.Values(r.leaves))
		c.Tree = tree.Put(r.w, r.Leaves)
	}
	if len(r.events) > 0 {
		s.Frontier, c.Events = tree.Extend(r.w, s.Frontier, c.Seq-uint64(len(r.events)), r.events)
	}
	if r.verdicts != nil {
		*r.verdictChain() = op.Hash(r.verdicts.Sum(nil))
	}
	if r.rules.hashesAllState {
		if len(r.events) > 0 {
			s.Due = r.earliestDeadline()
		}
		var err error
		if c.Rest, err = s.Digest(); err != nil {
			r.w.Fail(row.Meta.Key(), err)
		}
	}
	row.SetJSON(r.w, row.Meta.Key(), s)
}
