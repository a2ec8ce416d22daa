package comet

// This file is the ABCI application, through which CometBFT runs blocks on the ledger.

import (
	"context"
	"slices"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/store"

	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// app is the ledger as CometBFT calls it. CheckTx runs beside the other methods, which run one at a time.
type app struct {
	abci.BaseApplication
	*Engine
	blocks   *store.BlockStore
	timeouts *config.ConsensusConfig // read only by the goroutine that calls FinalizeBlock

	executor executor
	batch    *state.Batch
	ticked   bool      // the last block held a tick
	proposed time.Time // when this height's last proposal arrived
	voting   time.Duration
}

func (a *app) Info(context.Context, *abci.RequestInfo) (*abci.ResponseInfo, error) {
	head := a.State.Head()
	info := &abci.ResponseInfo{AppVersion: uint64(a.Genesis.Rules), LastBlockHeight: head.Height}
	if head.Height > 0 {
		info.LastBlockAppHash = appHash(head.State)
	}
	return info, nil
}

func (a *app) InitChain(context.Context, *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	return &abci.ResponseInitChain{AppHash: appHash(a.State.Head().State)}, nil
}

func appHash(s *machine.State) []byte {
	hash := s.Commitment.Hash()
	return hash[:]
}

// ProcessProposal accepts any transactions, because the machine passes over what is forged, replayed or garbage. It
// withholds this node's vote only for the proposal's time, or for evidence that this node has no block to check against.
func (a *app) ProcessProposal(_ context.Context, req *abci.RequestProcessProposal) (*abci.ResponseProcessProposal, error) {
	a.proposed = time.Now()
	a.proposedTime.Store(new(req.Time))
	uncheckable := func(m abci.Misbehavior) bool { return m.Height < a.blocks.Base() }
	if !a.acceptsTime(req.Time) || slices.ContainsFunc(req.Misbehavior, uncheckable) {
		a.proposed = time.Time{}
		return &abci.ResponseProcessProposal{Status: abci.ResponseProcessProposal_REJECT}, nil
	}
	a.executor.begin(&abci.RequestFinalizeBlock{
		Hash: req.Hash, Height: req.Height, Time: req.Time, Txs: req.Txs, ProposerAddress: req.ProposerAddress, Misbehavior: req.Misbehavior,
	})
	return &abci.ResponseProcessProposal{Status: abci.ResponseProcessProposal_ACCEPT}, nil
}

func (a *app) FinalizeBlock(_ context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	a.adaptTimeouts()
	a.failedRounds.Add(uint64(req.DecidedLastCommit.Round))
	if err := a.halt(catchPanic(func() error { return a.apply(req) })); err != nil {
		return nil, err
	}
	res := &abci.ResponseFinalizeBlock{AppHash: appHash(a.batch.State)}
	a.ticked = false
	for _, tx := range req.Txs {
		_, tick := machine.ParseTick(tx)
		a.ticked = a.ticked || tick
		res.TxResults = append(res.TxResults, &abci.ExecTxResult{})
	}
	for _, change := range a.batch.Power {
		res.ValidatorUpdates = append(res.ValidatorUpdates, abci.Ed25519ValidatorUpdate(change.Key[:], change.Power))
	}
	return res, nil
}

func (a *app) apply(req *abci.RequestFinalizeBlock) (err error) {
	if err := a.Failure(); err != nil {
		return err
	}
	if a.batch, err = a.executor.result(req); err != nil {
		return err
	}
	return a.Observer.Applied(a.batch)
}

func (a *app) Commit(context.Context, *abci.RequestCommit) (*abci.ResponseCommit, error) {
	batch, before := a.batch, a.State.Head()
	a.batch = nil
	if a.halt(a.State.Commit(batch)) != nil {
		return nil, a.Failure()
	}
	a.committed.Store(new(time.Now()))
	a.proposedTime.Store(nil)
	a.proofDue.Store(batch.State.Commitment.Hash() != before.Commitment.Hash())
	a.Observer.Committed(batch)
	return &abci.ResponseCommit{}, nil
}

// adaptTimeouts follows the time from a proposal to its commit, which is two trips across the network.
func (a *app) adaptTimeouts() {
	if a.proposed.IsZero() {
		return
	}
	a.voting += (min(time.Since(a.proposed), maxVoteSample) - a.voting) / 4
	a.proposed = time.Time{}
	a.timeouts.TimeoutPropose = minProposeTimeout + 3*a.voting
	a.timeouts.TimeoutPrevote = max(voteTimeout, a.voting/2)
	a.timeouts.TimeoutPrecommit = a.timeouts.TimeoutPrevote
}
