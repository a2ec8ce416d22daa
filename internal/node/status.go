package node

// This file answers GET /v1/status.

import (
	"net/http"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
	"github.com/waybill-broker/waybill/internal/roaming"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// Status is the answer to GET /v1/status.
type Status struct {
	Node             string               `json:"node"`
	Member           string               `json:"member"`
	Version          string               `json:"version"`
	Clients          int                  `json:"clients"`
	Sessions         int                  `json:"sessions"`
	Subscriptions    int                  `json:"subscriptions"`
	Retained         int                  `json:"retained"`
	Queued           int64                `json:"queued"`
	Dropped          uint64               `json:"dropped"`
	Drops            []Drop               `json:"drops"`
	QueuedBytes      int64                `json:"queued_bytes"`
	MessagesReceived uint64               `json:"messages_received"`
	MessagesSent     uint64               `json:"messages_sent"`
	DiskLow          bool                 `json:"disk_low"`
	Listeners        []ListenerStatus     `json:"listeners"`
	Peers            []mesh.PeerStatus    `json:"peers"`
	Bridges          []outbound.Status    `json:"bridges"`
	Webhooks         []outbound.Status    `json:"webhooks"`
	Ledger           op.LedgerStatus      `json:"ledger"`
	NGSI             []entity.TenantStats `json:"ngsi,omitempty"`
	Private          private.Status       `json:"private"`
	Roaming          *roaming.Status      `json:"roaming,omitempty"` // with mesh.sessions: member
	Restored         *RestoreStatus       `json:"restored,omitempty"`
	Standby          bool                 `json:"standby,omitempty"` // only the replicas are reported
	Replicas         []replica.Status     `json:"replicas,omitempty"`
}

// Drop counts the deliveries that were not made for one cause.
type Drop struct {
	Cause string `json:"cause"`
	Count uint64 `json:"count"`
}

// ListenerStatus is one bound client listener.
type ListenerStatus struct {
	Kind    string `json:"kind"`
	Address string `json:"address"`
}

// onStatus has a part fill in its share of every Status.
func (n *Node) onStatus(report func(*Status)) { n.reporters = append(n.reporters, report) }

// Status says how the node is doing now.
func (n *Node) Status() Status {
	stats := n.broker.Stats()
	status := Status{
		Node: n.name, Member: n.member, Version: Version(),
		Clients: stats.Clients, Sessions: stats.Sessions, Subscriptions: stats.Subscriptions,
		Retained: stats.Retained, Queued: stats.Queued, Dropped: sumCounts(stats.Dropped), DiskLow: n.store.DiskLow(),
		Drops: []Drop{}, QueuedBytes: stats.QueuedBytes, MessagesReceived: stats.MessagesReceived, MessagesSent: stats.MessagesSent,
	}
	for _, c := range stats.Dropped {
		status.Drops = append(status.Drops, Drop{c.Cause, c.N})
	}
	status.Listeners = n.listenerStatuses()
	for _, report := range n.reporters {
		report(&status)
	}
	return status
}

func (n *Node) listenerStatuses() (list []ListenerStatus) {
	for _, l := range n.listeners.bound {
		list = append(list, ListenerStatus{string(l.Kind), l.address()})
	}
	return list
}

func (n *Node) getStatus(w http.ResponseWriter, _ *http.Request, caller *call.Caller) error {
	status := n.Status()
	status.NGSI = tenantsSeenBy(caller.Principal, status.NGSI)
	return call.JSON(w, http.StatusOK, status)
}
