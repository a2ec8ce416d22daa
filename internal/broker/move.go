package broker

// This file exports a session for another node, imports one, and keeps the remainder that a session leaves behind.

import (
	"errors"
	"fmt"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/record"
)

// remainderMark follows the client's id in that of a remainder. No client's own id has a NUL [MQTT-1.5.4-2].
const remainderMark = "\x00moved-"

// ErrSessionChanged is the error of an export that may be tried again.
var ErrSessionChanged = session.ErrChanged

// ClientIDOf is the id of the client whose session, or remainder of a session, s is.
func ClientIDOf(s *session.Session) string {
	id, _, _ := strings.Cut(s.Client.ID, remainderMark)
	return id
}

func isRemainder(s *session.Session) bool { return strings.Contains(s.Client.ID, remainderMark) }

// storedPrincipal gives the present rights of a session whose client is not connected.
func (b *Broker) storedPrincipal(s *session.Session) *auth.Principal {
	return b.offlinePrincipal(&mqtt.Client{ID: ClientIDOf(s), User: s.Client.User}, s.Token, s.Listener)
}

// ExportSession calls done with all of an offline, durable session but its will and the messages that wait. That may be
// in a later transaction.
func (b *Broker) ExportSession(tx *Txn, s *session.Session, done func(tx *Txn, exported []byte, err error)) {
	s.ExportDeliveries(tx, func(tx *Txn, moving *state.Moving, err error) {
		if err != nil {
			done(tx, nil, err)
			return
		}
		moving.Header = state.Header{Client: s.Client, Expiry: s.Expiry, Token: s.Token, Listener: s.Listener}
		for sub := range s.Subscriptions() {
			moving.Subscriptions = append(moving.Subscriptions, sub.Exported())
		}
		b.geo.Export(s, moving)
		done(tx, moving.Append(nil), nil)
	})
}

// ImportSession makes an offline session of an exported one, for a client id that has none here. Of spec it reads the
// ClientID and, unless that is nil, the Principal. A subscription that this node's ACL forbids is refused.
func (b *Broker) ImportSession(tx *Txn, spec *SessionSpec, exported []byte) (*session.Session, error) {
	var moving state.Moving
	if err := moving.Decode(exported); err != nil {
		return nil, err
	}
	header, who := &moving.Header, spec.Principal
	if who == nil {
		who = b.offlinePrincipal(header.Client, header.Token, header.Listener)
	}
	if header.Client.ID != spec.ClientID || header.Client.User != who.User || header.Expiry == 0 {
		return nil, errors.New("it is not the persistent session of this client and user")
	}
	s := b.sessions.New(spec.ClientID, who, true)
	s.Expiry, s.Left, s.Token, s.Listener = header.Expiry, tx.Now, header.Token, header.Listener
	s.ImportDeliveries(tx, &moving)
	s.Save(tx.Batch)
	b.geo.Import(tx, s, &moving)
	for _, named := range moving.Subscriptions {
		if refusal := b.importSubscription(tx, s, named); refusal != nil {
			tx.Report.Refusal(&mqtt.Action{Kind: mqtt.Subscribe, Client: s.Client, Topic: named.Name}, refusal)
		}
	}
	b.checkDeadlines(tx, s)
	return s, nil
}

func (b *Broker) importSubscription(tx *Txn, s *session.Session, named state.Named) *mqtt.Refusal {
	var stored state.Subscription
	if err := stored.Decode(named.Value); err != nil {
		return mqtt.Refuse(reason.UnspecifiedError, mqtt.CauseDamaged, "%v", err)
	}
	sub, refusal := b.restoreSubscription(tx, s, named.Name, stored)
	if refusal == nil {
		refusal = b.admitSubscription(sub, nil)
	}
	if refusal == nil {
		s.AddSubscription(tx.Batch, sub)
		b.activate(tx, sub)
	}
	return refusal
}

func (b *Broker) restoreSubscription(tx *Txn, s *session.Session, text string, stored state.Subscription) (*session.Subscription, *mqtt.Refusal) {
	sub, refusal := s.RestoreSubscription(text, stored)
	if refusal == nil {
		b.resolveSubscription(tx, sub)
	}
	return sub, refusal
}

