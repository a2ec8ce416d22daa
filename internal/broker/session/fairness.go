package session

// This file keeps replays going for a client that is always behind, and so never has an empty queue or a ready sink.

import (
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// replayShare is the part of a queue's limit that replays may take, as a divisor. The rest is for live messages.
const replayShare = 8

// queuedReplays follows the replayed messages that wait in a session's queue.
type queuedReplays struct {
	bytes int64  // added since the queue last had none waiting
	end   uint64 // the record after the last of them
	// A retained QoS 0 message may have been sent ahead of the records before overtaken.
	overtaken uint64
}

func (r *queuedReplays) waitingBytes(q *queue.Queue) int64 {
	if q.Next() >= r.end {
		r.bytes = 0
	}
	return r.bytes
}

func (r *queuedReplays) add(q *queue.Queue, m *mqtt.Message) {
	r.bytes = r.waitingBytes(q) + int64(m.Size())
	r.end = q.Tail()
}

// mayReplay reports whether a replay may give the session another message. Behind a backlog it adds a portion to the
// queue, and the next portion when that one has been sent.
func (s *Session) mayReplay(tx *txn.Txn) bool {
	q := s.queue
	if s.held != nil {
		return false
	}
	if q.Waiting() == 0 {
		return s.HasRoom()
	}
	if s.sink == nil || s.set.Runner.Stopped() || q.WouldWrite() && (s.set.Store.DiskLow() || s.set.BatchFull(tx.Batch)) {
		return false
	}
	return s.queuedReplays.waitingBytes(q) <= min(replayBytes, q.Backpressure.Limit/replayShare)
}

// enqueueValue puts a retained value behind the messages that wait, even at QoS 0, since they may be older values of
// its topic.
func (s *Session) enqueueValue(tx *txn.Txn, d *Delivery, r *Result) {
	value := *d.Message
	value.Retain = false // See state.Entry.IsReplayedValue.
	d.Reset(&value, 1)
	r.Storage = s.enqueue(tx, d, &r.Recipient)
}

// wasOvertaken reports whether the next entry of the queue is a replayed value whose successor may have reached the
// client already, at QoS 0.
func (s *Session) wasOvertaken(e *state.Entry) bool {
	if !e.IsReplayedValue() || s.queue.Next() >= s.queuedReplays.overtaken {
		return false
	}
	return !s.set.Retained(e.Message.Topic).Contains(e.Message.Topic, e.Message.ID)
}

// earnCredit follows a QoS 0 message that was sent ahead of the queue or the replays. Such messages can keep the sink
// from ever being ready, so each gives those that wait the credit to send as many bytes.
func (s *Session) earnCredit(m *mqtt.Message) {
	if m.Retain {
		s.queuedReplays.overtaken = s.queue.Tail()
	}
	if s.sink.Ready() {
		s.credit = 0
		return
	}
	s.credit = min(s.credit+m.Size(), replayBytes)
	if !s.resumeScheduled && s.windowAndSinkHaveRoom() {
		s.resumeLater()
	}
}

func (s *Session) spendCredit(m *mqtt.Message) {
	if s.credit > 0 {
		s.credit -= m.Size()
	}
}

func (s *Session) sinkHasRoom() bool { return s.credit > 0 || s.sink.Ready() }
