package node

import (
	"context"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"

	"github.com/waybill-broker/waybill/internal/store"
)

// cacheSize is shared by all stores but the ledger's. Pebble counts their memtables against it.
const cacheSize = 128 << 20

// The directories of the stores that the node opens itself.
const (
	BrokerStore = "broker"
	AuditStore  = "audit"
)

func (n *Node) openBrokerStore() (err error) {
	n.cache = pebble.NewCache(cacheSize)
	n.onStop(func() error {
		n.cache.Unref()
		return nil
	})
	n.store, err = n.openStore(BrokerStore)
	return err
}

// openStore opens a store in the node's directory. The node fails if a write to it does.
func (n *Node) openStore(name string) (*store.Store, error) {
	s, err := store.Open(filepath.Join(n.cfg.Dir, name), store.Options{
		Cache: n.cache, DiskReserve: int64(n.cfg.Limits.DiskReserve), LargeValues: name == AuditStore, Log: n.log,
	})
	if err != nil {
		return nil, err
	}
	n.onStop(s.Close)
	n.run(func(ctx context.Context) {
		select {
		case <-s.Failed():
			n.fail(s.Err())
		case <-ctx.Done():
		}
	})
	return s, nil
}
