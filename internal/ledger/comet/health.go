package comet

// Whether the ledger makes progress when it should. CometBFT goes through rounds for ever without a word, so a node
// with a quorum in reach and no failure can still be stalled.

import (
	"context"
	"fmt"
	"time"

	"github.com/cometbft/cometbft/p2p"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	healthInterval = 250 * time.Millisecond
	// defaultStallTimeout outlasts two failed rounds on the slowest link.
	defaultStallTimeout = 10 * time.Second
)

// Health is what the last check found.
type Health struct {
	Stall string        // why a block that is due has not come, or ""
	Clock string        // what is wrong with the clock, or ""
	Trust receipt.Trust // of the last block; zero before the first
}

// Health never waits.
func (e *Engine) Health() Health {
	if health := e.health.Load(); health != nil && e.Failure() == nil {
		return *health
	}
	return Health{}
}

// setHealth logs each problem when it begins and when it ends.
func (e *Engine) setHealth(health Health) {
	before := e.Health()
	e.health.Store(&health)
	switch {
	case health.Clock != "" && before.Clock == "":
		e.Log.Warn("a clock is wrong", "problem", health.Clock)
	case health.Clock == "" && before.Clock != "":
		e.Log.Info("the clock agrees with the ledger again")
	}
	switch {
	case health.Stall != "" && before.Stall == "":
		e.Log.Error("the ledger is stalled; messages go on and ops wait on disk", "cause", health.Stall)
	case health.Stall == "" && before.Stall != "":
		e.Log.Info("the ledger is not stalled any more")
	}
}

// watchHealth takes no lock that is held while a block is applied, so that it also reports a block that never ends.
func (e *Engine) watchHealth(ctx context.Context, s *services) {
	var (
		health   Health
		clocks   = clockReading{ledger: e.Genesis.Time.Std()}
		height   int64
		dueSince = time.Now()
	)
	repeat(ctx, healthInterval, func() {
		if e.Failure() != nil {
			return
		}
		if head := e.State.Head(); head.Height != height {
			height, dueSince = head.Height, time.Now()
			if last, err := e.Block(height); err == nil {
				clocks, health.Trust = readClocks(last, op.PublicKeyOf(e.Key)), last.Trust(e.Genesis.Network)
			}
		}
		if proposed := e.proposedTime.Load(); proposed != nil {
			clocks.ledger = latest(clocks.ledger, *proposed)
		}
		health.Clock, health.Stall = clocks.problem(e.Now(), e.isSoleValidator()), ""
		pruned := needsPrunedBlocks(s.sw, height)
		if !pruned && !e.blockIsDue() {
			dueSince = time.Now()
		}
		if time.Since(dueSince) > e.StallTimeout {
			health.Stall = e.stallCause(height, pruned, health.Clock)
			s.sw.Peers().ForEach(askForBlockRange) // They may have pruned since they last said.
		}
		e.setHealth(health)
	})
}

// blockIsDue reports whether anything that this node knows of calls for another block.
func (e *Engine) blockIsDue() bool {
	head := e.State.Head()
	listed := head.Directory.NodeByKey(op.PublicKeyOf(e.Key)) != nil
	deadlinePassed := head.Due != 0 && head.Due <= op.TimeOf(e.Now())
	return head.Height == 0 || e.proofDue.Load() || e.proposedTime.Load() != nil || deadlinePassed || listed && e.OpsWait() || e.isBehind(0)
}

// needsPrunedBlocks reports whether most peers have pruned the block after height, and none has it.
func needsPrunedBlocks(sw *p2p.Switch, height int64) bool {
	peers, pruned := sw.Peers().Copy(), 0
	for _, peer := range peers {
		blocks, _ := peer.Get(blockRangeKey).(blockRange)
		if blocks.first > height+1 {
			pruned++
		} else if blocks.last > height {
			return false
		}
	}
	return pruned > 0 && 2*pruned >= len(peers)
}

func (e *Engine) stallCause(height int64, pruned bool, clockProblem string) string {
	switch {
	case pruned:
		return fmt.Sprintf("its peers have pruned block %d, which it needs: stop it, and run waybill network join with --trust "+
			"and the value that waybill status shows on a node that you trust", height+1)
	case clockProblem != "" && !e.isSoleValidator():
		return clockProblem
	case !e.Quorum():
		return fmt.Sprintf("there is no quorum for block %d among the peers in reach: see that the other validators run, and can be reached", height+1)
	case e.SigningPaused():
		return errSigningPaused.Error()
	}
	return fmt.Sprintf("block %d is overdue although a quorum is in reach: see the status, the clock and the disk of each validator", height+1)
}

// repeat calls f at once, and then at each interval until ctx ends.
func repeat(ctx context.Context, interval time.Duration, f func()) {
	for {
		f()
		select {
		case <-ctx.Done():
			return
		case <-clock.NextTick(interval):
		}
	}
}
