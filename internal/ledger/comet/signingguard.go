package comet

// A restored node cannot know all that its key signed after the backup, so it signs nothing until it has caught up.
// restore.go says when that is.
//
// The file HOLD exists for as long as signing is paused: a JSON list of the key's last votes, which may be empty. It is then
// renamed RESUMED, and deleted once consensus has passed the heights of those votes.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/cometbft/cometbft/consensus"
	cstypes "github.com/cometbft/cometbft/consensus/types"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/privval"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const pauseFile, resumedFile = "HOLD", "RESUMED"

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

func readVotes(path string) (votes []*types.Vote, found bool, err error) {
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
	engine *Engine
	record *votingRecord // nil on a node without replicas
	rounds *consensus.State

	restored bool          // at the start, one of the two files existed
	earlier  []*types.Vote // signed before the restore

	paused atomic.Bool // changed under mu

	mu sync.Mutex // taken inside consensus's lock; guards FilePV's state and what follows
	// withheld are the votes that were refused at the present height. Consensus asks for each only once.
	withheld []*cmtproto.Vote
	// received are the votes of the height at which signing resumed. Peers may have sent back some of this key's own.
	received *cstypes.HeightVoteSet
}

func loadSigningGuard(e *Engine, signer *privval.FilePV, record *votingRecord, rounds *consensus.State) (*signingGuard, error) {
	earlier, paused, err := readVotes(filepath.Join(e.Dir, pauseFile))
	restored := paused
	if !paused {
		earlier, restored, err = readVotes(filepath.Join(e.Dir, resumedFile))
	}
	g := &signingGuard{FilePV: signer, engine: e, record: record, rounds: rounds, restored: restored, earlier: earlier}
	g.paused.Store(paused)
	return g, err
}

// SigningPaused reports whether this node was restored and signs nothing yet.
func (e *Engine) SigningPaused() bool {
	if running := e.services.Load(); running != nil {
		return running.signingGuard.paused.Load()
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
