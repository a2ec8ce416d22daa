package comet

// CometBFT's reactors, each wrapped to change one thing. gossip.go does the same for the mempool's.

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cometbft/cometbft/blocksync"
	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/evidence"
	"github.com/cometbft/cometbft/p2p"
	blockproto "github.com/cometbft/cometbft/proto/tendermint/blocksync"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	sm "github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/store"
	"github.com/cometbft/cometbft/types"
)

// consensusReactor makes a failure to start consensus the ledger's failure. CometBFT's own panics on a goroutine that
// nothing recovers, and when it is stopped afterwards it waits for ever for rounds that never began.
type consensusReactor struct {
	*consensus.Reactor
	engine      *Engine
	rounds      *consensus.State
	startFailed atomic.Bool
}

func newConsensusReactor(e *Engine, rounds *consensus.State, syncFirst bool) *consensusReactor {
	r := &consensusReactor{Reactor: consensus.NewReactor(rounds, syncFirst), engine: e, rounds: rounds}
	r.BaseReactor = *p2p.NewBaseReactor("Consensus", r) // so that Start and Stop call the methods below
	return r
}

func (r *consensusReactor) OnStart() error {
	r.start(r.Reactor.OnStart)
	return nil
}

// SwitchToConsensus is called by block sync when that has caught up.
func (r *consensusReactor) SwitchToConsensus(state sm.State, skipWAL bool) {
	r.start(func() error {
		r.Reactor.SwitchToConsensus(state, skipWAL)
		return nil
	})
}

func (r *consensusReactor) start(start func() error) {
	if err := catchPanic(start); err != nil {
		r.startFailed.Store(true)
		cause, _, _ := strings.Cut(err.Error(), "\n") // A dump of the consensus state follows.
		r.engine.Fail(fmt.Errorf("cannot resume consensus from %s: %s", walPath(r.engine.Dir), cause))
	}
}

func (r *consensusReactor) OnStop() {
	if r.startFailed.Load() {
		_ = r.rounds.Stop() // The error says only that it was not running.
		return
	}
	r.Reactor.OnStop()
}

// blockRangeKey is where a peer's last blockRange is kept.
const blockRangeKey = "waybill.blockRange"

// blockRange is the blocks that a peer says it has.
type blockRange struct{ first, last int64 }

// blockSyncReactor notes which blocks each peer has.
type blockSyncReactor struct{ *blocksync.Reactor }

func (r blockSyncReactor) Receive(e p2p.Envelope) {
	if status, ok := e.Message.(*blockproto.StatusResponse); ok {
		e.Src.Set(blockRangeKey, blockRange{status.Base, status.Height})
	}
	r.Reactor.Receive(e)
}

func askForBlockRange(peer p2p.Peer) {
	peer.TrySend(p2p.Envelope{ChannelID: blocksync.BlocksyncChannel, Message: &blockproto.StatusRequest{}})
}

// evidencePool passes over evidence that is older than this node's first block, and so cannot be checked here. CometBFT
// would refuse a committed block that holds such evidence, and stop. ProcessProposal gives such a block no vote, so
// it is committed only if enough other validators have checked it.
type evidencePool struct {
	*evidence.Pool
	blocks *store.BlockStore
}

func (p evidencePool) CheckEvidence(list types.EvidenceList) error {
	return p.Pool.CheckEvidence(slices.DeleteFunc(slices.Clone(list), func(e types.Evidence) bool { return e.Height() < p.blocks.Base() }))
}

// evidenceReactor ignores such evidence when a peer sends it. CometBFT would drop the peer.
type evidenceReactor struct {
	*evidence.Reactor
	blocks *store.BlockStore
}

func (r evidenceReactor) Receive(e p2p.Envelope) {
	if list, ok := e.Message.(*cmtproto.EvidenceList); ok {
		list.Evidence = slices.DeleteFunc(list.Evidence, func(encoded cmtproto.Evidence) bool {
			decoded, err := types.EvidenceFromProto(&encoded)
			return err == nil && decoded.Height() < r.blocks.Base()
		})
	}
	r.Reactor.Receive(e)
}
