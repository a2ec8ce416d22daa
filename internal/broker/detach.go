package broker

// This file detaches a client from its session, and follows the session from then on: its will, its expiry and its end.

import (
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// Detach is for a client that has gone. The session's will is published when it is due, unless it has been removed.
func (a *Attachment) Detach(tx *Txn, cause mqtt.Cause) { a.detach(tx, cause, "") }

// Close ends the attachment from the broker's side, and has the sink tell the client why.
func (a *Attachment) Close(tx *Txn, why *mqtt.Refusal) {
	if a.stillAttached(tx) {
		a.sink.Close(why)
		a.detach(tx, why.Cause, why.Detail)
	}
}

// CloseSilent is Close for a client that may have been gone for as long as it has been silent.
func (a *Attachment) CloseSilent(tx *Txn, silence time.Duration, why *mqtt.Refusal) {
	if a.stillAttached(tx) {
		a.broker.stampWillAt(a.session, mqtt.MillisOf(a.broker.clock.StableDate().Add(-silence)))
		a.Close(tx, why)
	}
}

func (a *Attachment) detach(tx *Txn, cause mqtt.Cause, detail string) {
	if !a.stillAttached(tx) {
		return
	}
	b, s := a.broker, a.session
	a.detached = true
	if a.loginTimer != nil {
		a.loginTimer.Stop()
	}
	delete(b.attached, s)
	s.Detach()
	action := mqtt.Action{Kind: mqtt.Disconnect, Client: s.Client, Conn: &a.conn, Cause: cause, Detail: detail}
	tx.Report.Action(&action)
	if detail != "" && cause != mqtt.CauseShutdown {
		tx.Report.Warn("closed a connection", &action)
	}
	b.groups.SessionDetached(tx, s)

	stopping := b.runner.Stopped()
	if s.Will != nil && (stopping || s.Will.Delay > 0 && s.Expiry > 0) {
		b.stampWill(s, mqtt.MillisOf(b.clock.StableDate()))
	}
	if s.Expiry == 0 && !stopping {
		b.endSession(tx, s, "the session ended with its connection")
		return
	}
	s.Left, s.LeftCause = tx.Now, cause
	if s.Saved() {
		s.Save(tx.Batch)
	}
	if !stopping {
		b.sessionChanged(tx, s)
		b.checkDeadlines(tx, s)
	}
}

// closeDamaged disconnects a client whose queue cannot be read.
func (b *Broker) closeDamaged(s *session.Session, err error) {
	a := b.attached[s]
	b.runner.RunSoon(func(tx *Txn) { a.Close(tx, mqtt.Refuse(reason.UnspecifiedError, mqtt.CauseDamaged, "%v", err)) })
}

// checkDeadlines publishes the will of an offline session, and ends the session, when their times have come.
func (b *Broker) checkDeadlines(tx *Txn, s *session.Session) {
	b.stopExpiryTimer(s)
	next := s.Left + 1000*mqtt.Millis(s.Expiry)
	// The sessions of the node's own bridges and webhooks wait for as long as their other ends are away.
	capped := b.limits.SessionExpiry > 0 && !auth.IsReserved(s.Client.ID)
	if capped {
		next = min(next, s.Left+mqtt.Millis(b.limits.SessionExpiry.Milliseconds()))
	}
	if next <= tx.Now || s.Expiry == 0 {
		b.endSession(tx, s, "the session expired")
		return
	}
	if s.Will != nil {
		if due := s.Left + 1000*mqtt.Millis(s.Will.Delay); due > tx.Now {
			next = min(next, due)
		} else {
			b.publishWill(tx, s)
			s.Save(tx.Batch)
			b.sessionChanged(tx, s)
		}
	}
	s.SweepIfDue(tx)
	if s.Will == nil && s.Expiry == NeverExpires && !capped {
		return
	}
	b.expiryTimers[s] = b.runner.RunAfter(time.Duration(next-tx.Now)*time.Millisecond, func(tx *Txn) { b.checkDeadlinesIfOffline(tx, s) })
}

func (b *Broker) checkDeadlinesIfOffline(tx *Txn, s *session.Session) {
	if !s.Online() && !s.Deleted() {
		b.checkDeadlines(tx, s)
	}
}

func (b *Broker) stopExpiryTimer(s *session.Session) {
	if timer := b.expiryTimers[s]; timer != nil {
		timer.Stop()
		delete(b.expiryTimers, s)
	}
}

// endSession removes an offline session. A will that still waits is published now [MQTT-3.1.2-8].
func (b *Broker) endSession(tx *Txn, s *session.Session, why string) {
	b.stopExpiryTimer(s)
	b.groups.Reassign(tx, s)
	for sub := range s.Subscriptions() {
		s.RemoveSubscription(tx.Batch, sub)
		b.deactivate(tx, sub)
	}
	b.publishWill(tx, s)
	b.geo.Forget(tx, s)
	s.Delete(tx, why)
	b.sessionChanged(tx, s)
}
