package comet

// This file holds CometBFT's settings.

import (
	"time"

	"github.com/cometbft/cometbft/config"
	cmted25519 "github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

const maxBlockBytes = 2 << 20

// A round waits for its proposal for minProposeTimeout plus three times what recent votes have taken. On a LAN a
// dead proposer therefore costs a third of a second, and on a WAN a live one is given the time that it needs.
const (
	minProposeTimeout = 300 * time.Millisecond
	maxVoteSample     = 1500 * time.Millisecond // a longer one is an outage, not a slow link
	voteTimeout       = 100 * time.Millisecond  // after two thirds have voted without agreeing
)

func newConfig(dir string) *config.Config {
	cfg := config.DefaultConfig().SetRoot(dir)

	c := cfg.Consensus
	c.SetWalFile(walPath(dir))
	c.CreateEmptyBlocks, c.SkipTimeoutCommit, c.TimeoutCommit = false, true, 0
	c.TimeoutPropose, c.TimeoutPrevote, c.TimeoutPrecommit = 2*minProposeTimeout, voteTimeout, voteTimeout
	c.PeerGossipSleepDuration = 5 * time.Millisecond

	p := cfg.P2P
	p.FlushThrottleTimeout = time.Millisecond
	p.SendRate, p.RecvRate = 200<<20, 200<<20
	p.MaxPacketMsgPayloadSize = 32 << 10 // must be the same on all nodes
	p.AllowDuplicateIP, p.MaxNumInboundPeers = true, op.MaxNodes

	// The mempool holds a few packs for each node, so checking them again after each block costs little, and it
	// clears out those that were sent twice.
	m := cfg.Mempool
	m.Recheck, m.Size, m.CacheSize = true, 20_000, 100_000
	m.MaxTxBytes, m.MaxTxsBytes = machine.MaxPackBytes, 256<<20
	return cfg
}

func genesisDoc(g op.Genesis) (*types.GenesisDoc, error) {
	d, err := g.Directory()
	if err != nil {
		return nil, err
	}
	doc := &types.GenesisDoc{ChainID: g.Network, GenesisTime: g.Time.Std(), ConsensusParams: types.DefaultConsensusParams()}
	doc.ConsensusParams.Block.MaxBytes = maxBlockBytes
	doc.ConsensusParams.Evidence.MaxBytes = maxBlockBytes / 16
	doc.ConsensusParams.Version.App = uint64(g.Rules)
	for _, node := range d.Nodes {
		if node.Power > 0 {
			doc.Validators = append(doc.Validators, types.GenesisValidator{PubKey: cmted25519.PubKey(node.Key[:]), Power: node.Power, Name: node.Name})
		}
	}
	return doc, doc.ValidateAndComplete()
}
