package node

// The directory has one consensus address for each node, which for a node with replicas may be that of a dead machine.
// Its active replica dials out, so that matters only between two such nodes. They ask each other, over the mesh.

import (
	"context"
	"encoding/json"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/store/replica"
)

const peerReplicasInterval = 2 * time.Second

// replicaHints end the answer to a seed's question, with the consensus address of this replica.
func (n *Node) replicaHints() (hints []ledger.Peer) {
	if n.group == nil {
		return nil
	}
	for _, r := range n.group.Replicas() {
		if r.Role == replica.Active && r.Consensus != "" {
			hints = append(hints, ledger.Peer{Key: n.identity.Card.Key, Consensus: r.Consensus})
		}
	}
	return hints
}

// exchangeReplicaAddresses tells the peers of replicas that were added or removed, and looks for the peers' active ones.
func (n *Node) exchangeReplicaAddresses(ctx context.Context) {
	for ; ctx.Err() == nil; pause(ctx, peerReplicasInterval) {
		n.mesh.SetAdvertised(n.meshAddresses())
		directory, _ := n.ledger.Directory()
		for _, node := range directory.Nodes {
			if address := n.mesh.ServingAddress(node.Name); address != "" && !n.ledger.HasLinkTo(node.Key) {
				n.askForConsensusAddress(ctx, address, node.Key)
			}
		}
	}
}

// askForConsensusAddress leaves it to the next round if there is no answer.
func (n *Node) askForConsensusAddress(ctx context.Context, meshAddress string, key op.PublicKey) {
	var hints []ledger.Peer
	answer, err := n.mesh.QuerySeed(ctx, meshAddress)
	if err != nil || json.Unmarshal(answer, &hints) != nil || len(hints) < 2 {
		return
	}
	if last := hints[len(hints)-1]; last.Key == key && (!isLoopback(last.Consensus) || isLoopback(meshAddress)) {
		n.ledger.SetServingAddress(last)
	}
}
