package session

// An expired message is dropped when its turn comes, and for an offline client it never does. So the front of such a
// client's queue is swept when the queue is full: stale messages must not keep fresh ones out.

import (
	"math"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

const never mqtt.Millis = math.MaxInt64

// SweepIfDue begins to sweep the queue of an offline session, if it is full and its first message may have expired.
func (s *Session) SweepIfDue(tx *txn.Txn) {
	if s.sink == nil && s.queue.Backpressure.Full() && s.nextSweep <= tx.Now {
		s.nextSweep = never
		s.loadQueue(tx)
	}
}

// sweep drops the expired records at the front of what was loaded, and loads more if that was all of them.
func (s *Session) sweep(tx *txn.Txn) {
	var entry state.Entry
	m := &entry.Message
	for rec, ok := s.queue.Peek(); ok; rec, ok = s.queue.Peek() {
		begun, step := s.window.Len() > 0, state.Done
		if begun {
			step = s.window.Slots()[0].Step
		}
		finished := begun && step == state.Done
		switch {
		case entry.Decode(rec.Data, rec.Body.Bytes()) != nil: // The client is told when it returns.
			s.endSweep(tx, never)
			return
		case finished:
		case m.Expires == 0 || step > state.AwaitPuback: // QoS 2 that has begun does not expire [MQTT-4.3.3-7].
			s.endSweep(tx, never)
			return
		case !m.Expired(tx.Now):
			s.endSweep(tx, m.Expires)
			return
		}
		s.queue.Take()
		slot, id, _ := s.window.Take(entry.QoS)
		slot.Size = uint32(rec.Size())
		if !finished {
			s.window.Finish(id)
			tx.Report.Progress(m, mqtt.Recipient{
				Client: s.Client, Group: entry.Group, Outcome: mqtt.Dropped, Cause: mqtt.CauseExpired, QoS: entry.QoS,
			})
		}
		s.removeFinished(tx)
	}
	if s.queue.Waiting() > 0 {
		s.loadQueue(tx)
	} else {
		s.endSweep(tx, 0)
	}
}

// endSweep frees what was loaded. Another sweep is of no use before next.
func (s *Session) endSweep(tx *txn.Txn, next mqtt.Millis) {
	s.queue.Rewind()
	s.nextSweep = next
	s.stopSweepTimer()
	if next > tx.Now && next != never {
		s.sweepTimer = s.set.Runner.RunAfter(time.Duration(next-tx.Now)*time.Millisecond, s.SweepIfDue)
	}
}

func (s *Session) stopSweepTimer() {
	if s.sweepTimer != nil {
		s.sweepTimer.Stop()
		s.sweepTimer = nil
	}
}
