package node

// This file lets an admin see the sessions, and kick, purge or end one.

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// Client is one session, as GET /v1/clients lists it.
type Client struct {
	ID                string         `json:"client"`
	User              string         `json:"user"`
	Connected         bool           `json:"connected"`
	Persistent        bool           `json:"persistent"`
	Listener          string         `json:"listener,omitempty"`
	Remote            string         `json:"remote,omitempty"`
	Protocol          string         `json:"protocol,omitempty"`
	Left              time.Time      `json:"left,omitzero"`
	LeftReason        mqtt.Cause     `json:"left_reason,omitempty"`
	Subscriptions     []Subscription `json:"subscriptions"` // in a list, at most 100
	SubscriptionCount int            `json:"subscription_count"`
	Queued            int            `json:"queued"`
	QueuedBytes       int64          `json:"queued_bytes"`
	InFlight          int            `json:"in_flight"`
}

// Subscription is one filter of a Client.
type Subscription struct {
	Filter string `json:"filter"`
	QoS    byte   `json:"qos"`
}

func clientOf(s broker.SessionInfo) Client {
	c := Client{
		ID: s.Client.ID, User: s.Client.User, Connected: s.Connected, Persistent: s.Persistent,
		Subscriptions: []Subscription{}, SubscriptionCount: s.SubscriptionCount,
		Queued: s.Queued, QueuedBytes: s.QueuedBytes, InFlight: s.InFlight,
	}
	if s.Connected {
		c.Listener, c.Protocol = s.Conn.Listener, s.Protocol
		if s.Conn.Remote.IsValid() { // A bridge or a webhook has no address.
			c.Remote = s.Conn.Remote.String()
		}
	} else {
		c.Left, c.LeftReason = s.Left, s.LeftCause
	}
	for _, sub := range s.Subscriptions {
		c.Subscriptions = append(c.Subscriptions, Subscription{sub.Filter, sub.QoS})
	}
	return c
}

func (n *Node) listClients(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	page, err := call.PageParams(r)
	if err != nil {
		return err
	}
	prefix, search := r.URL.Query().Get("prefix"), r.URL.Query().Get("search")
	matches := func(c *mqtt.Client) bool {
		return c.ID > page.After && strings.HasPrefix(c.ID, prefix) && (search == "" || c.Contains(search))
	}
	sessions, next := n.broker.FindSessions(matches, page.Limit+1), ""
	if len(sessions) > page.Limit {
		sessions, next = sessions[:page.Limit], sessions[page.Limit-1].Client.ID
	}
	var clients []Client
	for _, s := range sessions {
		clients = append(clients, clientOf(s))
	}
	return call.JSON(w, http.StatusOK, call.NewList(clients, next))
}

func (n *Node) getClient(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	session, found := n.broker.DescribeSession(r.PathValue("id"))
	if !found {
		return noSuchClient(r.PathValue("id"))
	}
	return call.JSON(w, http.StatusOK, clientOf(session))
}

func (n *Node) endClient(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	return n.actOnClient(w, r, n.broker.EndSession)
}

func (n *Node) kickClient(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	return n.actOnClient(w, r, n.broker.Kick)
}

// actOnClient answers once what act has changed is on disk.
func (n *Node) actOnClient(w http.ResponseWriter, r *http.Request, act func(clientID string) (found bool)) error {
	if !act(r.PathValue("id")) {
		return noSuchClient(r.PathValue("id"))
	}
	if err := n.store.Sync(r.Context()); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// Purged is the answer to POST /v1/clients/ID/purge.
type Purged struct {
	Discarded int `json:"discarded"`
}

func (n *Node) purgeClient(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	discarded, found := n.broker.Purge(r.PathValue("id"))
	if !found {
		return noSuchClient(r.PathValue("id"))
	}
	caller.Action = fmt.Sprint(discarded, " discarded")
	if err := n.store.Sync(r.Context()); err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, Purged{discarded})
}

func noSuchClient(id string) error {
	return call.Refuse("not_found", "no session has the client id %q", id)
}
