package session

// This file takes a client's acknowledgements, and keeps the QoS 2 state of what the client has published.
// All but TakeBackShared may be called in a shared transaction, by the goroutine that reads from the client.

import (
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
)

// Step is what a delivery waits for. It is state.Done for an id that is not in flight.
func (s *Session) Step(tx *txn.Txn, id DeliveryID) state.Step {
	step := state.Done
	s.lock(tx)
	if slot := s.window.Find(id); slot != nil {
		step = slot.Step
	}
	s.unlock(tx)
	return step
}

// Ack finishes a delivery that the client has accepted or rejected. An id that is not in flight is ignored.
// Call Resume after one or more of these.
func (s *Session) Ack(tx *txn.Txn, id DeliveryID, accepted bool) {
	s.lock(tx)
	defer s.unlock(tx)
	slot := s.window.Find(id)
	if slot == nil {
		return
	}
	s.reportAnswer(tx, slot, accepted)
	s.window.Finish(id)
	s.queue.SaveState(tx.Queues)
}

// AckReceipt ends the first phase of a QoS 2 delivery, and has the sink release it. It may be repeated.
func (s *Session) AckReceipt(tx *txn.Txn, id DeliveryID) {
	s.lock(tx)
	defer s.unlock(tx)
	slot := s.window.Find(id)
	if slot == nil {
		return
	}
	s.reportAnswer(tx, slot, true)
	slot.Step = state.AwaitPubcomp
	s.release(tx, id, s.saveState(tx))
}

// reportAnswer reports the client's first answer to a delivery.
func (s *Session) reportAnswer(tx *txn.Txn, slot *state.Slot, accepted bool) {
	if slot.Step == state.AwaitPubcomp {
		return
	}
	qos := byte(1)
	if slot.Step == state.AwaitPubrec {
		qos = 2
	}
	tx.Report.Answer(slot.Message, s.Client, qos, accepted)
}

// release starts the second phase of a QoS 2 delivery. For a sink that has none, the delivery is finished.
func (s *Session) release(tx *txn.Txn, id DeliveryID, commit uint64) {
	if sink, ok := s.sink.(TwoPhaseSink); ok {
		sink.Release(id, commit)
		return
	}
	s.window.Finish(id)
	s.removeFinished(tx)
}

// removeFinished removes the finished deliveries from the front of the queue.
func (s *Session) removeFinished(tx *txn.Txn) {
	if records, bytes := s.window.Advance(); records > 0 {
		s.queue.Finish(tx.Queues, records, bytes)
	}
}

// TakeBackShared offers each unacknowledged QoS 1 delivery of a shared subscription to reassign. Those that it takes
// are finished here. The session is offline.
func (s *Session) TakeBackShared(tx *txn.Txn, reassign func(*state.Entry) (taken bool)) {
	slots := s.window.Slots()
	for i := range slots {
		if slot := &slots[i]; slot.Shared != nil && reassign(slot.Shared) {
			slot.Step, slot.Shared = state.Done, nil
			s.queue.SaveState(tx.Queues)
		}
	}
}

// Unreleased is the number of QoS 2 messages that the client has published and not yet released.
func (s *Session) Unreleased() int { return s.received.Len() }

// HasReceived reports whether a QoS 2 message with this packet identifier is a repeat.
func (s *Session) HasReceived(id uint16) bool { return s.received.Has(id) }

// AddReceived remembers the identifier of a QoS 2 message. The answer must wait for the commit, unless that is 0.
func (s *Session) AddReceived(tx *txn.Txn, id uint16) (commit uint64) {
	s.lock(tx)
	defer s.unlock(tx)
	s.received.Add(id)
	return s.saveState(tx)
}

// ReleaseReceived forgets such an identifier. The answer must wait for the commit, unless that is 0.
func (s *Session) ReleaseReceived(tx *txn.Txn, id uint16) (known bool, commit uint64) {
	s.lock(tx)
	defer s.unlock(tx)
	known = s.received.Release(id)
	return known, s.saveState(tx)
}
