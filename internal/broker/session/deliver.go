package session

// This file takes messages to the sink: at once if nothing is in their way, and otherwise through the queue.

import (
	"fmt"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// Deliver sends, queues or drops a message, with the options that d has been given. tx may be shared.
func (s *Session) Deliver(tx *txn.Txn, d *Delivery) (r Result) {
	r.Storage = s.DeliverAs(tx, d, &r.Recipient)
	return r
}

// DeliverAs is Deliver for a caller that has an empty Recipient to fill in.
func (s *Session) DeliverAs(tx *txn.Txn, d *Delivery, r *mqtt.Recipient) (storage Storage) {
	r.Client, r.Group, r.Outcome, r.QoS = s.Client, d.Group, mqtt.Dropped, d.QoS
	s.lock(tx)
	switch {
	case d.QoS == 0 && s.sink == nil:
		r.Cause = mqtt.CauseOffline
	case d.QoS == 0:
		d.ID, d.Duplicate, d.Droppable = 0, false, true
		r.Outcome, r.Cause = s.send(tx, d)
		if r.Outcome == mqtt.Sent && (len(s.replays) > 0 || s.queue.Waiting() > 0) {
			s.earnCredit(d.Message)
		}
	case s.held != nil:
		storage = s.holdBack(tx, d, r)
	case !s.queue.Backpressure.Admits(tx.Now):
		r.Cause = mqtt.CauseQueueFull
	case s.queue.WouldWrite() && s.set.BatchFull(tx.Batch):
		r.Cause = mqtt.CauseOverloaded
	default:
		storage = s.enqueue(tx, d, r)
	}
	s.unlock(tx)
	return storage
}

// HasRoom reports whether a new QoS 1 or 2 message would be sent at once.
func (s *Session) HasRoom() bool {
	return s.sink != nil && s.queue.Waiting() == 0 && s.windowAndSinkHaveRoom() && !s.set.Runner.Stopped()
}

// Admits reports whether the queue takes another message.
func (s *Session) Admits(now mqtt.Millis) bool { return s.queue.Backpressure.Admits(now) }

// WouldWrite reports whether queueing a message would write to the disk.
func (s *Session) WouldWrite() bool { return s.queue.WouldWrite() }

func (s *Session) windowAndSinkHaveRoom() bool {
	return s.window.HasRoom(s.maxInflight) && s.sinkHasRoom()
}

// enqueue adds a QoS 1 or 2 message to the queue, and sends it at once if nothing is in its way.
func (s *Session) enqueue(tx *txn.Txn, d *Delivery, r *mqtt.Recipient) (storage Storage) {
	q := s.queue
	if s.HasRoom() {
		var rec queue.Record
		size := d.Message.Size()
		if s.Durable() {
			rec = d.Record(s.set.Queues)
			size = rec.Size()
		}
		q.PushTaken(tx.Queues, rec, size, tx.Now)
		storage.Stored = s.Durable()
		r.Outcome, r.Cause = s.startDelivery(tx, d, size, "")
	} else {
		storage.Stored = q.Push(tx.Queues, d.Record(s.set.Queues), s.sink != nil, tx.Now)
		r.Outcome, r.Cause = mqtt.Queued, ""
		s.SweepIfDue(tx)
	}
	if q.Backpressure.Throttles(tx.Now) {
		storage.Full = &q.Backpressure
	}
	return storage
}

// startDelivery begins, or takes up again, the delivery of the record that was just taken from the queue.
// dropCause, unless it is "", is a reason not to send it. The outcome is 0 if there is nothing new to report.
func (s *Session) startDelivery(tx *txn.Txn, d *Delivery, size int, dropCause mqtt.Cause) (mqtt.Outcome, mqtt.Cause) {
	slot, id, again := s.window.Take(d.QoS)
	slot.Message, slot.Size = d.Message.ID, uint32(size)
	commit := s.saveState(tx)
	switch {
	case again && slot.Step == state.Done:
		s.removeFinished(tx)
		return 0, ""
	case slot.Step == state.AwaitPubcomp:
		s.release(tx, id, commit)
		return 0, ""
	case again && (dropCause == mqtt.CauseExpired || dropCause == mqtt.CauseSuperseded):
		dropCause = "" // A delivery that has begun is completed [MQTT-4.3.3-7, MQTT-4.4.0-1].
	}

	if dropCause == "" {
		s.spendCredit(d.Message)
		d.ID, d.Duplicate, d.Droppable, d.Commit = id, again, false, max(d.Commit, commit)
		if d.QoS == 0 {
			d.ID = 0
		}
		_, dropCause = s.send(tx, d)
	}
	switch {
	case dropCause == "":
		if d.QoS == 0 { // A replayed value that waited in the queue.
			s.removeFinished(tx)
		}
		if d.Group != "" && d.QoS == 1 {
			slot.Shared = state.KeepShared(d.Group, d.Message)
		}
		return mqtt.Sent, ""
	case again && slot.Step == state.AwaitPubrec:
		// The client may hold the identifier, and would take the next message that has it for a repeat.
		slot.Step = state.AwaitPubcomp
		s.release(tx, id, commit)
	default: // A message that the client cannot take counts as delivered [MQTT-3.1.2-25].
		s.window.Finish(id)
		s.removeFinished(tx)
	}
	return mqtt.Dropped, dropCause
}

// send is the one place where the sink is given a message.
func (s *Session) send(tx *txn.Txn, d *Delivery) (mqtt.Outcome, mqtt.Cause) {
	d.Now = tx.Now
	if cause := s.sink.Deliver(d); cause != "" {
		return mqtt.Dropped, cause
	}
	tx.Report.CountSent()
	return mqtt.Sent, ""
}

// saveState has the steps of a durable session's deliveries stored. It returns the commit that must be on disk before
// the client learns of the change, or 0.
func (s *Session) saveState(tx *txn.Txn) (commit uint64) {
	if !s.Durable() {
		return 0
	}
	s.queue.SaveState(tx.Queues)
	return tx.Batch.Number()
}

// Resume sends what waits for an online session, as far as its sink has room: first its own queue, then its replays,
// then the backlog of its shared subscriptions. Call it whenever room may have been made. tx may be shared if
// CanResumeShared says so.
func (s *Session) Resume(tx *txn.Txn) {
	s.lock(tx)
	defer s.unlock(tx)
	s.removeFinished(tx)
	if len(s.replays) > 0 && s.queue.Waiting() > 0 {
		s.advanceReplays(tx) // They join the queue, which may never be empty.
	}
	if s.queue.Waiting() > 0 && !s.sendQueued(tx) {
		return
	}
	if len(s.replays) > 0 {
		s.advanceReplays(tx)
	}
	for _, sub := range s.shared {
		sub.Backlog.Dispatch(tx)
	}
}

// CanResumeShared reports whether Resume would touch only the session's own queue, and no replay or shared subscription.
func (s *Session) CanResumeShared() bool { return len(s.replays) == 0 && len(s.shared) == 0 }

// sendQueued reports whether it has sent all that waited.
func (s *Session) sendQueued(tx *txn.Txn) (drained bool) {
	var next *queuedDelivery
	for s.windowAndSinkHaveRoom() || s.window.ResumesWithoutPublish() {
		rec, ok := s.queue.Peek()
		if !ok {
			break
		}
		if next == nil {
			next = new(queuedDelivery)
		}
		m, d := &next.entry.Message, &next.delivery
		if err := next.entry.Decode(rec.Data, rec.Body.Bytes()); err != nil {
			s.set.OnDamage(s, s.damagedQueue(err))
			return false
		}
		dropCause := s.dropCause(&next.entry, tx.Now)
		s.queue.Take()
		d.Reset(m, 1)
		if rec.Body != nil {
			d.Recipients, d.shared = max(2, rec.Body.References()), rec.Body.Bytes()
		}
		d.DeliveryOptions = next.entry.DeliveryOptions
		outcome, cause := s.startDelivery(tx, d, rec.Size(), dropCause)
		if outcome != 0 {
			tx.Report.Progress(m, mqtt.Recipient{Client: s.Client, Group: d.Group, Outcome: outcome, Cause: cause, QoS: d.QoS})
		}
	}
	s.loadQueue(tx)
	return s.queue.Waiting() == 0
}

func (s *Session) damagedQueue(cause error) error {
	return store.Damaged(fmt.Sprintf("the queue of %q", s.Client.ID), cause)
}

// queuedDelivery is a record of a queue, decoded for sending.
type queuedDelivery struct {
	entry    state.Entry
	delivery Delivery
}

// dropCause says why the next entry of the queue may no longer be sent, or is "".
func (s *Session) dropCause(e *state.Entry, now mqtt.Millis) mqtt.Cause {
	m := &e.Message
	switch {
	case !s.CanRead(m.Topic):
		return mqtt.CauseForbidden
	case m.CheckCharacters() != nil:
		return mqtt.CauseInvalid
	case m.Expired(now):
		return mqtt.CauseExpired
	case s.wasOvertaken(e):
		return mqtt.CauseSuperseded
	}
	return ""
}

// loadQueue reads more of the queue from the disk if that is due, for the client or else for a sweep.
func (s *Session) loadQueue(tx *txn.Txn) {
	load := s.queue.Prefetch()
	if load == nil {
		return
	}
	read := s.set.Runner.ReadDisk
	if s.sink != nil && s.queue.Synced() { // A returning client's first deliveries can then share the commit of its CONNACK.
		read = s.set.Runner.ReadSynced
	}
	read(tx, load.Read, func(tx *txn.Txn, err error) {
		switch {
		case !load.Fill():
		case s.sink == nil && err != nil: // The client is told when it returns.
			s.endSweep(tx, never)
		case s.sink == nil:
			s.sweep(tx)
		case err != nil:
			s.set.OnDamage(s, err)
		default:
			s.Resume(tx)
		}
	})
}
