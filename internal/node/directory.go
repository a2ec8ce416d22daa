package node

// This file passes the ledger's directory to the mesh, and a seed's hints to the ledger.

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
)

const (
	// The pause between rounds of asking the seeds doubles from the first to the last.
	firstSeedPause = 250 * time.Millisecond
	lastSeedPause  = 4 * time.Second
	maxSeedHints   = 1000
)

// shareDirectory returns a channel that is closed when it must be called again.
func (n *Node) shareDirectory() (changed <-chan struct{}, err error) {
	directory, changed := n.ledger.Directory()
	nodes := make([]mesh.Node, len(directory.Nodes))
	for i, node := range directory.Nodes {
		nodes[i] = mesh.Node{Name: node.Name, Member: node.Member, Key: node.Key[:], Address: node.Mesh}
	}
	return changed, n.mesh.SetDirectory(nodes)
}

func (n *Node) followDirectory(ctx context.Context) {
	for {
		changed, err := n.shareDirectory()
		if err != nil {
			n.fail(err)
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// warnOfUnknownMembers catches a misspelt member, whose rule would otherwise do nothing in silence.
func (n *Node) warnOfUnknownMembers(rules policy.Rules) {
	directory, _ := n.ledger.Directory()
	var unknown []string
	for _, rule := range slices.Concat(rules.Export, rules.Import) {
		for _, member := range rule.Members {
			if member != policy.Everyone && directory.Member(member) == nil && !slices.Contains(unknown, member) {
				unknown = append(unknown, member)
			}
		}
	}
	if len(unknown) > 0 {
		n.log.Warn("the sharing rules name members that the network does not have yet; check their spelling and letter case "+
			"with waybill network show", "members", unknown)
	}
}

func (n *Node) answerSeed() []byte {
	answer, _ := json.Marshal(append(n.ledger.Peers(), n.replicaHints()...)) // Keys and texts always encode.
	return answer
}

// askSeeds tells the ledger where others are, whenever it has nobody to follow.
func (n *Node) askSeeds(ctx context.Context) {
	problems := map[string]string{}
	for pause := firstSeedPause; len(n.identity.Seeds) > 0; pause = min(2*pause, lastSeedPause) {
		if status := n.ledger.Status(); status.Peers == 0 {
			for _, seed := range n.identity.Seeds {
				if err := n.askSeed(ctx, seed); err != nil && ctx.Err() == nil && problems[seed] != err.Error() {
					problems[seed] = err.Error()
					n.log.Info("a seed node has not answered yet; trying again", "seed", seed, "reason", err)
				}
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (n *Node) askSeed(ctx context.Context, seed string) error {
	answer, err := n.mesh.QuerySeed(ctx, seed)
	if err != nil {
		return err
	}
	var hints []ledger.Peer
	if err := json.Unmarshal(answer, &hints); err != nil || len(hints) == 0 {
		return err
	}
	// The first is the seed itself, with the address that it has bound.
	if bound, err := netip.ParseAddrPort(hints[0].Consensus); err == nil && (bound.Addr().IsUnspecified() || bound.Addr().IsLoopback()) {
		host, _, _ := net.SplitHostPort(seed)
		_, port, _ := net.SplitHostPort(hints[0].Consensus)
		hints[0].Consensus = net.JoinHostPort(host, port)
	}
	n.ledger.AddPeers(hints[:min(len(hints), maxSeedHints)])
	return nil
}
