package comet

// How this node stands among its peers.

import (
	"math"
	"time"

	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
)

// maxLag is how many blocks a node that has caught up may be behind its peers.
const maxLag = 3

func (e *Engine) inConsensus() bool {
	running := e.services.Load()
	return running != nil && !running.consensus.WaitSync()
}

// Peers is the number of connected nodes.
func (e *Engine) Peers() int {
	if sw := e.peers.Load(); sw != nil {
		return sw.Peers().Size()
	}
	return 0
}

// CatchingUp reports whether this node is fetching blocks, or is well behind a third of the power. Less than that
// could be lying about its height.
func (e *Engine) CatchingUp() bool {
	if !e.inConsensus() || e.pendingTrust.Load() != nil {
		return e.Failure() == nil
	}
	return e.isBehind(maxLag)
}

// isBehind reports whether more than a third of the power is more than lag blocks ahead.
func (e *Engine) isBehind(lag int64) bool {
	height := e.State.Head().Height
	ahead, total := e.power(false, func(peer *consensus.PeerState) bool { return peer != nil && peer.GetHeight()-1 > height+lag })
	return 3*ahead > total
}

// sinceCommit is the time since this run committed a block. Setting the clock does not change it.
func (e *Engine) sinceCommit() time.Duration {
	if committed := e.committed.Load(); committed != nil {
		return time.Since(*committed)
	}
	return math.MaxInt64
}

// Quorum reports whether blocks can be committed: more than two thirds of the power is connected, or is in reach
// through other nodes, as a block that has just been committed shows.
func (e *Engine) Quorum() bool {
	if !e.inConsensus() || e.Failure() != nil {
		return false
	}
	connected, total := e.power(true, func(*consensus.PeerState) bool { return true })
	return 3*connected > 2*total || e.sinceCommit() < time.Second
}

// Online reports whether a transaction sent now could reach a block. A node behind a firewall may have one peer.
func (e *Engine) Online() bool {
	return e.Quorum() || e.inConsensus() && e.Failure() == nil && e.Peers() > 0
}

// power adds up that of the connected validators that count, and that of all.
func (e *Engine) power(withSelf bool, counts func(*consensus.PeerState) bool) (counted, total int64) {
	peers, self := e.services.Load().sw.Peers(), op.PublicKeyOf(e.Key)
	for _, node := range e.State.Head().Directory.Nodes {
		total += node.Power
		if node.Key == self && withSelf {
			counted += node.Power
		} else if peer := peers.Get(idOf(node.Key)); peer != nil {
			if state, _ := peer.Get(types.PeerStateKey).(*consensus.PeerState); counts(state) {
				counted += node.Power
			}
		}
	}
	return counted, total
}

// FailedRounds counts the rounds that ended without a block, in the blocks that this run has applied. A block's own
// are counted with the next.
func (e *Engine) FailedRounds() uint64 { return e.failedRounds.Load() }

// ReachesAll reports whether every other validator is connected.
func (e *Engine) ReachesAll() bool {
	if !e.inConsensus() {
		return false
	}
	connected, total := e.power(true, func(*consensus.PeerState) bool { return true })
	return connected == total
}
