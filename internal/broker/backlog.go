package broker

// This file keeps replays going for a client that is always behind, and so never has an empty queue or socket.

import (
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// replayShare is the part of a queue's limit that replays may take, as a divisor. The rest is for live messages.
const replayShare = 8

// replayBacklog follows the replayed messages that wait in a session's queue.
type replayBacklog struct {
	bytes int64  // added since the queue last had none waiting
	end   uint64 // the record after the last of them
	// A retained QoS 0 message may have been sent ahead of the records before overtaken.
	overtaken uint64
}

func (r *replayBacklog) waitingBytes(q *queue.Queue) int64 {
	if q.Next() >= r.end {
		r.bytes = 0
	}
	return r.bytes
}

func (r *replayBacklog) add(q *queue.Queue, m *mqtt.Message) {
	r.bytes = r.waitingBytes(q) + copySize(m)
	r.end = q.Tail()
}

// mayReplay reports whether a replay may give a session another message. Behind a backlog it adds a portion to the
// queue, and the next portion when that one has been sent.
func (b *Broker) mayReplay(tx *store.Tx, s *clientSession) bool {
	q := s.queue
	if q.Waiting() == 0 {
		return b.hasRoom(s)
	}
	if s.client == nil || b.stopping || q.WouldWrite() && (tx.DiskLow() || b.commitFull(tx)) {
		return false
	}
	return s.backlog.waitingBytes(q) <= min(replayBytes, q.Gauge.Limit/replayShare)
}

// enqueueValue puts a retained value behind the messages that wait, even at QoS 0, since they may be older values of
// its topic.
func (b *Broker) enqueueValue(tx *store.Tx, s *clientSession, terms *session.Terms, out *outgoing) (mqtt.Outcome, mqtt.Cause) {
	value := *out.message
	value.Retain = false // See session.Entry.IsReplayedValue.
	out.reset(&value, 1)
	return b.enqueue(tx, s, terms, out)
}

// wasOvertaken reports whether the next entry of a queue is a replayed value whose successor may have reached the
// client already, at QoS 0.
func (b *Broker) wasOvertaken(s *clientSession, e *session.Entry) bool {
	if !e.IsReplayedValue() || s.queue.Next() >= s.backlog.overtaken {
		return false
	}
	held := b.retainedFor(e.Message.Topic).Held(e.Message.Topic)
	return held == nil || held.ID != e.Message.ID
}

// shareOutput follows a QoS 0 message that was sent ahead of a session's queue or replays. Such messages can keep the
// socket crowded for ever, so each gives those that wait the credit to send as many bytes.
func (b *Broker) shareOutput(s *clientSession, m *mqtt.Message) {
	if m.Retain {
		s.backlog.overtaken = s.queue.Tail()
	}
	c := s.client
	if !c.conn.Crowded() {
		c.credit = 0
		return
	}
	c.credit = min(c.credit+int(copySize(m)), replayBytes)
	if !s.yielded && c.hasRoom() {
		b.yield(s)
	}
}

func (c *client) spendCredit(m *mqtt.Message) {
	if c.credit > 0 {
		c.credit -= int(copySize(m))
	}
}
