package comet

// Clocks. CometBFT can refuse every block that is too far ahead of the local clock, but it then also refuses blocks that
// have been committed, and panics. So that check is off, and this node only withholds its vote from such a proposal.

import (
	"fmt"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

// clockTolerance is how far ahead of this node's clock a block may be and still get its vote.
const clockTolerance = time.Minute

// isSoleValidator reports whether this node has all the voting power.
func (e *Engine) isSoleValidator() bool {
	self := op.PublicKeyOf(e.Key)
	return !slices.ContainsFunc(e.State.Head().Directory.Nodes, func(n op.Node) bool { return n.Power > 0 && n.Key != self })
}

// acceptsTime reports whether a proposal of that time may have this node's vote. A sole validator takes any time, because
// that comes from its own last vote, and nobody else could commit a block.
func (e *Engine) acceptsTime(proposed time.Time) bool {
	return proposed.Sub(e.Now()) < clockTolerance || e.isSoleValidator()
}

// clockReading is what the last block says about the validators' clocks. A time is zero if there was no such vote.
type clockReading struct {
	ledger time.Time // the least time that the next block can have
	own    time.Time // of this node's vote
	others time.Time // the median of the other votes
}

func readClocks(last receipt.Block, self op.PublicKey) clockReading {
	reading := clockReading{ledger: last.Time}
	var others []time.Time
	for _, v := range last.Validators {
		if v.Key == self {
			reading.own = v.Time
		} else if !v.Time.IsZero() {
			others = append(others, v.Time)
		}
	}
	if len(others) == 0 {
		reading.ledger = latest(reading.ledger, reading.own)
		return reading
	}
	slices.SortFunc(others, time.Time.Compare)
	reading.others = others[(len(others)-1)/2]
	return reading
}

// problem says what is wrong with the clock, or is "".
func (r clockReading) problem(now time.Time, soleValidator bool) string {
	behind, ahead := r.ledger.Sub(now), r.own.Sub(r.others)
	// A vote that is still in the future was cast before the clock was set back.
	uncorrected := r.own.Sub(now) < clockTolerance
	switch {
	case behind >= clockTolerance && soleValidator:
		return fmt.Sprintf("the ledger's time is %v ahead of this node's clock: ops commit, but the ledger's time stands still until the clock "+
			"reaches it, so deadlines come late and signatures expire early", roughly(behind))
	case behind >= clockTolerance:
		return fmt.Sprintf("the ledger's time is %v ahead of this node's clock, so this node votes for no block: set the clock, "+
			"or if it is right, have the other validators set theirs and wait for that time to pass", roughly(behind))
	case !r.own.IsZero() && !r.others.IsZero() && ahead >= clockTolerance && uncorrected:
		return fmt.Sprintf("at the last block this node's clock was %v ahead of the other validators' clocks: set whichever is wrong", roughly(ahead))
	}
	return ""
}

// roughly keeps a message the same from one second to the next.
func roughly(d time.Duration) time.Duration { return d.Round(time.Minute) }

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
