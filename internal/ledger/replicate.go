package ledger

// The ledger's part in a replicated node.

import (
	"errors"
	"path/filepath"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/comet"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
)

// The ledger's two stores, in a node's directory.
const (
	StateStore  = DataDir + "/" + stateDir
	BlocksStore = DataDir + "/" + comet.BlocksDir
)

// ReplicatedStores describes the ledger's stores as a standby keeps them.
func ReplicatedStores(opt store.Options) []replica.Store {
	opt.Scattered = true
	return []replica.Store{replica.PebbleStore(StateStore, opt), {
		Name: BlocksStore,
		Open: func(path string, _ bool) (replica.Database, error) { return comet.OpenStandbyBlocks(path) },
		Fill: func(path string, rows store.Rows) error { return comet.Fill(filepath.Dir(path), rows) },
	}}
}

// AwaitsSnapshot reports whether the node in dir has yet to finish starting from a peer's snapshot.
func AwaitsSnapshot(dir string) bool { return comet.AwaitsSnapshot(filepath.Join(dir, DataDir)) }

// StateRows reads the StateStore for another replica.
func (l *Ledger) StateRows(visit func(key, value []byte) error) error {
	return replica.RowsOf(l.state.Database())(visit)
}

// BlocksRows reads the BlocksStore for another replica.
func (l *Ledger) BlocksRows(visit func(key, value []byte) error) error {
	snapshot, err := l.engine.Snapshot()
	if err != nil {
		return err
	}
	return errors.Join(snapshot.Rows(visit), snapshot.Close())
}

func (opt *Options) replicatorOf(storeName string) store.Replicator {
	if opt.Tenure == nil {
		return nil
	}
	return opt.Tenure.Replicator(storeName)
}

// HasLinkTo reports whether consensus is connected to the node with this key.
func (l *Ledger) HasLinkTo(key op.PublicKey) bool { return l.engine.HasLinkTo(key) }

// SetServingAddress has a node of the directory dialled also where its active replica is.
func (l *Ledger) SetServingAddress(peer Peer) { l.engine.SetServingAddress(peer) }
