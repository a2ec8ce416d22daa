package broker

import (
	"math"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// An expired message is dropped when its turn comes, and for a client that is away it never does. So the front of
// such a client's queue is swept when the queue is full: stale messages must not keep fresh ones out.

const never mqtt.Millis = math.MaxInt64

// startSweep begins to sweep the queue of a client that is away, if that is due.
func (b *Broker) startSweep(tx *store.Tx, s *clientSession) {
	if s.client == nil && s.queue.Gauge.Full() && s.sweepAt <= b.now {
		s.sweepAt = never
		b.refill(tx, s)
	}
}

// sweep drops the expired records at the front of what was read of a queue, and reads on if that was all of them.
func (b *Broker) sweep(tx *store.Tx, s *clientSession) {
	q, e := s.queue, &b.entry
	for rec, ok := q.Peek(); ok; rec, ok = q.Peek() {
		begun := session.Done
		if s.window.Len() > 0 {
			begun = s.window.Slots()[0].Step
		}
		finished := s.window.Len() > 0 && begun == session.Done
		switch {
		case e.Decode(rec) != nil: // The client is told when it returns.
			b.endSweep(tx, s, never)
			return
		case finished:
		case e.Message.Expires == 0 || begun > session.AwaitPuback: // QoS 2 that has begun does not expire [MQTT-4.3.3-7].
			b.endSweep(tx, s, never)
			return
		case !e.Message.Expired(b.now):
			b.endSweep(tx, s, e.Message.Expires)
			return
		}
		q.Take()
		slot, id, _ := s.window.Take(e.QoS)
		slot.Size = uint32(len(rec))
		if !finished {
			s.window.Finish(id)
			b.progressed(&e.Message, &mqtt.Recipient{Client: s.who, Group: e.Group, Outcome: mqtt.Dropped, Cause: mqtt.CauseExpired, QoS: e.QoS})
		}
		b.settle(tx, s)
	}
	if q.Waiting() > 0 {
		b.refill(tx, s)
	} else {
		b.endSweep(tx, s, 0)
	}
}

// endSweep frees what was read. Another sweep is of no use before again.
func (b *Broker) endSweep(tx *store.Tx, s *clientSession, again mqtt.Millis) {
	s.queue.Rewind()
	s.sweepAt = again
	b.checkDeadlines(tx, s)
}
