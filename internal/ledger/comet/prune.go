package comet

// Pruning of blocks. The header of each change of validators stays, because every receipt leads through all of them.

import (
	"bytes"
	"context"
	"fmt"
	"time"

	sm "github.com/cometbft/cometbft/state"
)

const (
	// minKeptBlocks stay whatever their age: they prove the present state, begin a snapshot, and serve a peer that is
	// only just behind.
	minKeptBlocks = 10
	// pruneStepBlocks bounds one write, and so how long a new block can wait for it.
	pruneStepBlocks                    = 500
	minPruneInterval, maxPruneInterval = 100 * time.Millisecond, time.Minute
)

// pruneBlocks deletes the blocks that are older than KeepBlocks, until ctx ends.
func (e *Engine) pruneBlocks(ctx context.Context, s *services) {
	if e.KeepBlocks == 0 {
		return
	}
	repeat(ctx, min(max(e.KeepBlocks/10, minPruneInterval), maxPruneInterval), func() {
		// Without snapshots, a newcomer has no way in but to replay every block.
		for more := e.State.Head().HashesAllState(); more && ctx.Err() == nil && e.Failure() == nil; {
			err := catchPanic(func() (err error) {
				more, err = e.pruneStep(s, e.Clock.StableDate().Add(-e.KeepBlocks))
				return err
			})
			if err != nil {
				e.Fail(fmt.Errorf("cannot prune the blocks: %w", err))
			}
		}
	})
}

// pruneStep deletes some of the blocks that were committed before cutoff, and reports whether there may be more.
func (e *Engine) pruneStep(s *services, cutoff time.Time) (more bool, err error) {
	first := s.blocks.Base()
	limit, end := min(first+pruneStepBlocks, e.State.Head().Height+1-minKeptBlocks), first
	for ; first > 0 && end < limit; end++ {
		meta, next := s.blocks.LoadBlockMeta(end), s.blocks.LoadBlockMeta(end+1)
		if meta == nil || next == nil {
			return false, fmt.Errorf("block %d or the next is missing", end)
		}
		// A block was committed at the time of the next one.
		if !next.Header.Time.Before(cutoff) {
			break
		}
		if !bytes.Equal(meta.Header.ValidatorsHash, meta.Header.NextValidatorsHash) {
			if err := s.keepStoredHeader(end); err != nil {
				return false, err
			}
		}
	}
	if end == first {
		return false, nil
	}
	// Given the real state, CometBFT would keep the last 100,000 headers to check evidence with, and never return to delete
	// them. Under this one all evidence has expired. See evidencePool.
	noEvidence := sm.State{LastBlockHeight: end, LastBlockTime: cutoff}
	if _, _, err := s.blocks.PruneBlocks(end, noEvidence); err != nil {
		return false, err
	}
	// The validators of the block before stay, because applying a block names those who voted for the one before.
	if from, to := max(1, first-1), end-1; from < to {
		err = s.states.PruneStates(from, to, to)
	}
	return end == first+pruneStepBlocks, err
}
