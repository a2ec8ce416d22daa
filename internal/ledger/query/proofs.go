package query

// This file makes the Merkle proofs of receipts.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// Proof is a receipt that still lacks its blocks.
type Proof struct {
	*receipt.Receipt
	Height           int64   // of the state that it proves
	ValidatorChanges []int64 // the heights of the headers that name new validators
}

// ProveState proves an asset's present state, or that there is no such asset.
func ProveState(v state.View, id string) (Proof, error) {
	if err := op.CheckID(id); err != nil {
		return Proof{}, err
	}
	p := newProof(v, receipt.OfAbsence, id)
	if r, err := Asset(v, id); err == nil {
		p.Kind, p.State = receipt.OfState, r.State
	}
	p.Path = tree.Prove(v, receipt.AssetKey(id))
	return p, nil
}

// ProveEvent proves the event that made a version of an asset.
func ProveEvent(v state.View, id string, version uint64) (Proof, error) {
	r, err := AssetVersion(v, id, version)
	if err != nil {
		return Proof{}, err
	}
	if r.Event == nil {
		return Proof{}, prunedVersion(id, version)
	}
	p := newProof(v, receipt.OfEvent, id)
	p.Event = r.Event
	p.Path, err = tree.ProveEvent(v, r.Seq, v.Commitment.Seq)
	return p, err
}

// ProveAnchor proves an anchor.
func ProveAnchor(v state.View, node string, epoch, seq uint64) (Proof, error) {
	p := newProof(v, receipt.OfAnchor, "")
	if p.Anchor = v.Get(row.Anchors.Key().Name(node).Number(epoch).Number(seq)); p.Anchor == nil {
		return Proof{}, op.Refuse(op.NotFound, "entry %d of that log has not been anchored", seq)
	}
	p.Path = tree.Prove(v, receipt.AnchorKey(node, epoch, seq))
	return p, nil
}

func newProof(v state.View, kind receipt.Kind, id string) Proof {
	p := Proof{Height: v.Height, Receipt: &receipt.Receipt{
		Format: receipt.Format, Network: v.Directory.Network, Kind: kind, Asset: id, Commitment: v.Commitment, Changes: []receipt.Block{},
	}}
	v.Scan(row.ValidatorChanges.Key(), nil, func(height, _ []byte) bool {
		p.ValidatorChanges = append(p.ValidatorChanges, int64(row.Number(height)))
		return true
	})
	return p
}
