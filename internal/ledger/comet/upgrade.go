package comet

// Running beside, and after, other releases.

import (
	"bytes"
	"strings"

	"github.com/cometbft/cometbft/p2p"
	sm "github.com/cometbft/cometbft/state"
)

const (
	// releasePrefix comes before a node's release in its handshake.
	releasePrefix = "waybill/"
	// firstRelease sends CometBFT's version there.
	firstRelease    = "0.1.0"
	maxReleaseBytes = 64
)

// Releases names the release of each connected node, as that node states it.
func (e *Engine) Releases() map[string]string {
	releases := map[string]string{}
	s := e.services.Load()
	if s == nil {
		return releases
	}
	for _, node := range e.State.Head().Directory.Nodes {
		peer := s.sw.Peers().Get(idOf(node.Key))
		if peer == nil {
			continue
		}
		info, _ := peer.NodeInfo().(p2p.DefaultNodeInfo)
		release, stated := strings.CutPrefix(info.Version, releasePrefix)
		if !stated {
			release = firstRelease
		}
		releases[node.Name] = release[:min(len(release), maxReleaseBytes)]
	}
	return releases
}

// adoptMigration is for a node that an older release left behind. That release applied the last block of the old rules
// without the migration, and gave CometBFT that app hash. The ledger's state has been migrated since, when it was opened.
// Whether its hash is right shows at the next block, whose header must name it.
func (s *services) adoptMigration(e *Engine, last sm.State) (sm.State, error) {
	head := e.State.Head()
	migratedLast := head.Height > 0 && head.RulesSince == head.Height+1
	if !migratedLast || last.LastBlockHeight != head.Height || bytes.Equal(last.AppHash, appHash(head.State)) {
		return last, nil
	}
	last.AppHash = appHash(head.State)
	return last, s.states.Save(last)
}
