package comet

// A restored node cannot know all that its key signed after the backup, so it signs nothing until it has caught up.
// catchup.go says when that is.
//
// The file HOLD stands for as long as the hold does: a JSON list of the key's last votes, which may be empty.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cometbft/cometbft/consensus"
	cstypes "github.com/cometbft/cometbft/consensus/types"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/privval"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const holdFile = "HOLD"

var (
	errHeld        = errors.New("this node was restored, and signs nothing until it has caught up")
	errVotedBefore = errors.New("this node cast that vote before it was restored")
)

func writeHold(dir string, votes []*types.Vote) error {
	file, err := cmtjson.Marshal(votes)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, holdFile), file, 0o600)
}

func readHold(dir string) (votes []*types.Vote, found bool, err error) {
	path := filepath.Join(dir, holdFile)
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

// hold is the signer as consensus sees it. On a node that was not restored it only passes calls on.
type hold struct {
	*privval.FilePV
	engine  *Engine
	rounds  *consensus.State
	earlier []*types.Vote // signed before the restore

	held atomic.Bool // changed under mu

	mu sync.Mutex // taken inside consensus's lock; guards FilePV's state and what follows
	// owed are the votes that were refused at the present height. Consensus asks for each only once.
	owed []*cmtproto.Vote
	// seen are the votes of the height at which the hold ended. Peers may have sent back some of this key's own.
	seen *cstypes.HeightVoteSet
}

func loadHold(e *Engine, signer *privval.FilePV, rounds *consensus.State) (*hold, error) {
	earlier, held, err := readHold(e.Dir)
	h := &hold{FilePV: signer, engine: e, rounds: rounds, earlier: earlier}
	h.held.Store(held)
	return h, err
}

// Holding reports whether this node was restored and signs nothing yet.
func (e *Engine) Holding() bool {
	if p := e.parts.Load(); p != nil {
		return p.hold.held.Load()
	}
	_, err := os.Stat(filepath.Join(e.Dir, holdFile))
	return err == nil
}

func (h *hold) SignProposal(network string, proposal *cmtproto.Proposal) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held.Load() {
		return errHeld
	}
	return h.FilePV.SignProposal(network, proposal)
}

func (h *hold) SignVote(network string, vote *cmtproto.Vote) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.held.Load() {
		return h.sign(network, vote)
	}
	if len(h.owed) > 0 && h.owed[0].Height != vote.Height {
		h.owed = nil
	}
	h.owed = append(h.owed, vote)
	return errHeld
}

func (h *hold) sign(network string, vote *cmtproto.Vote) error {
	if h.seen != nil && h.seen.Height() == vote.Height && hasVote(h.seen, vote) {
		return errVotedBefore
	}
	return h.FilePV.SignVote(network, vote)
}

// hasVote reports whether the votes of a height hold one from that validator, of that round and type.
func hasVote(votes *cstypes.HeightVoteSet, like *cmtproto.Vote) bool {
	set := votes.Prevotes(like.Round)
	if like.Type == cmtproto.PrecommitType {
		set = votes.Precommits(like.Round)
	}
	return set.BitArray().GetIndex(int(like.ValidatorIndex))
}

// watch ends the hold, if there is one, once the node has caught up.
func (h *hold) watch(ctx context.Context, p *parts) {
	if !h.held.Load() {
		return
	}
	e, progress := h.engine, catchUp{signed: h.LastSignState.Height}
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
		round := h.rounds.GetRoundState()
		h.recast(round)
		if progress.done(e.standing(p, round), time.Now()) {
			if err := h.end(round); err != nil {
				e.Fail(err)
			}
			return
		}
	}
}

// recast gives consensus the earlier votes that it lacks and has come far enough to take.
func (h *hold) recast(round *cstypes.RoundState) {
	for _, vote := range h.earlier {
		if vote.Height == round.Height && vote.Round <= round.Round && !hasVote(round.Votes, vote.ToProto()) {
			_, _ = h.rounds.AddVote(vote.Copy(), "") // It only queues the vote.
		}
	}
}

// end casts the votes that are owed. To the network they are merely late.
func (h *hold) end(round *cstypes.RoundState) error {
	if err := os.Remove(filepath.Join(h.engine.Dir, holdFile)); err != nil {
		return err
	}
	var late []*types.Vote
	h.mu.Lock()
	h.held.Store(false)
	h.seen = round.Votes
	for _, owed := range h.owed {
		if owed.Height == round.Height && h.sign(h.engine.Genesis.Network, owed) == nil {
			owed.ExtensionSignature = nil // The signer adds one, although extensions are off.
			if vote, err := types.VoteFromProto(owed); err == nil {
				late = append(late, vote)
			}
		}
	}
	h.owed = nil
	h.mu.Unlock()
	for _, vote := range late {
		_, _ = h.rounds.AddVote(vote, "")
	}
	h.engine.Log.Info("this node has caught up since its restore, and may vote again", "height", round.Height-1)
	return nil
}

func (e *Engine) standing(p *parts, round *cstypes.RoundState) standing {
	s := standing{directory: e.State.Head().Directory, step: step{round.Height, round.Round, round.Step}}
	for _, node := range s.directory.Nodes {
		if node.Key == op.PublicKeyOf(e.Key) {
			s.power = node.Power
			continue
		}
		other := claim{power: node.Power}
		if peer := p.sw.Peers().Get(idOf(node.Key)); peer != nil {
			if state, ok := peer.Get(types.PeerStateKey).(*consensus.PeerState); ok {
				other.height = state.GetHeight()
			}
		}
		s.others = append(s.others, other)
	}
	return s
}
