package comet

// Headers, as receipts carry them.

import (
	"crypto/sha256"
	"errors"

	"github.com/cometbft/cometbft/types"
	gogotypes "github.com/cosmos/gogoproto/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

// ErrNoBlock is the error for a block that this node does not have, or cannot read yet.
var ErrNoBlock = errors.New("the block has not been committed")

// Block is a header with its votes, as a receipt carries it.
func (e *Engine) Block(height int64) (receipt.Block, error) {
	s := e.parts.Load()
	if s == nil || height < 1 {
		return receipt.Block{}, ErrNoBlock
	}
	return s.storedHeader(height)
}

// storedHeader reads the block store.
func (s *services) storedHeader(height int64) (block receipt.Block, err error) {
	err = catchPanic(func() error {
		meta, commit := s.blocks.LoadBlockMeta(height), s.blocks.LoadSeenCommit(height)
		if meta == nil || commit == nil {
			return ErrNoBlock
		}
		validators, err := s.states.LoadValidatorsFast(height)
		if err == nil {
			block, err = signedBlock(&meta.Header, commit, validators)
		}
		return err
	})
	return block, err
}

func signedBlock(h *types.Header, commit *types.Commit, validators *types.ValidatorSet) (receipt.Block, error) {
	block := receipt.Block{
		Height: h.Height, Time: h.Time, AppHash: op.Hash(h.AppHash), NextValidators: op.Hash(h.NextValidatorsHash),
		Round: commit.Round, Parts: commit.BlockID.PartSetHeader.Total, PartsHash: op.Hash(commit.BlockID.PartSetHeader.Hash),
	}
	lastBlock := h.LastBlockID.ToProto()
	wrap := func(b []byte) *gogotypes.BytesValue { return &gogotypes.BytesValue{Value: b} }
	for i, field := range []interface{ Marshal() ([]byte, error) }{
		&h.Version, &lastBlock, wrap(h.LastCommitHash), wrap(h.DataHash),
		wrap(h.ConsensusHash), wrap(h.LastResultsHash), wrap(h.EvidenceHash), wrap(h.ProposerAddress),
	} {
		encoded, err := field.Marshal()
		if err != nil {
			return block, err
		}
		block.Rest[i] = sha256.Sum256(append([]byte{0}, encoded...))
	}
	for i, v := range validators.Validators {
		validator := receipt.Validator{Key: op.PublicKey(v.PubKey.Bytes()), Power: v.VotingPower}
		if vote := commit.Signatures[i]; vote.BlockIDFlag == types.BlockIDFlagCommit {
			validator.Time, validator.Signature = vote.Timestamp, vote.Signature
		}
		block.Validators = append(block.Validators, validator)
	}
	return block, nil
}
