package comet

// This file ends the pause of signing after a restore, and gets consensus through the heights that were cut short.

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/cometbft/cometbft/consensus"
	cstypes "github.com/cometbft/cometbft/consensus/types"
	"github.com/cometbft/cometbft/p2p"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
)

// resumeWhenCaughtUp ends the pause, if there is one, once the node has caught up. It then helps consensus past
// the heights at which the key may have voted before, which a slow node may reach only after the pause.
func (g *signingGuard) resumeWhenCaughtUp(ctx context.Context, s *services) {
	if !g.restored {
		return
	}
	e, tracker := g.engine, catchUpTracker{signed: g.LastSignState.Height}
	if g.paused.Load() {
		e.Log.Info("this node signs no vote until it has caught up with its peers")
	}
	ticker := time.NewTicker(peerCheckInterval)
	defer ticker.Stop()
	var resumedAt int64
	var stuckSince time.Time
	for e.Failure() == nil {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !e.inConsensus() {
			continue
		}
		round := g.rounds.GetRoundState()
		g.resendEarlierVotes(round)
		if g.paused.Load() && tracker.caughtUp(e.observe(s.sw, round), time.Now()) {
			if err := g.resume(round); err != nil {
				e.Fail(err)
			}
			resumedAt = round.Height
		}
		switch {
		case g.paused.Load():
		case round.Height > max(resumedAt, tracker.signed):
			_ = os.Remove(filepath.Join(e.Dir, resumedFile)) // If it stays, the next start ends here too.
			return
		case trueFor(&stuckSince, g.missedItsPrevote(round), time.Now()) >= settleTime:
			g.precommitNil(round)
		}
	}
}

// ownVote is an unsigned vote of this key for no block, in the present round. Its index is -1 if the key has no power.
func (g *signingGuard) ownVote(round *cstypes.RoundState, kind cmtproto.SignedMsgType) *cmtproto.Vote {
	index, _ := round.Validators.GetByAddress(g.GetAddress())
	return &cmtproto.Vote{
		Type: kind, Height: round.Height, Round: round.Round, Timestamp: g.engine.Now().UTC(),
		ValidatorAddress: g.GetAddress(), ValidatorIndex: index,
	}
}

// missedItsPrevote reports whether consensus has enough prevotes to go on, and has not noticed. It looks only when a
// prevote arrives after it has come to that step. Its own usually does, but one from before the restore can be early.
func (g *signingGuard) missedItsPrevote(round *cstypes.RoundState) bool {
	prevote := g.ownVote(round, cmtproto.PrevoteType)
	return round.Step <= cstypes.RoundStepPrevote && prevote.ValidatorIndex >= 0 &&
		round.Votes.Prevotes(round.Round).HasTwoThirdsAny() && hasVote(round.Votes, prevote) &&
		!hasVote(round.Votes, g.ownVote(round, cmtproto.PrecommitType))
}

// precommitNil ends this key's part in a round with a vote for no block, which is always safe.
func (g *signingGuard) precommitNil(round *cstypes.RoundState) {
	g.mu.Lock()
	vote := g.signLate(g.ownVote(round, cmtproto.PrecommitType))
	g.mu.Unlock()
	if vote != nil {
		_, _ = g.rounds.AddVote(vote, "")
	}
}

// signLate signs a vote that consensus is not asking for. It returns nil if the key may not sign it.
func (g *signingGuard) signLate(unsigned *cmtproto.Vote) *types.Vote {
	if g.sign(g.engine.Genesis.Network, unsigned) != nil {
		return nil
	}
	unsigned.ExtensionSignature = nil // The signer adds one, although extensions are off.
	vote, _ := types.VoteFromProto(unsigned)
	return vote
}

// resendEarlierVotes gives consensus the earlier votes that it lacks and has come far enough to take.
func (g *signingGuard) resendEarlierVotes(round *cstypes.RoundState) {
	for _, earlier := range g.earlier {
		if earlier.Height != round.Height || earlier.Round > round.Round {
			continue
		}
		vote := earlier.Copy()
		vote.ValidatorIndex, _ = round.Validators.GetByAddress(vote.ValidatorAddress)
		if vote.ValidatorIndex >= 0 && !hasVote(round.Votes, vote.ToProto()) {
			_, _ = g.rounds.AddVote(vote, "") // It only queues the vote.
		}
	}
}

// resume casts the votes that were withheld. To the network they are merely late.
func (g *signingGuard) resume(round *cstypes.RoundState) error {
	if err := os.Rename(filepath.Join(g.engine.Dir, pauseFile), filepath.Join(g.engine.Dir, resumedFile)); err != nil {
		return err
	}
	var late []*types.Vote
	g.mu.Lock()
	g.paused.Store(false)
	g.received = round.Votes
	for _, withheld := range g.withheld {
		if withheld.Height != round.Height {
			continue
		}
		if vote := g.signLate(withheld); vote != nil {
			late = append(late, vote)
		}
	}
	g.withheld = nil
	g.mu.Unlock()
	for _, vote := range late {
		_, _ = g.rounds.AddVote(vote, "")
	}
	g.engine.Log.Info("this node has caught up since its restore, and may vote again", "height", round.Height-1)
	return nil
}

func (e *Engine) observe(sw *p2p.Switch, round *cstypes.RoundState) observation {
	s := observation{directory: e.State.Head().Directory, roundStep: roundStep{round.Height, round.Round, round.Step}}
	for _, node := range s.directory.Nodes {
		if node.Key == op.PublicKeyOf(e.Key) {
			s.power = node.Power
			continue
		}
		other := peerProgress{power: node.Power}
		if peer := sw.Peers().Get(idOf(node.Key)); peer != nil {
			if state, ok := peer.Get(types.PeerStateKey).(*consensus.PeerState); ok {
				other.height = state.GetHeight()
			}
		}
		s.others = append(s.others, other)
	}
	return s
}
