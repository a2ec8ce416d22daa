package node

// This file is what a running node, or a standby, says about its replicas and does for them.

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const maxReplicaRequestBytes = 1 << 10

// ReplicaList is the answer to GET /v1/replicas, and to each change.
type ReplicaList struct {
	Replicas []replica.Status `json:"replicas"`
}

// ReplicaRequest names a replica by its replication.listen.
type ReplicaRequest struct {
	Address string `json:"address"`
}

func (n *Node) replicatorOf(storeName string) store.Replicator {
	if n.tenure == nil {
		return nil
	}
	return n.tenure.Replicator(storeName)
}

// sharedTime is node time as the last active replica told it, or zero.
func (n *Node) sharedTime() time.Time {
	if n.group == nil {
		return time.Time{}
	}
	return n.group.NodeTime()
}

func (n *Node) willGrace() time.Duration {
	if n.tenure == nil {
		return 0
	}
	return n.cfg.Replication.WillGrace
}

func (n *Node) openReplication() error {
	command := func(action replica.Action) call.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
			return n.postReplicaCommand(w, r, replica.Command{Action: action, User: caller.User})
		}
	}
	n.web.Handle(
		call.Route{Pattern: "GET /readyz", Access: call.Public, Handle: n.getReadiness},
		call.Route{Pattern: "GET /v1/replicas", Handle: n.getReplicas},
		call.Route{Pattern: "POST /v1/replicas/add", Access: call.Admin, Handle: command(replica.Add)},
		call.Route{Pattern: "POST /v1/replicas/remove", Access: call.Admin, Handle: command(replica.Remove)},
		call.Route{Pattern: "POST /v1/replicas/switch", Access: call.Admin, Handle: command(replica.Switch)},
	)
	if n.group != nil {
		n.onStatus(func(s *Status) { s.Replicas = n.group.Replicas() })
		n.metrics.MustRegister(metricSource(n.replicaMetrics))
	}
	return nil
}

// startReplication comes last, so that no snapshot is being read when the stores close.
func (n *Node) startReplication() {
	if n.tenure == nil {
		return
	}
	n.tenure.ShareClock(n.clock.Now)
	withdraw := n.tenure.OfferSnapshots(n.rowsOf)
	n.onStop(func() error {
		withdraw()
		return nil
	})
}

func (n *Node) rowsOf(storeName string) store.Rows {
	switch {
	case storeName == ledger.StateStore:
		return n.ledger.StateRows
	case storeName == ledger.BlocksStore:
		return n.ledger.BlocksRows
	case storeName == private.Dir:
		return n.private.files.Rows
	case storeName == BrokerStore:
		return replica.RowsOf(n.store)
	case n.audit.store != nil:
		return replica.RowsOf(n.audit.store)
	}
	return func(visit func(key, value []byte) error) error { // The trail is turned off here, and may be on at another replica.
		return store.Inspect(filepath.Join(n.cfg.Dir, storeName), func(db pebble.Reader) error {
			it, err := db.NewIter(nil)
			if err != nil {
				return err
			}
			for more := it.First(); more && err == nil; more = it.Next() {
				err = visit(it.Key(), it.Value())
			}
			return errors.Join(err, it.Close())
		})
	}
}

func (n *Node) serving() bool { return n.group == nil || n.tenure != nil && n.tenure.Serving() }

// getReadiness tells a load balancer where to send clients.
func (n *Node) getReadiness(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	if !n.serving() {
		return refuseStandby(w, r, caller)
	}
	return getHealth(w, r, caller)
}

func (n *Node) getReplicas(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
	list := ReplicaList{Replicas: []replica.Status{}}
	if n.group != nil {
		list.Replicas = n.group.Replicas()
	}
	return call.JSON(w, http.StatusOK, list)
}

func (n *Node) postReplicaCommand(w http.ResponseWriter, r *http.Request, command replica.Command) error {
	body, err := call.ReadBody(w, r, maxReplicaRequestBytes)
	if err != nil {
		return err
	}
	var request ReplicaRequest
	if len(bytes.TrimSpace(body)) > 0 {
		err = json.Unmarshal(body, &request)
	}
	command.Address = strings.TrimSpace(request.Address)
	host, port, _ := net.SplitHostPort(command.Address)
	switch optional := command.Action == replica.Switch && command.Address == ""; {
	case err != nil, !optional && (host == "" || port == ""):
		return call.Refuse("invalid", "name a replica by the address of its replication.listen, as HOST:PORT, such as 10.0.0.2:7885")
	case n.group == nil:
		return call.Refuse("invalid", "this node has no replication.listen: set it, such as to this machine's address and port 7885, and restart")
	}
	err = n.group.Do(r.Context(), command)
	switch {
	case errors.Is(err, replica.ErrNoMajority):
		return call.Refuse("unavailable", "%v", err)
	case err != nil:
		return call.Refuse("invalid", "%v", err)
	}
	return n.getReplicas(w, r, nil)
}

// auditForwarded records a command whose request went to a standby, which keeps no trail of its own.
func (n *Node) auditForwarded(command replica.Command) {
	if recorder := n.audit.recorder; recorder != nil {
		recorder.Observe(&mqtt.Action{
			Kind: trail.KindAdmin, Time: mqtt.MillisOf(time.Now()), Client: &mqtt.Client{User: command.User},
			Detail: strings.TrimSpace("through a standby: replica " + string(command.Action) + " " + command.Address),
		})
	}
}

func (n *Node) replicaMetrics(s scrape) {
	s.gauge("replica_active", "1 while this replica serves clients.", oneIf(n.serving()))
	for _, r := range n.group.Replicas() {
		label := []string{"replica", r.Address}
		s.gauge("replica_connected", "Whether the replica is linked to the active one.", oneIf(r.Connected), label...)
		s.gauge("replica_voting", "1 once the replica has caught up, and counts towards the majority.", oneIf(r.Role != replica.Joining), label...)
		s.gauge("replica_lag_entries", "Committed writes that the replica does not have on disk.", float64(r.LagEntries), label...)
		s.gauge("replica_lag_seconds", "How long ago the replica was last caught up.", r.LagSeconds, label...)
	}
}

// otherReplicas returns one kind of endpoint of each other replica, where that can be dialled from here.
func (n *Node) otherReplicas(endpoint func(replica.Status) string) (addresses []string) {
	if n.group == nil {
		return nil
	}
	for _, r := range n.group.Replicas() {
		if address := endpoint(r); !r.Self && address != "" && (!isLoopback(address) || isLoopback(r.Address)) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// meshAddresses are where peers can reach this node, apart from its own listener.
func (n *Node) meshAddresses() []string {
	return slices.Concat(n.cfg.Mesh.Advertise, n.otherReplicas(func(r replica.Status) string { return r.Mesh }))
}
