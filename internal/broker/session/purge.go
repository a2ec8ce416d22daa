package session

import (
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Purge discards the messages that wait or are in flight, and counts them. The subscriptions stay.
func (s *Session) Purge(tx *txn.Txn) (discarded int) {
	discarded = s.queue.Len()
	for _, slot := range s.window.Slots() {
		if slot.Step == state.Done || slot.Step == state.AwaitPubcomp {
			discarded--
		}
	}
	s.queue.Clear(tx.Batch, s.window.Abandon(s.queue.Tail()))
	placeholder := new(mqtt.Message).Append(new(state.DeliveryOptions).Append(nil))
	for range s.window.Len() {
		s.queue.Push(tx.Batch, placeholder, s.Online(), tx.Now)
	}
	s.nextSweep = 0
	if discarded > 0 {
		tx.Report.Loss(&mqtt.Action{Client: s.Client, Cause: mqtt.CauseAdmin, Detail: "an admin purged the queue"}, discarded)
	}
	if s.Online() {
		s.Resume(tx)
	}
	return discarded
}
