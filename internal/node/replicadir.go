package node

// This file turns a stopped node's directory into a replica's, and back.

import (
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// NetworkOf names a genesis file for replica.Options.
func NetworkOf(genesis op.Genesis) string {
	hash := genesis.Hash()
	return hex.EncodeToString(hash[:])
}

// prepareReplica makes a group of one of a node that has data and no replicas yet. It never makes keys or data, because
// a directory without them may be a wiped replica, whose node runs elsewhere.
func prepareReplica(opt Options) (ledger.Identity, error) {
	n, dir := newNode(opt), opt.Config.Dir
	for _, name := range []string{ledger.NodeKeyFile, ledger.CardFile, ledger.GenesisFile} {
		if !durable.Exists(dir, name) {
			return n.identity, opt.Config.Errorf("replication.listen", "%s has no %s: copy %s, %s and %s from the node whose replica this is. "+
				"To begin a new node here, start it once without this setting", dir, name, ledger.NodeKeyFile, ledger.CardFile, ledger.GenesisFile)
		}
	}
	if err := runSteps(n.readRestore, n.readSettings); err != nil {
		return n.identity, err
	}
	if err := n.loadIdentity(); err != nil {
		return n.identity, fmt.Errorf("%w\nif the node has other replicas, copy %s, %s and %s from one of them instead",
			err, ledger.NodeKeyFile, ledger.CardFile, ledger.GenesisFile)
	}
	if replica.Exists(dir) || replica.CheckLog(dir) != nil || !durable.Exists(dir, BrokerStore) {
		return n.identity, nil
	}
	if ledger.AwaitsSnapshot(dir) {
		return n.identity, opt.Config.Errorf("replication.listen", "this node's ledger has yet to start from a peer's snapshot: "+
			"start it without this setting until it has caught up")
	}
	if err := n.verifyStores(); err != nil {
		return n.identity, err
	}
	return n.identity, replica.Found(NetworkOf(n.identity.Genesis), replica.Founder{Dir: dir, Address: opt.Config.Replication.Listen})
}

// dissolveGroup lets the last replica of a node go on as an ordinary node.
func dissolveGroup(cfg *config.Config, log *slog.Logger) error {
	if !replica.Exists(cfg.Dir) {
		return nil
	}
	err := replica.Dissolve(cfg.Dir, replicatedStores(cfg, log))
	if errors.Is(err, replica.ErrHasOthers) {
		return fmt.Errorf("%s is one of a node's replicas, and must not serve by itself: set replication.listen as it was. "+
			"If the others are lost for good, see waybill replica recover", cfg.Dir)
	}
	return err
}

// checkNotReplica keeps Start from running a replica's stores without the others.
func (n *Node) checkNotReplica() error {
	if n.tenure != nil {
		return nil
	}
	return replica.CheckNotReplica(n.cfg.Dir)
}

// RecoverReplica lets a stopped replica go on alone. The others may have acknowledged more than it has, so it is marked
// as a restored node is: it starts new epochs of its logs, and signs nothing until it has caught up with its peers.
func RecoverReplica(cfg *config.Config) error {
	if err := replica.CheckLog(cfg.Dir); err != nil {
		return err
	}
	if !replica.Exists(cfg.Dir) || cfg.Replication.Listen == "" {
		return fmt.Errorf("%s is not a replica: name the directory of the one that is left, with its replication.listen", cfg.Dir)
	}
	identity, err := ledger.LoadIdentity(cfg.Dir, "", "")
	if err != nil {
		return err
	}
	return replica.Recover(cfg.Dir, cfg.Replication.Listen, replicatedStores(cfg, nil), func() error {
		for _, name := range []string{BrokerStore, AuditStore} {
			s, err := store.Open(filepath.Join(cfg.Dir, name), store.Options{LargeValues: name == AuditStore})
			if err != nil {
				return err
			}
			s.Update(logstore.MarkRestored)
			if err := s.Close(); err != nil {
				return err
			}
		}
		return ledger.Past{}.PauseSigning(cfg.Dir, identity.Key)
	})
}
