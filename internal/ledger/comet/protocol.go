package comet

// What a node tells a peer about itself, and the peers that it cannot run a ledger with.

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/cometbft/cometbft/blocksync"
	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/evidence"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/version"

	"github.com/waybill-broker/waybill/client/op"
)

// Protocol is the version of all that must be the same at both ends of a consensus link: CometBFT's messages, its
// channels, and the size of a packet. The snapshot channel is used only if both ends name it.
const Protocol = 1

// nodeInfo is sent in the handshake. CometBFT itself compares only the network and the version of blocks.
func (e *Engine) nodeInfo() p2p.DefaultNodeInfo {
	return p2p.DefaultNodeInfo{
		ProtocolVersion: p2p.NewProtocolVersion(Protocol, version.BlockProtocol, uint64(e.Genesis.Rules)),
		DefaultNodeID:   e.nodeKey().ID(), Network: e.Genesis.Network, Version: releasePrefix + e.Release,
		Moniker:    e.Genesis.Hash().String(),
		ListenAddr: "0.0.0.0:1", // Peers check its form, and take the real one from the directory.
		Channels: []byte{
			blocksync.BlocksyncChannel, consensus.StateChannel, consensus.DataChannel, consensus.VoteChannel,
			consensus.VoteSetBitsChannel, mempool.MempoolChannel, evidence.EvidenceChannel, snapshotChannel,
		},
	}
}

// mismatch says why a peer cannot share a ledger with this node, or is "".
func (e *Engine) mismatch(peer p2p.NodeInfo) string {
	info, _ := peer.(p2p.DefaultNodeInfo)
	switch theirs, ours := info.ProtocolVersion, e.info.ProtocolVersion; {
	case theirs.P2P != ours.P2P:
		return fmt.Sprintf("it speaks version %d of the consensus protocol and this node %d; upgrade the older", theirs.P2P, ours.P2P)
	case theirs.App != ours.App:
		return fmt.Sprintf("it runs version %d of the ledger's rules and this node %d; upgrade the older", theirs.App, ours.App)
	case info.Moniker != e.info.Moniker:
		return "its genesis file differs from this node's; give both nodes the same"
	}
	return ""
}

// mismatches holds the reason for each peer whose last handshake showed one.
type mismatches struct {
	mu      sync.Mutex
	reasons map[p2p.ID]string
}

// noteMismatch logs a reason once. "" says that there is none any more.
func (e *Engine) noteMismatch(id p2p.ID, name, reason string) {
	m := &e.mismatches
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case reason == "":
		delete(m.reasons, id)
	case reason != m.reasons[id]:
		m.reasons[id] = reason
		e.Log.Error("refused a consensus peer", "peer", name, "reason", reason)
	}
}

// Incompatible lists the peers that this node refuses for their versions or their genesis file, by name.
func (e *Engine) Incompatible() (peers []op.Incompatible) {
	m := &e.mismatches
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.reasons) == 0 {
		return nil
	}
	targets := e.targets()
	for id, reason := range m.reasons {
		if t, ok := targets[id]; ok {
			peers = append(peers, op.Incompatible{Node: t.name, Reason: reason})
		} else {
			delete(m.reasons, id)
		}
	}
	slices.SortFunc(peers, func(a, b op.Incompatible) int { return cmp.Compare(a.Node, b.Node) })
	return peers
}
