package outbound

// This file keeps one link's session and its status.

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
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

// Link is what a bridge or a webhook has of its node.
type Link struct {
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

func newLink(opt *Options, spec Spec) *Link {
	id := opt.Prefix + spec.Name
	return &Link{
		Broker: opt.Broker, Log: opt.Log.With(opt.Kind, spec.Name),
		opt: opt, spec: spec, client: mqtt.Client{ID: id, User: cmp.Or(spec.LocalUser, id)},
		state: Status{Name: spec.Name, URL: spec.Address, Since: time.Now().UTC()},
	}
}

func (l *Link) start() {
	for _, old := range l.Broker.Sessions(l.client.ID, "", 1) {
		if old.Client.ID == l.client.ID && old.Client.User != l.client.User {
			l.Log.Warn("local_user has changed, so the backlog of the earlier user is discarded", "backlog", old.Queued)
			l.Broker.EndSession(l.client.ID)
		}
	}
	l.Prepare()
	var ctx context.Context
	ctx, l.cancel = context.WithCancel(context.Background())
	l.running.Go(func() { l.spec.Run(ctx, l) })
}

// Prepare makes the session again if it is not whole, as after an admin has ended it. Call it now and then while the
// session is not attached, so that messages are collected meanwhile.
func (l *Link) Prepare() {
	l.Broker.Update(func(tx *broker.Txn) {
		if l.session != nil && !l.session.Deleted() && l.refused == "" {
			return
		}
		if attachment, err := l.Attach(tx, idleSink{}, 1); err == nil {
			attachment.Detach(tx, mqtt.CauseClosed)
		}
	})
}

// Attach has the session deliver to a sink, with the subscriptions of the Spec and no others.
func (l *Link) Attach(tx *broker.Txn, sink broker.Sink, maxInflight int) (*broker.Attachment, error) {
	principal := func() *auth.Principal { return l.opt.Principal(&l.client) }
	attachment, refusal := l.Broker.OpenSession(tx, &broker.SessionSpec{
		ClientID: l.client.ID, Principal: principal(), Reauthorize: principal, Expiry: broker.NeverExpires, MaxInflight: maxInflight,
		Conn: mqtt.ConnInfo{Listener: l.opt.Kind}, Protocol: l.opt.Kind,
	})
	if refusal != nil {
		l.refused = "this node refuses its session: " + refusal.Detail
		return nil, fmt.Errorf("this node refuses its session: %w", refusal)
	}
	attachment.Start(tx, sink)
	l.session, l.refused = attachment.Session(), ""
	for _, spec := range l.spec.Subscriptions {
		if old := l.session.Subscription(spec.Filter); old != nil && old.Options == spec.Options {
			continue
		}
		if refusal := attachment.Subscribe(tx, spec).Refusal; refusal != nil {
			l.refused = fmt.Sprintf("this node refuses its subscription to %s: %s", spec.Filter, refusal.Detail)
		}
	}
	for sub := range l.session.Subscriptions() {
		if !slices.ContainsFunc(l.spec.Subscriptions, func(spec broker.SubscriptionSpec) bool { return spec.Filter == sub.Text }) {
			attachment.Unsubscribe(tx, sub.Text)
		}
	}
	attachment.Resume(tx)
	return attachment, nil
}

// SetState says whether the other system can be reached, and at which address. problem is "" if all is well, and must
// hold no secret. A change is logged.
func (l *Link) SetState(address string, connected bool, problem string) {
	l.mu.Lock()
	old := l.state
	l.state.URL, l.state.Connected, l.state.Problem = address, connected, problem
	if connected != old.Connected {
		l.state.Since = time.Now().UTC()
	}
	l.mu.Unlock()
	switch {
	case problem != "" && problem != old.Problem:
		l.Log.Warn("a "+l.opt.Kind+" has a problem", "problem", problem)
	case connected && !old.Connected:
		l.Log.Info("a "+l.opt.Kind+" is up", "url", address)
	}
}

// CountDrop notes a message that will never be delivered. It does not wait, so a sink may call it.
func (l *Link) CountDrop(topic, why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Dropped++
	l.state.LastDrop = fmt.Sprintf("%.200q: %s", topic, why)
}

func (l *Link) status() Status {
	l.mu.Lock()
	status := l.state
	l.mu.Unlock()
	status.Sent, status.Received = l.Sent.Load(), l.Received.Load()
	l.Broker.Update(func(tx *broker.Txn) {
		status.Problem = cmp.Or(status.Problem, l.refused)
		if l.session == nil || l.session.Deleted() {
			return
		}
		status.Backlog, status.BacklogBytes = l.session.Backlog()
		if !l.session.Admits(tx.Now) {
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
