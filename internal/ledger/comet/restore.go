package comet

// When a restored node has caught up. Heights here are those being voted on: one above a node's last block.

import (
	"cmp"
	"slices"
	"time"

	cstypes "github.com/cometbft/cometbft/consensus/types"

	"github.com/waybill-broker/waybill/client/op"
)

const (
	// settleTime lets peers send back the votes that this key cast at their height.
	settleTime = 2 * time.Second
	// absentTime is how long a node that does not answer is waited for, when the others need no more than this one.
	absentTime = 15 * time.Second
)

// peerProgress is another node's power, and the height that it says it is at: 0 if it has said nothing.
type peerProgress struct{ power, height int64 }

// roundStep is how far consensus has got on this node.
type roundStep struct {
	height int64
	round  int32
	phase  cstypes.RoundStepType
}

// observation is what this node sees at one moment.
type observation struct {
	roundStep
	directory *op.Directory
	power     int64
	others    []peerProgress
}

// quorumHeight is the least height that a quorum, with this node in it, has not passed. So a liar cannot raise it
// while the others make a quorum. It is 0 if this node alone is one.
func (s observation) quorumHeight() (height int64, found bool) {
	counted, total := s.power, s.power
	for _, other := range s.others {
		total += other.power
	}
	for _, other := range slices.SortedFunc(slices.Values(s.others), func(a, b peerProgress) int { return cmp.Compare(a.height, b.height) }) {
		if other.height > 0 && 3*counted <= 2*total {
			counted, height = counted+other.power, other.height
		}
	}
	return height, 3*counted > 2*total
}

// catchUpTracker decides from a node's observations when it has caught up, which happens in either of two ways.
//
// The network goes on without it. Whatever height the key signed at before, a quorum had voted at the one below, and
// any two quorums share a peer. So two above a quorum's height is a height at which it has never signed.
//
// Or the network stands still, being idle or in need of this node's vote, and this node has been at its height for
// long enough to have been sent any vote of its own that the peers hold.
type catchUpTracker struct {
	signed int64 // the height of the signer state

	last       observation
	quorum     int64     // the least quorumHeight under the present directory, or 0
	withQuorum time.Time // since when this node has been at its step, with a quorum no higher; or zero
	withAll    time.Time // likewise, with every node heard and none higher
}

func (c *catchUpTracker) caughtUp(s observation, now time.Time) bool {
	if s.directory != c.last.directory {
		c.quorum = 0
	}
	if s.roundStep != c.last.roundStep {
		c.withQuorum, c.withAll = time.Time{}, time.Time{}
	}
	c.last = s
	quorum, found := s.quorumHeight()
	if found && (c.quorum == 0 || quorum < c.quorum) {
		c.quorum = quorum
	}
	if c.quorum > 0 && s.height > max(c.quorum+1, c.signed) {
		return true
	}
	withQuorum := found && quorum <= s.height && c.signed <= s.height+1
	withAll := withQuorum && !slices.ContainsFunc(s.others, func(o peerProgress) bool { return o.height == 0 || o.height > s.height })
	withQuorumFor, withAllFor := trueFor(&c.withQuorum, withQuorum, now), trueFor(&c.withAll, withAll, now)
	return withAllFor >= settleTime || withQuorumFor >= absentTime
}

// trueFor keeps the time since which a condition has been true, and returns for how long.
func trueFor(since *time.Time, condition bool, now time.Time) time.Duration {
	if !condition {
		*since = time.Time{}
		return 0
	}
	if since.IsZero() {
		*since = now
	}
	return now.Sub(*since)
}
