package node

// This file is what a standby does with its listeners. It refuses clients as unavailable, and reports on the replicas.

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mqtt"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/web"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	standbyDetail = "this replica is a standby, or cannot reach the others: connect to the active one, " +
		"which waybill replica list names and whose /readyz answers 200"
	// accountsCheckInterval is the most by which a standby's logins lag behind the managed users.
	accountsCheckInterval = 5 * time.Second
)

// standBy keeps a standby's listeners open. They start again when the config or the managed users have changed.
func (r *replicaServer) standBy(ctx context.Context, databases map[string]replica.Database) error {
	accounts := replica.StoreOf(databases[BrokerStore])
	for ctx.Err() == nil {
		n := r.newNode()
		digest, err := n.startStandby(accounts)
		if err == nil {
			r.current.Store(n)
			err = r.awaitChange(ctx, accounts, digest)
		}
		if err = errors.Join(err, n.Stop()); err != nil {
			return err
		}
	}
	return nil
}

func (r *replicaServer) awaitChange(ctx context.Context, accounts *store.Store, digest []byte) error {
	for {
		if replicas := r.group.Replicas(); len(replicas) != 1 || replicas[0].Role == replica.Joining {
			r.bound() // A group of one is about to serve, and is ready only then.
		}
		select {
		case <-ctx.Done():
			return nil
		case <-r.reload:
			return nil
		case <-time.After(accountsCheckInterval):
		}
		now, err := scanAccounts(accounts, func(_, _ []byte) {})
		if err != nil || !bytes.Equal(now, digest) {
			return err
		}
	}
}

func scanAccounts(from *store.Store, visit func(key, value []byte)) (digest []byte, err error) {
	hash := sha256.New()
	err = from.ScanPrefix(store.Accounts.Key(), func(key, value []byte) (bool, error) {
		visit(key, value)
		hash.Write(record.AppendBytes(record.AppendBytes(nil, key), value))
		return true, nil
	})
	return hash.Sum(nil), err
}

// startStandby returns the digest of the accounts that it logs callers in with.
func (n *Node) startStandby(accounts *store.Store) (digest []byte, err error) {
	// Logins get a copy in memory, because only the active replica may write to the stores.
	if n.store, err = store.Open("accounts", store.Options{FS: vfs.NewMem(), Memory: minCache}); err != nil {
		return nil, err
	}
	n.onStop(n.store.Close)
	digest, err = scanAccounts(accounts, func(key, value []byte) {
		n.store.Update(func(batch *store.Batch) { batch.Set(key, value) })
	})
	if err = errors.Join(err, n.store.Sync(context.Background())); err != nil {
		return nil, err
	}
	err = runSteps(n.readSettings, n.bindListeners, n.loadIdentity, n.openAuth, n.openStandbyWeb, n.openReplication, n.forwardPeers)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.onStop(func() error {
		cancel()
		n.listeners.serving.Wait()
		n.web.Wait()
		return nil
	})
	n.acceptClients(func(conn net.Conn, _ mqtt.ConnInfo) {
		mqttserver.RefuseUnavailable(ctx, conn, n.cfg.Limits.MQTT(), standbyDetail)
	})
	return digest, nil
}

func (n *Node) openStandbyWeb() error {
	n.web = web.New(web.Options{
		Auth: n.auth, AllowedOrigins: n.cfg.Auth.AllowedOrigins, HeaderTimeout: n.cfg.Limits.ConnectTimeout, Log: n.log,
	})
	n.web.Handle(
		call.Route{Pattern: "/", Access: call.Public, Handle: refuseStandby},
		call.Route{Pattern: "GET /healthz", Access: call.Public, Handle: getHealth},
		call.Route{Pattern: "GET /v1/status", Handle: n.getStandbyStatus},
	)
	n.openProcessMetrics()
	return nil
}

func refuseStandby(http.ResponseWriter, *http.Request, *call.Caller) error {
	return call.Refuse("unavailable", standbyDetail)
}

func (n *Node) getStandbyStatus(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
	return call.JSON(w, http.StatusOK, Status{
		Node: n.name, Member: n.member, Version: Version(), Listeners: n.listenerStatuses(), Standby: true, Replicas: n.group.Replicas(),
		Bridges: []outbound.Status{}, Webhooks: []outbound.Status{},
		Drops: []Drop{}, Peers: []mesh.PeerStatus{}, Ledger: op.LedgerStatus{Network: n.identity.Genesis.Network, Evidence: []op.Evidence{}},
	})
}
