package receipt

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

var errAltered = errors.New("what the receipt says is not what the validators signed: it was altered")

// Verify checks a receipt against a genesis file and, unless it is zero, a trusted point. Have the genesis file from
// someone whom you trust, not from whoever gave you the receipt. Then check that what is Proven is what you asked about.
// If a proven event has its actor's Signature, that has been checked too.
func Verify(r *Receipt, genesis op.Genesis, trust Trust) (*Proven, error) {
	if err := canon.CheckFormat("the receipt", r.Format, Format); err != nil {
		return nil, err
	}
	if r.Network != genesis.Network {
		return nil, fmt.Errorf("the receipt is from the network %s, and the genesis file is that of %s", canon.Quote(r.Network), genesis.Network)
	}
	if err := r.VerifyBlocks(genesis, trust); err != nil {
		return nil, err
	}
	if r.Commitment.Hash() != r.Block.AppHash {
		return nil, errAltered
	}
	p := &Proven{
		Kind: r.Kind, Asset: r.Asset, Height: r.Block.Height, Time: op.TimeOf(r.Block.Time), BlockHash: r.Block.Hash(r.Network),
		Trust: r.Block.Trust(r.Network),
	}
	if !r.verifyContent(p) {
		return nil, errAltered
	}
	if p.Event != nil {
		if err := verifyActor(p.Event, r.Network); err != nil {
			return nil, err
		}
	}
	if r.Disclosed != nil {
		if err := p.disclose(r.Disclosed); err != nil {
			return nil, err
		}
	}
	for _, name := range r.Commitment.Names {
		if slices.ContainsFunc(r.Block.Validators, func(v Validator) bool { return v.Key == name.Key && v.Signature != nil }) {
			p.Signers = append(p.Signers, name.Member+"/"+name.Node)
		}
	}
	slices.Sort(p.Signers)
	return p, nil
}

// Trust is the point that a verified block gives for checking later receipts. It names the block's validators. If they
// hand over to others in this block, it names the block itself, because they could still sign another at its height.
func (b *Block) Trust(network string) Trust {
	if validators := validatorsHash(b.Validators); validators == b.NextValidators {
		return Trust{Height: b.Height, Hash: validators}
	}
	return Trust{Height: b.Height, Hash: b.Hash(network)}
}

// VerifyBlocks is the part of Verify that follows the validators from the genesis file to the receipt's block.
func (r *Receipt) VerifyBlocks(genesis op.Genesis, trust Trust) error {
	directory, err := genesis.Directory()
	if err != nil {
		return err
	}
	expected, height, trusted := validatorsHash(founders(directory)), int64(0), trust == Trust{}
	for _, block := range append(slices.Clip(r.Changes), r.Block) {
		if block.Height <= height || validatorsHash(block.Validators) != expected {
			return fmt.Errorf("block %d is not signed by the validators that follow from this genesis file", block.Height)
		}
		if err := block.verifySignatures(r.Network); err != nil {
			return fmt.Errorf("block %d: %w", block.Height, err)
		}
		if height < trust.Height && trust.Height <= block.Height {
			trusted = trust.Hash == expected || trust == Trust{block.Height, block.Hash(r.Network)}
		}
		expected, height = block.NextValidators, block.Height
	}
	switch {
	case trust.Height > height:
		return fmt.Errorf("the receipt ends at height %d, before the trusted point: ask for a fresh one", height)
	case !trusted:
		return fmt.Errorf("the receipt does not pass through the trusted point %s", trust)
	}
	return nil
}

// verifyContent checks the Merkle path, and decodes what it proves into p.
func (r *Receipt) verifyContent(p *Proven) bool {
	content := slices.Concat(r.Event, r.State, r.Anchor)
	if r.Kind == OfAbsence {
		return len(content) == 0 && r.Path.provesAbsence(AssetKey(r.Asset), r.Commitment.Tree)
	}
	// A receipt may have been indented or escaped on its way. More than one content does not parse.
	value, err := canon.Parse(content, 2*op.MaxDepth)
	if err != nil {
		return false
	}
	content = value.JSON()
	switch {
	case r.Kind == OfEvent && r.Event != nil:
		return json.Unmarshal(content, &p.Event) == nil && p.Event != nil && p.Event.Asset == r.Asset &&
			r.provesEvent(p.Event.Seq, content)
	case r.Kind == OfState && r.State != nil:
		return r.Path.proves(LeafOf(AssetKey(r.Asset), content), r.Commitment.Tree) && json.Unmarshal(content, &p.State) == nil
	case r.Kind == OfAnchor && r.Anchor != nil && r.Asset == "":
		return json.Unmarshal(content, &p.Anchor) == nil && p.Anchor != nil &&
			r.Path.proves(LeafOf(AnchorKey(p.Anchor.Node, p.Anchor.Epoch, p.Anchor.Seq), content), r.Commitment.Tree)
	}
	return false
}

func (r *Receipt) provesEvent(seq uint64, event []byte) bool {
	hasher := rfc6962.DefaultHasher
	var path [][]byte
	for _, hash := range r.Path.Hashes {
		path = append(path, hash[:])
	}
	return r.Path.Other == nil &&
		proof.VerifyInclusion(hasher, seq-1, r.Commitment.Seq, hasher.HashLeaf(event), path, r.Commitment.Events[:]) == nil
}
