package broker

// When another replica takes over, every client has lost its connection through no fault of its own. Its will waits for
// a short grace, and is dropped if the client is back by then.

import (
	"time"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// beginWillGrace reports whether a stored session has a will that waits. Its deadlines are then checked after the grace.
func (b *Broker) beginWillGrace(s *session.Session, grace time.Duration) bool {
	if grace <= 0 || s.Will == nil {
		return false
	}
	b.inWillGrace[s] = true
	b.expiryTimers[s] = b.runner.RunAfter(grace, func(tx *Txn) {
		if b.inWillGrace[s] {
			delete(b.inWillGrace, s)
			b.checkDeadlinesIfOffline(tx, s)
		}
	})
	return true
}

// endWillGrace is for a client that connects. Its session ends now if only the grace has kept it.
func (b *Broker) endWillGrace(tx *Txn, client mqtt.Client) {
	s := b.sessions.Get(client.ID)
	if !b.inWillGrace[s] {
		return
	}
	delete(b.inWillGrace, s)
	if *s.Client == client {
		s.Will = nil
	}
	b.checkDeadlinesIfOffline(tx, s)
}
