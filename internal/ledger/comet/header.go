package comet

// Headers, as receipts carry them.

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/types"
	gogotypes "github.com/cosmos/gogoproto/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

// ErrNoBlock is the error for a block that this node does not have, or cannot read yet.
var ErrNoBlock = errors.New("the block has not been committed")

// Block is a header with its votes, as a receipt carries it. Of the blocks that were pruned, or that came before this
// node's snapshot, it has only those that change the validators.
func (e *Engine) Block(height int64) (block receipt.Block, err error) {
	s := e.services.Load()
	if s == nil || height < 1 {
		return block, ErrNoBlock
	}
	block, err = s.storedHeader(height)
	if err == nil || height >= s.blocks.Base() {
		return block, err
	}
	kept, err := s.keptHeaders().Get(heightKey(height))
	if err != nil {
		return block, err
	}
	if kept == nil {
		return block, op.Refuse(op.Pruned, "this node has pruned block %d: ask a node that keeps all blocks", height)
	}
	err = json.Unmarshal(kept, &block)
	return block, err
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

// keptHeaders holds the headers that outlive their blocks:
//
//	height (8 bytes, big-endian) -> the JSON of a receipt.Block
func (s *services) keptHeaders() dbm.DB { return s.db.part("h") }

func heightKey(height int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(height)) }

func (s *services) keepHeader(block receipt.Block) error {
	encoded, err := json.Marshal(block)
	if err != nil {
		return err
	}
	return s.keptHeaders().SetSync(heightKey(block.Height), encoded)
}

func (s *services) keepStoredHeader(height int64) error {
	block, err := s.storedHeader(height)
	if err != nil {
		return err
	}
	return s.keepHeader(block)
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
