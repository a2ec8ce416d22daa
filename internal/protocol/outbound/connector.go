package outbound

// This file keeps one connector's session and its status.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Status is how a bridge or a webhook is doing. Its counts start when the node starts, or when its config changes.
type Status struct {
	Name         string    `json:"name"`
	URL          string    `json:"url"` // without a login, a path or a query
	Connected    bool      `json:"connected"`
	Since        time.Time `json:"since"` // when Connected last changed
	Backlog      int       `json:"backlog"`
	BacklogBytes int64     `json:"backlog_bytes"`
	Problem      string    `json:"problem"`
	Sent         uint64    `json:"sent"`
	Received     uint64    `json:"received"`
	Dropped      uint64    `json:"dropped"`
	LastDrop     string    `json:"last_drop,omitempty"`
}

// Connector is the side of a bridge or a webhook that faces its node: its session, its counts and its status.
type Connector struct {
	Broker *broker.Broker
	Log    *slog.Logger
	// Sent counts the messages that the other system has taken, and Received those that this node has.
	Sent, Received atomic.Uint64

	opt     *Options
	spec    Spec
	client  mqtt.Client
	cancel  context.CancelFunc
	running sync.WaitGroup

	// The broker's lock guards these.
	session *session.Session
	refused string // why the session or one of its subscriptions could not be made

	mu    sync.Mutex
	state Status // without the fields that status fills in
}

func newConnector(opt *Options, spec Spec) *Connector {
	id := opt.Prefix + spec.Name
	return &Connector{
		Broker: opt.Broker, Log: opt.Log.With(opt.Kind, spec.Name),
		opt: opt, spec: spec, client: mqtt.Client{ID: id, User: cmp.Or(spec.LocalUser, id)},
		state: Status{Name: spec.Name, URL: spec.Address, Since: time.Now().UTC()},
	}
}

func (c *Connector) start() {
	for _, old := range c.Broker.Sessions(c.client.ID, "", 1) {
		if old.Client.ID == c.client.ID && old.Client.User != c.client.User {
			c.Log.Warn("local_user has changed, so the backlog of the earlier user is discarded", "backlog", old.Queued)
			c.Broker.EndSession(c.client.ID)
		}
	}
	c.Prepare()
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	c.running.Go(func() { c.spec.Run(ctx, c) })
}

// Prepare makes the session again if it is not whole, as after an admin has ended it. Call it now and then while the
// session is not attached, so that messages are collected meanwhile.
func (c *Connector) Prepare() {
	c.Broker.Update(func(tx *broker.Txn) {
		if c.session != nil && !c.session.Deleted() && c.refused == "" {
			return
		}
		if attachment, err := c.Attach(tx, idleSink{}, 1); err == nil {
			attachment.Detach(tx, mqtt.CauseClosed)
		}
	})
}

// Attach has the session deliver to a sink, with the subscriptions of the Spec and no others.
func (c *Connector) Attach(tx *broker.Txn, sink broker.Sink, maxInflight int) (*broker.Attachment, error) {
	principal := func() *auth.Principal { return c.opt.Principal(&c.client) }
	attachment, refusal := c.Broker.OpenSession(tx, &broker.SessionSpec{
		ClientID: c.client.ID, Principal: principal(), Reauthorize: principal, Expiry: broker.NeverExpires, MaxInflight: maxInflight,
		Conn: mqtt.ConnInfo{Listener: c.opt.Kind}, Protocol: c.opt.Kind,
	})
	if refusal != nil {
		c.refused = "this node refuses its session: " + refusal.Detail
		return nil, fmt.Errorf("this node refuses its session: %w", refusal)
	}
	attachment.Start(tx, sink)
	c.session, c.refused = attachment.Session(), ""
	for _, spec := range c.spec.Subscriptions {
		if old := c.session.Subscription(spec.Filter); old != nil && old.Options == spec.Options {
			continue
		}
		if refusal := attachment.Subscribe(tx, spec).Refusal; refusal != nil {
			c.refused = fmt.Sprintf("this node refuses its subscription to %s: %s", spec.Filter, refusal.Detail)
		}
	}
	for sub := range c.session.Subscriptions() {
		if !slices.ContainsFunc(c.spec.Subscriptions, func(spec broker.SubscriptionSpec) bool { return spec.Filter == sub.Text }) {
			attachment.Unsubscribe(tx, sub.Text)
		}
	}
	attachment.Resume(tx)
	return attachment, nil
}

func (c *Connector) isRefused() (refused bool) {
	c.Broker.Update(func(*broker.Txn) { refused = c.refused != "" })
	return refused
}

// SetState says whether the other system can be reached, and at which address. problem is "" if all is well, and must
// hold no secret. A change is logged.
func (c *Connector) SetState(address string, connected bool, problem string) {
	c.mu.Lock()
	old := c.state
	c.state.URL, c.state.Connected, c.state.Problem = address, connected, problem
	if connected != old.Connected {
		c.state.Since = time.Now().UTC()
	}
	c.mu.Unlock()
	switch {
	case problem != "" && problem != old.Problem:
		c.Log.Warn("a "+c.opt.Kind+" has a problem", "problem", problem)
	case connected && !old.Connected:
		c.Log.Info("a "+c.opt.Kind+" is up", "url", address)
	}
}

// DescribeError words an error of the network without the local port, which would make each attempt's problem a new
// one in the log.
func DescribeError(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op != "remote error" {
		return op.Err.Error()
	}
	return err.Error()
}

// CountDrop notes a message that will never be delivered. It does not wait, so a sink may call it.
func (c *Connector) CountDrop(topic, why string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Dropped++
	c.state.LastDrop = fmt.Sprintf("%.200q: %s", topic, why)
}

func (c *Connector) status() Status {
	c.mu.Lock()
	status := c.state
	c.mu.Unlock()
	status.Sent, status.Received = c.Sent.Load(), c.Received.Load()
	c.Broker.Update(func(tx *broker.Txn) {
		status.Problem = cmp.Or(status.Problem, c.refused)
		if c.session == nil || c.session.Deleted() {
			return
		}
		status.Backlog, status.BacklogBytes = c.session.Backlog()
		if !c.session.Admits(tx.Now) {
			status.Problem = cmp.Or(status.Problem, "it is too slow") + "; its backlog has reached limits.session_queue, so new messages are dropped"
		}
	})
	return status
}

// idleSink takes no messages.
type idleSink struct{}

func (idleSink) Ready() bool                         { return false }
func (idleSink) Deliver(*broker.Delivery) mqtt.Cause { return mqtt.CauseOffline }
func (idleSink) Close(*mqtt.Refusal)                 {}

// Release leaves a QoS 2 delivery at its step. For a sink without this method, the session would finish it.
func (idleSink) Release(broker.DeliveryID, uint64) {}
