package comet

// A connection can die without a word, as when a firewall forgets it. CometBFT takes up to 105 seconds to notice, or
// TCP's quarter of an hour if it is stuck in a write, and meanwhile refuses the peer's new connections as duplicates.

import (
	"context"
	"time"

	"github.com/cometbft/cometbft/p2p"
)

// Any byte ends a silence, so a slow link is not taken for a dead one.
const (
	askAfter   = 4 * time.Second
	maxSilence = 3 * askAfter
)

// dropSilentPeers asks a quiet peer for its height, which every node answers, and drops one that stays silent.
func dropSilentPeers(ctx context.Context, sw *p2p.Switch) {
	repeat(ctx, askAfter/2, func() {
		for _, peer := range sw.Peers().Copy() {
			switch silence := peer.Status().RecvMonitor.Idle; {
			case silence > maxSilence:
				sw.StopPeerForError(peer, "it has gone silent")
			case silence > askAfter:
				askForBlockRange(peer)
			}
		}
	})
}