// resolveSubscription gives a subscription that was stored, here or elsewhere, its handler and its fence.
func (b *Broker) resolveSubscription(tx *Txn, sub *session.Subscription) {
	sub.History = b.handlerOf(sub.Interest.Filter)
	if refusal := b.geo.FenceSubscription(sub, geopolicy.FromStore); refusal != nil {
		sub.Interest.Fence = geo.Nowhere() // It gets nothing, rather than everything.
		tx.Report.Warn("a stored subscription gets no messages until its fence can be read again",
			&mqtt.Action{Client: sub.Session.Client, Topic: sub.Interest.Filter, Cause: refusal.Cause, Detail: refusal.Detail})
	}
}

// MergeSession takes what is of use of an exported session whose client has since started afresh with s: the QoS 1
// deliveries that it had not acknowledged.
func (b *Broker) MergeSession(tx *Txn, s *session.Session, exported []byte) error {
	var moving state.Moving
	if err := moving.Decode(exported); err != nil {
		return err
	}
	var entry state.Entry
	for _, delivery := range moving.InFlight {
		if b.sessions.DecodeEntry(&entry, delivery.Entry) == nil && s.ShouldRedeliver(tx, delivery.Step, &entry) {
			s.AddEntry(tx, &entry)
		}
	}
	return nil
}

// LeaveRemainder replaces an offline, durable session by its remainder: a session that no client can have, with the same
// queue, location and subscriptions. It leaves out those that the next node continues from a cursor.
func (b *Broker) LeaveRemainder(tx *Txn, s *session.Session, epoch uint64) *session.Session {
	b.stopExpiryTimer(s)
	remainder := s.MoveQueuesTo(tx, fmt.Sprintf("%s%s%x", s.Client.ID, remainderMark, epoch))
	if s.Place != nil {
		b.geo.Move(tx, remainder, s.Place)
	}
	for sub := range s.Subscriptions() {
		// The new one comes before the old one goes, so that neither a group nor a peer's interest lapses between them.
		if sub.Shared() && b.groups.Members(sub) == 1 || !sub.Shared() && sub.History == nil {
			stored := sub.Subscription
			stored.Cursor = nil
			kept, _ := b.restoreSubscription(tx, remainder, sub.Text, stored) // Its text has been parsed before.
			remainder.AddSubscription(tx.Batch, kept)
			b.activate(tx, kept)
		}
		s.RemoveSubscription(tx.Batch, sub)
		b.deactivate(tx, sub)
	}
	b.geo.Forget(tx, s)
	s.DeleteMoved(tx.Batch)
	return remainder
}

// DrainRemainder removes the next entries of a remainder's queue, and of the groups in which it is alone, and encodes
// them for AppendEntries. If there are more, it calls again when some have been read.
func (b *Broker) DrainRemainder(tx *Txn, s *session.Session, again func()) (entries []byte, empty bool) {
	var encoded []byte
	consume := func(e *state.Entry) {
		encoded = b.sessions.AppendEntry(encoded[:0], e)
		entries = record.AppendBytes(entries, encoded)
	}
	if !s.DrainQueue(tx, consume, again) {
		return entries, false
	}
	empty = true
	for sub := range s.Subscriptions() {
		switch {
		case !sub.Shared():
		case b.groups.Members(sub) > 1:
			s.RemoveSubscription(tx.Batch, sub)
			b.deactivate(tx, sub)
		case !b.groups.Drain(tx, sub, consume, again):
			empty = false
		}
	}
	return entries, empty
}

// AppendEntries adds what DrainRemainder returned, on any node, to a session's queue.
func (b *Broker) AppendEntries(tx *Txn, s *session.Session, entries []byte) error {
	var entry state.Entry
	for r := record.NewReader(entries); r.Len() > 0; {
		if err := b.sessions.DecodeEntry(&entry, r.Bytes()); err != nil {
			return err
		}
		s.AddEntry(tx, &entry)
	}
	if s.Online() {
		s.Resume(tx)
	}
	return nil
}

// DiscardEntries reports such entries as lost with their session.
func (b *Broker) DiscardEntries(tx *Txn, client mqtt.Client, entries []byte) {
	count := 0
	for r := record.NewReader(entries); r.Len() > 0; r.Bytes() {
		count++
	}
	tx.Report.Discard(&mqtt.Action{Client: &client, Detail: "the session ended before its old queue arrived"}, count)
}
