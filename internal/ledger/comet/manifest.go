package comet

// What proves a snapshot, and how CometBFT's stores are made from that. Nothing in it is taken on the sender's word.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	cmted25519 "github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/libs/log"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	sm "github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// manifestFile holds the manifest of the snapshot that is being imported, until CometBFT's stores have been made too.
const manifestFile = "snapshot.json"

// manifest comes before the rows of a snapshot of the state after block H.
type manifest struct {
	Changes []receipt.Block `json:"changes"` // each header up to H that names new validators
	Last    receipt.Block   `json:"last"`    // header H
	Proof   receipt.Block   `json:"proof"`   // header H+1, which holds the app hash
	// Block and Commit are block H+1 and its votes, in CometBFT's encoding.
	Block  []byte `json:"block"`
	Commit []byte `json:"commit"`
	// NextValidators are those of block H+2.
	NextValidators []receipt.Validator `json:"next_validators"`
}

// newManifest describes the state in v as that after block height. The next block must have been committed.
func (e *Engine) newManifest(s *services, v state.View, height int64) (m manifest, err error) {
	if m.Changes, err = e.validatorChangesBefore(v, height+1); err != nil {
		return m, err
	}
	if m.Last, err = e.Block(height); err != nil {
		return m, err
	}
	if m.Proof, err = e.Block(height + 1); err != nil {
		return m, err
	}
	block, commit := s.blocks.LoadBlockProto(height+1), s.blocks.LoadSeenCommit(height+1)
	if block == nil || commit == nil {
		return m, ErrNoBlock
	}
	if m.Block, err = block.Marshal(); err != nil {
		return m, err
	}
	if m.Commit, err = commit.ToProto().Marshal(); err != nil {
		return m, err
	}
	for _, node := range v.Directory.Nodes {
		if node.Power > 0 {
			m.NextValidators = append(m.NextValidators, receipt.Validator{Key: node.Key, Power: node.Power})
		}
	}
	return m, nil
}

// validatorChangesBefore lists the headers below a height that name new validators.
func (e *Engine) validatorChangesBefore(r row.Reader, height int64) (headers []receipt.Block, err error) {
	r.Scan(row.ValidatorChanges.Key(), nil, func(key, _ []byte) bool {
		at := int64(row.Number(key))
		if at >= height {
			return false
		}
		var header receipt.Block
		header, err = e.Block(at)
		headers = append(headers, header)
		return err == nil
	})
	return headers, err
}

// startingPoint is a verified manifest, in CometBFT's terms.
type startingPoint struct {
	manifest
	state  sm.State // after block H
	block  *types.Block
	parts  *types.PartSet
	commit *types.Commit
}

func (p *startingPoint) trusted() state.Trusted {
	return state.Trusted{Height: p.Last.Height, Time: op.TimeOf(p.Last.Time), AppHash: p.Proof.AppHash}
}

// validatorChanges lists the heights up to H+1 whose headers name new validators.
func (p *startingPoint) validatorChanges() (heights []int64) {
	for _, change := range p.Changes {
		heights = append(heights, change.Height)
	}
	if !bytes.Equal(p.block.ValidatorsHash, p.block.NextValidatorsHash) {
		heights = append(heights, p.block.Height)
	}
	return heights
}

// verifyManifest follows the validators from the genesis file through the trusted point, as for a receipt.
func verifyManifest(ctx context.Context, encoded []byte, genesis op.Genesis, trust receipt.Trust) (*startingPoint, error) {
	p := &startingPoint{}
	if err := json.Unmarshal(encoded, &p.manifest); err != nil {
		return nil, fmt.Errorf("its manifest cannot be read: %w", err)
	}
	if p.Proof.Height < trust.Height {
		return nil, fmt.Errorf("it ends at block %d, before the trusted point %s", p.Proof.Height, trust)
	}
	chain := receipt.Receipt{Network: genesis.Network, Changes: p.Changes, Block: p.Proof}
	if err := chain.VerifyBlocks(genesis, trust); err != nil {
		return nil, fmt.Errorf("its headers fail the check of a receipt: %w; check the value of --trust", err)
	}
	err := catchPanic(func() error {
		if err := p.decodeBlock(genesis.Network); err != nil {
			return err
		}
		if err := p.buildState(ctx, genesis); err != nil {
			return err
		}
		id := types.BlockID{Hash: p.block.Hash(), PartSetHeader: p.parts.Header()}
		if err := p.state.Validators.VerifyCommit(genesis.Network, id, p.block.Height, p.commit); err != nil {
			return err
		}
		return sm.NewBlockExecutor(nil, log.NewNopLogger(), nil, nil, sm.EmptyEvidencePool{}, nil).ValidateBlock(p.state, p.block)
	})
	if err != nil {
		return nil, fmt.Errorf("its block is not the one that the validators signed: %w", err)
	}
	return p, nil
}

