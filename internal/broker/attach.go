package broker

// This file gives a client its session, and takes what the client says about its deliveries.

import (
	"cmp"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

const (
	// NeverExpires is the Expiry of a session that is kept until a clean start.
	NeverExpires = state.NeverExpires
	// MaxInflight is the most deliveries that may be unacknowledged at a time.
	MaxInflight = 1024
)

// These are the types with which a protocol's adapter takes deliveries and leaves a will.
type (
	Delivery   = session.Delivery
	DeliveryID = session.DeliveryID
	Will       = state.Will
)

// Sink is the client's end of a session: an MQTT connection, for one. Its methods are called as those of
// a session.Sink are. One that also has the method of session.TwoPhaseSink gets QoS 2 exactly once.
type Sink interface {
	session.Sink
	// Close is the last call, if the attachment ends other than by Detach. The sink should tell its client why.
	Close(why *mqtt.Refusal)
}

// SessionSpec asks for a session.
type SessionSpec struct {
	ClientID  string
	Principal *auth.Principal // when it expires, the attachment is closed
	// Reauthorize returns the client's Principal after a reload, or nil if its login no longer stands. It is called
	// under the store's lock. If it is nil, the Principal stays as it is.
	Reauthorize func() *auth.Principal

	Conn     mqtt.ConnInfo
	Protocol string // as operators are shown it

	CleanStart  bool    // an earlier session with this client id is ended, not resumed
	Expiry      uint32  // seconds that the session outlives its attachment; unless it is 0, the session is durable
	Will        *Will   // the broker keeps it
	Location    *string // as the client wrote it
	MaxInflight int     // 0, and anything above the constant of that name, is that constant
	// ChecksText is set if the adapter has checked the topic and the properties of each message that it publishes.
	ChecksText bool
	// Redirectable is set if the client can be told to use another node.
	Redirectable bool
	// Roams is set if the session moves between nodes with its client. See Broker.Claim.
	Roams bool
}

// Attachment is one client's use of its session, from Attach until Detach or Close. After that its methods do nothing.
type Attachment struct {
	// Resumed is set if the session existed before.
	Resumed bool
	// Commit, unless it is 0, must be on disk before the client is told that it has its session.
	Commit uint64

	broker      *Broker
	session     *session.Session
	sink        Sink
	conn        mqtt.ConnInfo
	protocol    string
	reauthorize func() *auth.Principal
	maxInflight int
	firstPlace  *geo.Place  // from OpenSession until Start
	loginTimer  *time.Timer // nil unless the login expires

	checksText   bool
	redirectable bool
	roams        bool
	cleanStart   bool
	moved        bool // since it was last considered for a redirect
	detached     bool
}

// Attach opens a session, and starts to deliver its messages to a sink. An error is a *mqtt.Refusal.
func (b *Broker) Attach(spec SessionSpec, sink Sink) (a *Attachment, err error) {
	b.Update(func(tx *Txn) {
		var refusal *mqtt.Refusal
		if a, refusal = b.OpenSession(tx, &spec); refusal != nil {
			err = refusal
			return
		}
		a.Start(tx, sink)
	})
	return a, err
}

// OpenSession is the first half of Attach, for a protocol that must answer its client before the first delivery.
// It takes the session over from any other client. Call Start in the same transaction.
func (b *Broker) OpenSession(tx *Txn, spec *SessionSpec) (*Attachment, *mqtt.Refusal) {
	tx.Upgrade()
	client := mqtt.Client{ID: spec.ClientID, User: spec.Principal.User}
	place, refusal := b.admitSession(tx, &client, spec)
	if refusal != nil {
		b.RefuseSession(tx, client, &spec.Conn, refusal)
		return nil, refusal
	}

	sizeBefore := tx.Batch.Size()
	b.endWillGrace(tx, client)
	if old := b.attached[b.sessions.Get(client.ID)]; old != nil {
		old.Close(tx, mqtt.Refuse(reason.SessionTakenOver, mqtt.CauseTakeover, "another connection took this client id"))
	}
	s := b.sessions.Get(client.ID)
	if s != nil && (spec.CleanStart || *s.Client != client) {
		b.endSession(tx, s, "the client connected with a clean start")
		s = nil
	}
	a := &Attachment{
		Resumed: s != nil, broker: b, conn: spec.Conn, protocol: spec.Protocol, reauthorize: spec.Reauthorize,
		maxInflight: min(cmp.Or(spec.MaxInflight, MaxInflight), MaxInflight), firstPlace: place, checksText: spec.ChecksText,
		redirectable: spec.Redirectable, roams: spec.Roams, cleanStart: spec.CleanStart,
	}
	if a.Resumed {
		b.stopExpiryTimer(s) // A will that still waits is not sent [MQTT-3.1.3-9].
		b.setPrincipal(s, spec.Principal)
	} else {
		s = b.sessions.New(client.ID, spec.Principal, spec.Expiry > 0)
	}
	a.session = s
	s.Expiry, s.Left, s.Will, s.Token = spec.Expiry, 0, spec.Will, spec.Principal.Token
	s.Listener = spec.Conn.ListenerID
	if s.Durable() || s.Will != nil && !b.store.DiskLow() {
		s.Save(tx.Batch)
	}
	if tx.Batch.Size() != sizeBefore || b.store.Replicated() {
		a.Commit = tx.Batch.Barrier()
	}
	return a, nil
}

// Start is the second half of Attach.
func (a *Attachment) Start(tx *Txn, sink Sink) {
	b, s := a.broker, a.session
	a.sink, b.attached[s] = sink, a
	s.Attach(sink, a.maxInflight)
	a.closeWhenLoginExpires()
	tx.Report.CountConnect()
	tx.Report.Action(&mqtt.Action{Kind: mqtt.Connect, Client: s.Client, Conn: &a.conn})
	b.groups.SessionAttached(tx.Batch, s)
	s.Resume(tx)
	if place := a.firstPlace; place != nil {
		a.firstPlace = nil
		b.geo.Move(tx, s, place)
	}
	if a.roams {
		b.hooks.Roamer.Attached(tx, s, a.cleanStart)
	}
}

// closeWhenLoginExpires disconnects the client when its token runs out. A persistent session keeps its rights.
func (a *Attachment) closeWhenLoginExpires() {
	if expires := a.session.Principal().Expires; !expires.IsZero() {
		a.loginTimer = a.broker.runner.RunAfter(time.Until(expires), func(tx *Txn) {
			a.Close(tx, mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "the login has expired; connect again with a new token"))
		})
	}
}

