package comet

// A restored node cannot know all that its key signed after the backup, so it signs nothing until it has caught up.
// restore.go says when that is.
//
// The file HOLD exists for as long as signing is paused: a JSON list of the key's last votes, which may be empty.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cometbft/cometbft/consensus"
	cstypes "github.com/cometbft/cometbft/consensus/types"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/privval"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const pauseFile = "HOLD"

var (
	errSigningPaused = errors.New("this node was restored, and signs nothing until it has caught up")
	errVotedBefore   = errors.New("this node cast that vote before it was restored")
)

func writePauseFile(dir string, votes []*types.Vote) error {
	file, err := cmtjson.Marshal(votes)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, pauseFile), file, 0o600)
}

func readPauseFile(dir string) (votes []*types.Vote, found bool, err error) {
	path := filepath.Join(dir, pauseFile)
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err == nil {
		err = cmtjson.Unmarshal(file, &votes)
	}
	if err != nil {
		return nil, true, fmt.Errorf("cannot read %s: %w; restore the backup again", path, err)
	}
	return votes, true, nil
}

// signingGuard is the signer as consensus sees it. On a node that was not restored and has no replicas, it only passes
// calls on.
type signingGuard struct {
	*privval.FilePV
	engine  *Engine
	record  *votingRecord // nil on a node without replicas
	rounds  *consensus.State
	earlier []*types.Vote // signed before the restore

	paused atomic.Bool // changed under mu

	mu sync.Mutex // taken inside consensus's lock; guards FilePV's state and what follows
	// withheld are the votes that were refused at the present height. Consensus asks for each only once.
	withheld []*cmtproto.Vote
	// received are the votes of the height at which signing resumed. Peers may have sent back some of this key's own.
	received *cstypes.HeightVoteSet
}

func loadSigningGuard(e *Engine, signer *privval.FilePV, record *votingRecord, rounds *consensus.State) (*signingGuard, error) {
	earlier, paused, err := readPauseFile(e.Dir)
	g := &signingGuard{FilePV: signer, engine: e, record: record, rounds: rounds, earlier: earlier}
	g.paused.Store(paused)
	return g, err
}

// SigningPaused reports whether this node was restored and signs nothing yet.
func (e *Engine) SigningPaused() bool {
	if p := e.services.Load(); p != nil {
		return p.signingGuard.paused.Load()
	}
	_, err := os.Stat(filepath.Join(e.Dir, pauseFile))
	return err == nil
}

func (g *signingGuard) SignProposal(network string, proposal *cmtproto.Proposal) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.paused.Load() {
		return errSigningPaused
	}
	if err := g.FilePV.SignProposal(network, proposal); err != nil {
		return err
	}
	return g.record.save(&g.LastSignState)
}

func (g *signingGuard) SignVote(network string, vote *cmtproto.Vote) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.paused.Load() {
		return g.sign(network, vote)
	}
	if len(g.withheld) > 0 && g.withheld[0].Height != vote.Height {
		g.withheld = nil
	}
	g.withheld = append(g.withheld, vote)
	return errSigningPaused
}

func (g *signingGuard) sign(network string, vote *cmtproto.Vote) error {
	if g.received != nil && g.received.Height() == vote.Height && hasVote(g.received, vote) {
		return errVotedBefore
	}
	if err := g.FilePV.SignVote(network, vote); err != nil {
		return err
	}
	return g.record.save(&g.LastSignState)
}

// hasVote reports whether the votes of a height hold one from that validator, of that round and type.
func hasVote(votes *cstypes.HeightVoteSet, like *cmtproto.Vote) bool {
	set := votes.Prevotes(like.Round)
	if like.Type == cmtproto.PrecommitType {
		set = votes.Precommits(like.Round)
	}
	return set.BitArray().GetIndex(int(like.ValidatorIndex))
}

// resumeWhenCaughtUp ends the pause, if there is one, once the node has caught up. It goes on until consensus has
// passed the heights of the earlier votes, which a slow node may reach only after the pause.
func (g *signingGuard) resumeWhenCaughtUp(ctx context.Context, s *services) {
	if !g.paused.Load() {
		return
	}
	e, tracker := g.engine, catchUpTracker{signed: g.LastSignState.Height}
	e.Log.Info("this node signs no vote until it has caught up with its peers")
	ticker := time.NewTicker(peerCheckInterval)
	defer ticker.Stop()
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
		}
		if !g.paused.Load() && !slices.ContainsFunc(g.earlier, func(vote *types.Vote) bool { return vote.Height >= round.Height }) {
			return
		}
	}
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
	if err := os.Remove(filepath.Join(g.engine.Dir, pauseFile)); err != nil {
		return err
	}
	var late []*types.Vote
	g.mu.Lock()
	g.paused.Store(false)
	g.received = round.Votes
	for _, withheld := range g.withheld {
		if withheld.Height == round.Height && g.sign(g.engine.Genesis.Network, withheld) == nil {
			withheld.ExtensionSignature = nil // The signer adds one, although extensions are off.
			if vote, err := types.VoteFromProto(withheld); err == nil {
				late = append(late, vote)
			}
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
