package session

// This file takes a session's deliveries from one node to another. Nothing here may be called in a shared transaction,
// except Collects and holdBack.

import (
	"errors"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// ErrChanged is the error of an export that the session's client or its sweep has overtaken.
var ErrChanged = errors.New("the session has changed meanwhile")

// Gate divides the messages between the nodes that have a session's subscriptions while it moves.
type Gate interface {
	// Collects reports whether a message that matches is this node's to deliver. Several goroutines may call it at once.
	Collects(m *mqtt.Message) bool
}

// Collects reports whether the session's Gate, if it has one, lets a message in.
func (s *Session) Collects(m *mqtt.Message) bool { return s.Gate == nil || s.Gate.Collects(m) }

// AppendEntry appends an entry as it travels between nodes: with its whole message, and with a date for its expiry.
func (set *Set) AppendEntry(b []byte, e *state.Entry) []byte {
	m := e.Message
	m.Expires = set.Runner.ExportDeadline(m.Expires)
	return m.Append(e.Append(b))
}

// DecodeEntry reads what AppendEntry wrote.
func (set *Set) DecodeEntry(e *state.Entry, b []byte) error {
	err := e.Decode(b, nil)
	e.Message.Expires = set.Runner.ImportDeadline(e.Message.Expires)
	return err
}

// ExportDeliveries calls done with the QoS state of an offline, durable session: at once, or else in a later
// transaction, if it has to read the deliveries in flight.
func (s *Session) ExportDeliveries(tx *txn.Txn, done func(*txn.Txn, *state.Moving, error)) {
	id, head, count := s.queue.ID(), s.queue.Head(), s.window.Len()
	if count == 0 {
		done(tx, &state.Moving{Received: s.received, First: head}, nil)
		return
	}
	var entries [][]byte
	s.set.Runner.ReadDisk(tx, func() error {
		var entry state.Entry
		var damage error
		err := s.set.Queues.Scan(id, head, func(rec queue.Record) bool {
			damage = entry.Decode(rec.Data, rec.Body.Bytes())
			entries = append(entries, s.set.AppendEntry(nil, &entry))
			return damage == nil && len(entries) < count
		})
		return errors.Join(err, damage)
	}, func(tx *txn.Txn, err error) {
		switch {
		case s.deleted || s.Online() || s.queue.ID() != id || s.queue.Head() != head || s.window.Len() != count:
			done(tx, nil, ErrChanged)
			return
		case err != nil || len(entries) < count:
			done(tx, nil, s.damagedQueue(errors.Join(err, record.ErrMalformed)))
			return
		}
		moving := &state.Moving{Received: s.received, First: head}
		for i, slot := range s.window.Slots() {
			if slot.Step == state.Done || slot.Step == state.AwaitPubcomp {
				entries[i] = nil
			}
			moving.InFlight = append(moving.InFlight, state.InFlight{Step: slot.Step, Entry: entries[i]})
		}
		done(tx, moving, nil)
	})
}

// ForgetInFlight counts the deliveries of an offline session as finished, since another node has them now.
func (s *Session) ForgetInFlight(tx *txn.Txn) {
	slots := s.window.Slots()
	for i := range slots {
		slots[i].Step, slots[i].Shared = state.Done, nil
	}
	s.queue.SaveState(tx.Queues)
}

// ImportDeliveries gives a new, durable session the QoS state that it had on another node. Until ReleaseHeld, it holds
// new messages back, so that AddEntry can add the older ones first.
func (s *Session) ImportDeliveries(tx *txn.Txn, moving *state.Moving) {
	s.window, s.received = moving.Window(), moving.Received
	s.replaceQueue(tx, s.window.First())
	for _, delivery := range moving.InFlight {
		var entry state.Entry
		if s.set.DecodeEntry(&entry, delivery.Entry) != nil {
			entry = state.Entry{} // Its slot needs a record, of any content.
		}
		s.queue.Push(tx.Queues, queue.Record{Data: entry.Message.Append(entry.Append(nil))}, true, tx.Now)
	}
	s.startHolding()
}

// startHolding gives the session an empty queue for new messages. The caller saves the session.
func (s *Session) startHolding() {
	s.held = s.set.Queues.New(true)
	s.Held = uint64(s.held.ID())
}

// Holding reports whether new messages are held back.
func (s *Session) Holding() bool { return s.held != nil }

func (s *Session) holdBack(tx *txn.Txn, d *Delivery, r *mqtt.Recipient) (storage Storage) {
	if !s.held.Backpressure.Admits(tx.Now) || s.set.BatchFull(tx.Batch) {
		r.Cause = mqtt.CauseQueueFull
		return storage
	}
	r.Outcome, storage.Stored = mqtt.Queued, s.held.Push(tx.Queues, d.Record(s.set.Queues), true, tx.Now)
	if s.held.Backpressure.Throttles(tx.Now) {
		storage.Full = &s.held.Backpressure
	}
	return storage
}

// ReleaseHeld moves the next of the messages that were held back to the queue. If there are more, it calls again when
// they have been read.
func (s *Session) ReleaseHeld(tx *txn.Txn, again func()) {
	if s.held == nil || !s.set.Drain(tx, s.held, func(e *state.Entry) { s.AddEntry(tx, e) }, again) {
		return
	}
	s.held.Delete(tx.Queues)
	s.held, s.Held = nil, 0
	s.Save(tx.Batch)
	if s.Online() {
		s.Resume(tx)
	}
}

// AddEntry adds an entry of another queue to the end of the session's, under the session's own rights.
func (s *Session) AddEntry(tx *txn.Txn, e *state.Entry) {
	m := &e.Message
	r := Result{Recipient: mqtt.Recipient{Client: s.Client, Group: e.Group, Outcome: mqtt.Dropped, QoS: e.QoS}}
	switch {
	case !s.CanRead(m.Topic):
		r.Cause = mqtt.CauseForbidden
	case m.Expired(tx.Now):
		r.Cause = mqtt.CauseExpired
	case m.CheckCharacters() != nil:
		r.Cause = mqtt.CauseInvalid
	case !s.queue.Backpressure.Admits(tx.Now):
		r.Cause = mqtt.CauseQueueFull
	default:
		var d Delivery
		d.Reset(m, 1)
		d.DeliveryOptions = e.DeliveryOptions
		s.enqueue(tx, &d, &r.Recipient)
	}
	tx.Report.Progress(m, r.Recipient)
}

// ShouldRedeliver reports whether a delivery that began with a client which has since started afresh is to be made
// again. At QoS 2 it is not, since the client may have had the message. That is reported as a loss.
func (s *Session) ShouldRedeliver(tx *txn.Txn, step state.Step, e *state.Entry) bool {
	if step == state.AwaitPubrec {
		tx.Report.Progress(&e.Message, mqtt.Recipient{Client: s.Client, Group: e.Group, Outcome: mqtt.Dropped, Cause: mqtt.CauseUnconfirmed, QoS: 2})
	}
	return step == state.AwaitPuback
}

// MoveQueuesTo gives the queues of an offline session to a new one with another client id, which has its rights and
// never expires. Call DeleteMoved next.
func (s *Session) MoveQueuesTo(tx *txn.Txn, clientID string) *Session {
	s.queue.Rewind()
	successor := s.set.add(state.Header{
		Client: &mqtt.Client{ID: clientID, User: s.Client.User}, Expiry: state.NeverExpires, Left: tx.Now, Held: s.Held,
		Token: s.Token, Listener: s.Listener,
	}, s.queue)
	successor.window, successor.held = s.window, s.held
	successor.SetPrincipal(s.principal)
	successor.queue.SaveState(tx.Queues)
	successor.Save(tx.Batch)
	return successor
}

// DeleteMoved removes a session whose queues have been moved, once it has no subscriptions left.
func (s *Session) DeleteMoved(batch *store.Batch) {
	s.deleted = true
	s.stopSweepTimer()
	batch.Delete(s.key(""))
	delete(s.set.sessions, s.Client.ID)
}

// DrainQueue is Set.Drain for the queue of an offline session.
func (s *Session) DrainQueue(tx *txn.Txn, consume func(*state.Entry), again func()) (empty bool) {
	return s.set.Drain(tx, s.queue, func(e *state.Entry) {
		slot, id, begun := s.window.Take(e.QoS)
		step := slot.Step
		s.window.Finish(id)
		s.window.Advance()
		if !begun || s.ShouldRedeliver(tx, step, e) {
			consume(e)
		}
	}, again)
}

// Drain removes the entries of a queue that are in memory, and lends each to consume. If there are more, it calls again
// when some have been read. It stops at one that cannot be read.
func (set *Set) Drain(tx *txn.Txn, q *queue.Queue, consume func(*state.Entry), again func()) (empty bool) {
	warn := func(tx *txn.Txn, err error) {
		tx.Report.Warn("cannot read the queue of a session that moves", &mqtt.Action{Cause: mqtt.CauseDamaged, Detail: err.Error()})
	}
	var entry state.Entry
	for rec, ok := q.Peek(); ok; rec, ok = q.Peek() {
		if err := entry.Decode(rec.Data, rec.Body.Bytes()); err != nil {
			warn(tx, err)
			return false
		}
		consume(&entry)
		q.Take()
		q.Finish(tx.Queues, 1, int64(rec.Size()))
	}
	if load := q.Prefetch(); load != nil {
		set.Runner.ReadDisk(tx, load.Read, func(tx *txn.Txn, err error) {
			if load.Fill() && err != nil {
				warn(tx, err)
			} else {
				again()
			}
		})
	}
	return q.Len() == 0
}

// RestoreSubscription makes a subscription that the session does not have yet from its stored form.
func (s *Session) RestoreSubscription(text string, stored state.Subscription) (*Subscription, *mqtt.Refusal) {
	sub, refusal := s.restoreSubscription(text, stored)
	sub.attachment-- // It was made on an earlier connection.
	return sub, refusal
}

// Positioner is a History that can say where it has got to, so that another node can go on from there.
type Positioner interface {
	// Position is the cursor after all that has been injected. It runs under the store's lock.
	Position(interest *mqtt.Interest) (cursor []byte)
}

// Exported returns the stored form from which another node continues the subscription.
func (sub *Subscription) Exported() state.Named {
	stored := sub.Subscription
	if history, ok := sub.History.(Positioner); ok && stored.Cursor == nil && !sub.Shared() {
		stored.Cursor = history.Position(&sub.Interest)
	}
	return state.Named{Name: sub.Text, Value: stored.Append(nil)}
}