// RefuseSession counts, logs and records a client that gets no session, as when its adapter could not log it in.
func (b *Broker) RefuseSession(tx *Txn, client mqtt.Client, conn *mqtt.ConnInfo, refusal *mqtt.Refusal) {
	tx.Report.Refusal(&mqtt.Action{Kind: mqtt.Connect, Client: &client, Conn: conn}, refusal)
}

// admitSession checks that a client can have its session here, and returns the location that it gave.
func (b *Broker) admitSession(tx *Txn, client *mqtt.Client, spec *SessionSpec) (place *geo.Place, refusal *mqtt.Refusal) {
	old := b.sessions.Get(client.ID)
	oldIsPersistent := old != nil && old.Expiry > 0
	switch {
	case b.runner.Stopped():
		refusal = refuseStopping()
	case oldIsPersistent && old.Client.User != client.User && old.Client.User != "":
		refusal = mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden,
			"this client id has another user's persistent session; use another id, or have an admin end that session")
	case old == nil && b.sessions.Len() >= b.limits.Sessions:
		refusal = mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit,
			"this node has its %d sessions; end some, or raise limits.sessions", b.limits.Sessions)
	case b.store.DiskLow() && spec.Expiry > 0 && (old == nil || !old.Durable()):
		refusal = refuseDiskLow()
	case spec.Will != nil:
		refusal = b.checkWill(tx, client, spec.Principal, spec.Will.Message)
	}
	if refusal == nil && spec.Location != nil {
		place, refusal = b.geo.ParsePlace(*spec.Location, geopolicy.FromClient, reason.ImplementationError)
	}
	if refusal == nil && spec.Redirectable && (spec.Expiry == 0 && !oldIsPersistent || b.sessionWouldMove(spec.Roams)) {
		refusal = b.redirect(&spec.Conn, place)
	}
	return place, refusal
}

func (b *Broker) setPrincipal(s *session.Session, who *auth.Principal) {
	s.SetPrincipal(who)
	b.index.Invalidate()
}

// Resume sends what waits for the client. Call it when the sink has room again, and after Ack and Subscribe.
func (a *Attachment) Resume(tx *Txn) {
	if !a.session.CanResumeShared() {
		tx.Upgrade()
	}
	if !a.detached {
		a.session.Resume(tx)
	}
}

// Ack finishes a delivery that the client has accepted or, if accepted is false, rejected. It is not sent again.
func (a *Attachment) Ack(tx *Txn, id DeliveryID, accepted bool) {
	if !a.detached {
		a.session.Ack(tx, id, accepted)
	}
}

// Session is for a protocol that takes part in both phases of QoS 2. It must not be used once the attachment has ended.
func (a *Attachment) Session() *session.Session { return a.session }

// stillAttached upgrades the transaction, and reports whether the attachment has outlasted that.
func (a *Attachment) stillAttached(tx *Txn) bool {
	tx.Upgrade()
	return !a.detached
}

func refuseDetached() *mqtt.Refusal {
	return mqtt.Refuse(reason.ServerUnavailable, mqtt.CauseSessionEnded, "this client no longer has its session; connect again")
}
