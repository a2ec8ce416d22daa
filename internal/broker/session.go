package broker

import (
	"time"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// clientSession is all that the broker keeps under one client id. It is stored as
//
//	's' client-id(bytes)         ->  session.Header
//	's' client-id(bytes) filter  ->  session.Subscription
//
// and the steps of its Window and Received go with the position of its queue.
type clientSession struct {
	client *client // nil while it is away
	who    *mqtt.Client
	queue  *queue.Queue
	window session.Window

	session.Header
	received session.Received
	rights   mqtt.Rights
	writable string // the last topic that rights allowed it to publish to

	subscriptions map[string]*subscription // by the filter as it was subscribed
	shared        []*subscription
	replays       []*subscription // those with a cursor, in turn, and some whose replay has ended
	yielded       bool            // its replays wait for the lock to come round again
	backlog       replayBacklog

	geo *sessionGeo

	planned     uint64 // the last plan that it was in, and where
	plannedAt   int
	connections uint64
	timer       *time.Timer // for its will, its expiry and its next sweep
	sweepAt     mqtt.Millis // while it is away: nothing at the front of its queue expires before this
	saved       bool        // it has a Header in the store
	ended       bool
}

func sessionExpiry(p *packet.Connect) uint32 {
	if p.Version != packet.V5 && !p.CleanStart {
		return session.NeverExpires
	}
	return p.Props.SessionExpiry
}

func (b *Broker) newSession(who mqtt.Client, q *queue.Queue) *clientSession {
	s := &clientSession{who: &who, queue: q, Header: session.Header{Client: who}}
	s.rights = b.access.Rights(s.who)
	if s.durable() {
		s.Queue = uint64(q.ID())
		q.State = func(b []byte) []byte { return s.received.Append(s.window.Append(b)) }
	}
	b.sessions[who.ID] = s
	return s
}

// durable reports whether every change of the session is stored.
func (s *clientSession) durable() bool { return s.queue.ID().Durable() }

func (s *clientSession) key(filter string) []byte {
	return append(record.AppendBytes(store.Sessions.Key(), s.who.ID), filter...)
}

func (s *clientSession) save(tx *store.Tx) {
	s.saved = true
	tx.Set(s.key(""), s.Append(nil))
}

// changed stores a step of the session's QoS state, and holds back what tells its client of it.
func (s *clientSession) changed(tx *store.Tx) {
	if s.durable() {
		s.queue.Touch(tx)
		s.client.hold(tx)
	}
}

func (s *clientSession) canRead(topic string) bool {
	return s.rights == nil || s.rights.CanRead(topic) || isReply(topic) // Only its own replies are sent to it.
}

func (s *clientSession) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (b *Broker) after(seconds uint32) mqtt.Millis { return b.now + 1000*mqtt.Millis(seconds) }

// checkDeadlines publishes the will, sweeps the queue and ends the session of a client that is away, when their times
// have come.
func (b *Broker) checkDeadlines(tx *store.Tx, s *clientSession) {
	s.stopTimer()
	next := s.Left + 1000*mqtt.Millis(s.Expiry)
	if next <= b.now || s.Expiry == 0 {
		b.endSession(tx, s, "the session expired")
		return
	}
	if s.Will != nil {
		if due := s.Left + 1000*mqtt.Millis(s.Will.Delay); due > b.now {
			next = min(next, due)
		} else {
			b.publishWill(tx, s)
			s.save(tx)
		}
	}
	b.startSweep(tx, s)
	sweeps := s.sweepAt > b.now && s.sweepAt != never
	if sweeps {
		next = min(next, s.sweepAt)
	}
	if s.Will != nil || sweeps || s.Expiry != session.NeverExpires {
		s.timer = time.AfterFunc(time.Duration(next-b.now)*time.Millisecond, func() {
			b.update(func(tx *store.Tx) {
				if s.client == nil && !s.ended {
					b.checkDeadlines(tx, s)
				}
			})
		})
	}
}

// endSession removes a session that has no client. A will that still waits goes out now [MQTT-3.1.2-8].
func (b *Broker) endSession(tx *store.Tx, s *clientSession, why string) {
	s.ended = true
	s.stopTimer()
	b.handOver(tx, s)
	for _, sub := range s.subscriptions {
		b.removeSubscription(tx, sub)
	}
	b.publishWill(tx, s)
	b.forgetLocation(tx, s)

	lost := s.queue.Len()
	for _, slot := range s.window.Slots() {
		if slot.Step == session.Done || slot.Step == session.AwaitPubcomp {
			lost--
		}
	}
	b.discard(&mqtt.Action{Client: s.who, Detail: why}, lost)
	s.queue.Delete(tx)
	if s.saved {
		tx.Delete(s.key(""))
	}
	delete(b.sessions, s.who.ID)
}
