package session

import (
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Purge discards the messages that wait or are in flight, and counts them. The subscriptions stay.
func (s *Session) Purge(tx *txn.Txn) (discarded int) {
	discarded = s.undelivered()
	if s.held != nil {
		s.held.Delete(tx.Queues)
		s.startHolding()
	}
	s.replaceQueue(tx, s.window.Abandon(s.queue.Tail()))
	placeholder := queue.Record{Data: new(mqtt.Message).Append(new(state.DeliveryOptions).Append(nil))}
	for range s.window.Len() {
		s.queue.Push(tx.Queues, placeholder, s.Online(), tx.Now)
	}
	s.nextSweep = 0
	tx.Report.Discard(&mqtt.Action{Client: s.Client, Cause: mqtt.CauseAdmin, Detail: "an admin purged the queue"}, discarded)
	if s.Online() {
		s.Resume(tx)
	}
	return discarded
}

// replaceQueue gives the session an empty queue. The old one is freed in the background, as that of a deleted session is.
func (s *Session) replaceQueue(tx *txn.Txn, first uint64) {
	old := s.queue
	s.queue = s.set.Queues.NewAt(s.Durable(), first)
	s.queue.State = old.State
	s.queue.SaveState(tx.Queues)
	old.Delete(tx.Queues)
	if s.Durable() {
		s.Queue = uint64(s.queue.ID())
		s.Save(tx.Batch)
	}
}