func (p *startingPoint) decodeBlock(network string) (err error) {
	var block cmtproto.Block
	var commit cmtproto.Commit
	if err := errors.Join(block.Unmarshal(p.Block), commit.Unmarshal(p.Commit)); err != nil {
		return err
	}
	if p.block, err = types.BlockFromProto(&block); err != nil {
		return err
	}
	if p.commit, err = types.CommitFromProto(&commit); err != nil {
		return err
	}
	proof, last := p.Proof.Hash(network), p.Last.Hash(network)
	if !bytes.Equal(p.block.Hash(), proof[:]) || !bytes.Equal(p.block.LastBlockID.Hash, last[:]) {
		return errors.New("it does not match the headers")
	}
	p.parts, err = p.block.MakePartSet(types.BlockPartSizeBytes)
	return err
}

// buildState makes CometBFT's state after block H. Whose turn it is to propose is in no header, so it takes the turns of
// every height from the first, as CometBFT did. That costs about a second for each million blocks.
func (p *startingPoint) buildState(ctx context.Context, genesis op.Genesis) error {
	doc, err := genesisDoc(genesis)
	if err != nil {
		return err
	}
	s, err := sm.MakeGenesisState(doc)
	if err != nil {
		return err
	}
	// named gives the validators that the header at a height names for the next.
	named, chain := map[int64][]receipt.Validator{p.Proof.Height: p.NextValidators}, append(slices.Clip(p.Changes), p.Proof)
	for i, change := range p.Changes {
		named[change.Height] = chain[i+1].Validators
	}
	validators := s.Validators
	for height := int64(1); height <= p.Proof.Height; height++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if height >= p.Last.Height {
			s.LastValidators, s.Validators = s.Validators, validators.Copy()
		}
		if next, changes := named[height]; changes {
			if err := validators.UpdateWithChangeSet(validatorUpdates(validators, next)); err != nil {
				return err
			}
		}
		validators.IncrementProposerPriority(1)
	}
	s.NextValidators, s.LastHeightValidatorsChanged = validators, p.Proof.Height+1
	s.LastBlockHeight, s.LastBlockID, s.LastBlockTime = p.Last.Height, p.block.LastBlockID, p.Last.Time
	s.Version.Consensus, s.LastHeightConsensusParamsChanged = p.block.Version, p.Proof.Height
	s.AppHash, s.LastResultsHash = p.block.AppHash, p.block.LastResultsHash
	p.state = s
	return nil
}

// validatorUpdates lists what differs between two sets. A power of 0 removes a validator.
func validatorUpdates(from *types.ValidatorSet, to []receipt.Validator) (updates []*types.Validator) {
	powers := map[op.PublicKey]int64{}
	for _, v := range to {
		powers[v.Key] = v.Power
	}
	for _, v := range from.Validators {
		key := op.PublicKey(v.PubKey.Bytes())
		if powers[key] != v.VotingPower {
			updates = append(updates, types.NewValidator(v.PubKey, powers[key]))
		}
		delete(powers, key)
	}
	for key, power := range powers { // CometBFT sorts them.
		updates = append(updates, types.NewValidator(cmted25519.PubKey(key[:]), power))
	}
	return updates
}

// startFrom replaces CometBFT's stores, once the ledger's state is that of the snapshot. What the key has signed stays.
func (e *Engine) startFrom(p *startingPoint) (err error) {
	if err := os.RemoveAll(filepath.Dir(walPath(e.Dir))); err != nil {
		return err
	}
	s := &services{}
	if err := s.openStores(e, newDatabase); err != nil {
		return err
	}
	err = catchPanic(func() error {
		for _, header := range append(slices.Clip(p.Changes), p.Last) {
			if err := s.keepHeader(header); err != nil {
				return err
			}
		}
		s.blocks.SaveBlock(p.block, p.parts, p.commit)
		return s.states.Bootstrap(p.state)
	})
	if err = errors.Join(err, s.db.Close()); err != nil {
		return err
	}
	if err := SetTrust(e.Dir, receipt.Trust{}); err != nil {
		return err
	}
	e.pendingTrust.Store(nil)
	e.Log.Info("this node starts from a snapshot, and has no history before it", "height", p.Last.Height)
	return e.removeManifest()
}

// finishInterruptedSync makes CometBFT's stores if a crash came after the state of a snapshot had been imported.
func (e *Engine) finishInterruptedSync(ctx context.Context) error {
	path := filepath.Join(e.Dir, manifestFile)
	encoded, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var p *startingPoint
	if err == nil {
		p, err = verifyManifest(ctx, encoded, e.Genesis, receipt.Trust{}) // It passed the trusted point before it was saved.
	}
	if err != nil {
		return fmt.Errorf("cannot resume from %s: %w; delete it, and run waybill network join with --trust again", path, err)
	}
	if e.State.Head().Height == p.Last.Height {
		return e.startFrom(p)
	}
	return e.removeManifest()
}

func (e *Engine) removeManifest() error {
	err := removeIfPresent(filepath.Join(e.Dir, manifestFile))
	durable.SyncDir(e.Dir)
	return err
}
