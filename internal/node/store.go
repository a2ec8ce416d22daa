package node

// This file opens the broker's and the audit trail's stores, and stops the node if one fails.

import (
	"context"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// All stores but the ledger's share limits.cache. That one has its own, of this many times the size.
	ledgerCaches = 2
	// minCache keeps a forgotten unit from leaving the stores without one.
	minCache = 2 << 20

	failedStopTimeout = 10 * time.Second
)

func checkCache(cfg *config.Config) error {
	if cfg.Limits.Cache < minCache {
		return cfg.Errorf("limits.cache", "it must be at least 2MiB")
	}
	return nil
}

// The directories of the stores that the node opens itself.
const (
	BrokerStore = "broker"
	AuditStore  = "audit"
)

func (n *Node) openBrokerStore() (err error) {
	n.cache = pebble.NewCache(int64(n.cfg.Limits.Cache))
	n.onStop(func() error {
		n.cache.Unref()
		return nil
	})
	n.store, err = n.openStore(BrokerStore, store.Options{})
	return err
}

// openStore opens a store in the node's directory. The node fails if a write to it does.
func (n *Node) openStore(name string, opt store.Options) (*store.Store, error) {
	opt.Cache, opt.Memory, opt.DiskReserve, opt.Log = n.cache, int64(n.cfg.Limits.Cache), int64(n.cfg.Limits.DiskReserve), n.log
	opt.Verified, opt.Replicator = n.verified[name], n.replicatorOf(name)
	s, err := store.Open(filepath.Join(n.cfg.Dir, name), opt)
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

// StopAfterFailure is Stop for a node that has failed. It does not wait for ever, because a store's failure can leave
// a goroutine blocked in Pebble.
func (n *Node) StopAfterFailure() error {
	<-n.failed
	stopped := make(chan error, 1)
	go func() { stopped <- n.Stop() }()
	select {
	case err := <-stopped:
		return err
	case <-time.After(failedStopTimeout):
		return n.failure
	}
}

// startReclaiming keeps the files of the broker's store close to what its limits count.
func (n *Node) startReclaiming(b *broker.Broker) error {
	n.run(func(ctx context.Context) { n.store.Reclaim(ctx, func() int64 { return n.countedBytes(b) }) })
	return nil
}

func (n *Node) countedBytes(b *broker.Broker) int64 {
	stats := b.Stats()
	_, feeds := n.mesh.FeedSize()
	bytes := stats.StoredQueueBytes + stats.RetainedBytes + int64(feeds)
	entities := n.ngsi.Stats()
	bytes += entities.Bytes + entities.Total().QueuedBytes
	for _, peer := range n.mesh.Peers() {
		bytes += peer.BacklogBytes
	}
	return bytes
}
