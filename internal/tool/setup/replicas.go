package setup

// This file writes the further replicas of a testnet's nodes.

import (
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// group lays out all the replicas of node i.
func (t Testnet) group(i int) (group []TestNode) {
	for r := 1; r <= t.replicas(); r++ {
		group = append(group, t.node(i, r))
	}
	return group
}

// writeReplicas gives the others the identity of the first, which has been written, and makes a group of them all.
func writeReplicas(group []TestNode, genesis op.Genesis) error {
	if len(group) == 1 {
		return nil
	}
	var founders []replica.Founder
	for i, n := range group {
		endpoints := replica.Endpoints{MQTT: n.MQTT, HTTP: n.HTTP, Mesh: n.Mesh, Consensus: n.Consensus, Version: node.Version()}
		founders = append(founders, replica.Founder{Dir: n.Dir, Address: n.Replication, Endpoints: endpoints})
		if i == 0 {
			continue
		}
		if err := copyIdentity(group[0].Dir, n.Dir); err != nil {
			return err
		}
		if err := n.writeConfig(); err != nil {
			return err
		}
	}
	return replica.Found(node.NetworkOf(genesis), founders...)
}

func copyIdentity(from, to string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	for name, mode := range map[string]os.FileMode{ledger.NodeKeyFile: 0o600, ledger.CardFile: 0o644, ledger.GenesisFile: 0o644} {
		content, err := os.ReadFile(filepath.Join(from, name))
		if err == nil {
			err = durable.WriteFile(filepath.Join(to, name), content, mode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
