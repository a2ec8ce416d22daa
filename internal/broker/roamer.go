package broker

// This file is the interface between the broker and the part that moves sessions between nodes.

import (
	"context"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/once"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// Roamer moves sessions between the nodes of a member. Its methods are called as those of the other hooks are.
type Roamer interface {
	// SetBroker is the first call. The Roamer may use the methods of this file and of move.go from then on.
	SetBroker(b *Broker)
	// Restored is called for each stored session, before its will is published.
	Restored(tx *Txn, s *session.Session)
	// Enabled reports whether sessions move, and needs no lock.
	Enabled() bool
	// MovesEverywhere reports whether a session could move to each of the member's nodes.
	MovesEverywhere() bool
	// Claim is Broker.Claim. It is called without the lock.
	Claim(ctx context.Context, spec *SessionSpec) (done func(), refusal *mqtt.Refusal)
	// Attached follows a client whose SessionSpec has Roams set.
	Attached(tx *Txn, s *session.Session, cleanStart bool)
	// Changed follows a session that may have lost its will, or has ended.
	Changed(tx *Txn, s *session.Session)
	// FilterAdded follows a subscription that replaces none.
	FilterAdded(tx *Txn, sub *session.Subscription)
	// OnceUsed follows a new $once id, which RememberOnceIDs takes on another node.
	OnceUsed(batch *store.Batch, id once.Digest)
	// TakesForGroup reports whether this node's members of a shared subscription get a message on a $ topic, and with
	// which Audience.Turn.
	TakesForGroup(tx *Txn, group string, m *mqtt.Message) (takes bool, turn uint64)
}

// Roams reports whether the sessions of clients move between nodes.
func (b *Broker) Roams() bool { return b.hooks.Roamer != nil && b.hooks.Roamer.Enabled() }

// Claim brings a client's session from whichever node of the member has it, and may wait some seconds for that. Call it
// without the lock if the broker Roams, then open the session, and then call done.
func (b *Broker) Claim(ctx context.Context, spec *SessionSpec) (done func(), refusal *mqtt.Refusal) {
	return b.hooks.Roamer.Claim(ctx, spec)
}

// sessionWouldMove reports whether a client's persistent session would follow it if it were redirected.
func (b *Broker) sessionWouldMove(roams bool) bool { return roams && b.hooks.Roamer.MovesEverywhere() }

func (b *Broker) sessionChanged(tx *Txn, s *session.Session) {
	if b.hooks.Roamer != nil {
		b.hooks.Roamer.Changed(tx, s)
	}
}

// Begin starts a transaction for a caller that has the store's lock to itself.
func (b *Broker) Begin(batch *store.Batch) *Txn { return b.runner.Begin(batch) }

// After runs work in a transaction after a delay, unless the broker has closed.
func (b *Broker) After(delay time.Duration, work func(*Txn)) { b.runner.RunAfter(delay, work) }

// Session returns the session of a client id, or nil. The caller holds the lock.
func (b *Broker) Session(clientID string) *session.Session { return b.sessions.Get(clientID) }

// Admits reports whether OpenSession would give a client its session now.
func (b *Broker) Admits(tx *Txn, spec *SessionSpec) bool {
	_, refusal := b.admitSession(tx, &mqtt.Client{ID: spec.ClientID, User: spec.Principal.User}, spec)
	return refusal == nil
}

// Disconnect closes a session's attachment, if it has one. That ends a session which is not persistent.
func (b *Broker) Disconnect(tx *Txn, s *session.Session, why *mqtt.Refusal) {
	if a := b.attached[s]; a != nil {
		a.Close(tx, why)
	}
}

// End removes an offline session.
func (b *Broker) End(tx *Txn, s *session.Session, why string) { b.endSession(tx, s, why) }

// DropWill removes a session's will without publishing it.
func (b *Broker) DropWill(tx *Txn, s *session.Session) {
	s.Will = nil
	if s.Saved() {
		s.Save(tx.Batch)
	}
}

// ExportWill encodes a session's will, with all that is needed to publish it in the session's absence.
func ExportWill(s *session.Session) []byte {
	return (&state.Header{Client: s.Client, Will: s.Will, Place: s.Place, Token: s.Token, Listener: s.Listener}).Append(nil)
}

// PublishExportedWill publishes such a will as a late one, under this node's ACL.
func (b *Broker) PublishExportedWill(tx *Txn, exported []byte) error {
	absent := new(session.Session)
	if err := absent.Decode(exported); err != nil || absent.Will == nil {
		return err
	}
	b.stampWill(absent, mqtt.MillisOf(b.clock.StableDate()))
	m := &absent.Will.Message
	m.From, m.Place = absent.Client, absent.Place
	if absent.Will.HasTTL {
		m.Expires = tx.After(absent.Will.TTL)
	}
	p := b.beginPublication(tx, mqtt.Will, m)
	p.who, p.source = b.offlinePrincipal(absent.Client, absent.Token, absent.Listener), geopolicy.FromStore
	p.publish()
	return nil
}

// RememberOnceIDs takes the ids that clients have used on another node, one after another, as far as there is room.
func (b *Broker) RememberOnceIDs(tx *Txn, ids []byte) {
	for size := len(once.Digest{}); len(ids) >= size && !b.onceIDs.Full(); ids = ids[size:] {
		if id := once.Digest(ids); !b.onceIDs.Seen(id) {
			b.onceIDs.Add(tx.Batch, id, tx.Now)
		}
	}
}

// ExportMessage encodes a message that the broker is delivering, for Inject on another node.
func (b *Broker) ExportMessage(m mqtt.Message) []byte {
	m.Expires = b.runner.ExportDeadline(m.Expires)
	return m.Append(nil)
}
