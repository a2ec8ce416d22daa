package session

// A new subscription is first given what it missed: retained messages, or the history of its topics. Both are read as
// the client has room, so neither is limited in size. The subscription's Cursor says how far that has got. For
// retained messages it is the next topic.

import (
	"bytes"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const (
	replayBytes = 256 << 10 // asked of a History at a time
	// A History that had nothing new, or that failed, is asked again after these.
	historyPause = 5 * time.Millisecond
	historyRetry = time.Second
)

// History can replay earlier messages of its topics, which have no retained messages.
type History interface {
	// Subscribe checks a subscription, and returns the cursor at which its replay starts, or nil for no replay.
	// Until the replay has caught up, the subscription gets no injected message. A persistent session stores the
	// cursor with its queue, and so resumes after a disconnect or a crash with nothing missed or repeated.
	// It runs under the store's lock.
	Subscribe(interest *mqtt.Interest) (cursor []byte, refusal *mqtt.Refusal)
	// Replay returns about maxBytes of the messages after cursor that match the interest, and the cursor after them.
	// It may return none and still advance. It runs without the lock whenever the client has room, may read the
	// disk, and must not pass what has been injected. It gives the messages away. Their Retain flag is sent as set.
	Replay(interest *mqtt.Interest, cursor []byte, maxBytes int) (messages []*mqtt.Message, next []byte, err error)
	// CaughtUp reports whether all that has been injected so far lies before cursor. It runs under the store's lock.
	CaughtUp(interest *mqtt.Interest, cursor []byte) bool
}

// historyRead is one call of History.Replay, or the pause before the next.
type historyRead struct {
	messages []*mqtt.Message
	next     []byte
}

// ChooseReplay sets the cursor of a new subscription. old is the one that it replaces, or nil.
func (sub *Subscription) ChooseReplay(old *Subscription) *mqtt.Refusal {
	wanted := sub.Options.WantsRetained(old != nil)
	var cursor []byte
	switch {
	case sub.History != nil:
		var refusal *mqtt.Refusal
		if cursor, refusal = sub.History.Subscribe(&sub.Interest); refusal != nil {
			return refusal
		}
		if sub.HasFrom {
			// Clients subscribe again each time they connect. For a session that was resumed, that is no rewind.
			wanted = old == nil || old.attachment == sub.attachment || !old.HasFrom || old.From != sub.From
		}
	case !sub.Shared(): // A shared subscription gets no retained messages (MQTT 5, section 4.8.2).
		cursor = []byte{}
	}
	if wanted {
		sub.Cursor = cursor
	} else if old != nil {
		sub.Cursor = old.Cursor
	}
	return nil
}

// CatchingUp reports whether the replay of a history stands in for live messages.
func (sub *Subscription) CatchingUp() bool { return sub.Cursor != nil && sub.History != nil }

func (sub *Subscription) replayDone() bool { return sub.Cursor == nil }

// cancelReplay stops a subscription's replay. It leaves the session's list later, with many others at once.
func (sub *Subscription) cancelReplay() {
	sub.Cursor, sub.reading = nil, nil
	if s := sub.Session; len(s.replays) > 2*len(s.subscriptions) {
		s.replays = slices.DeleteFunc(s.replays, (*Subscription).replayDone)
	}
}

// advanceReplays gives each replay a turn, while the client or the queue has room.
func (s *Session) advanceReplays(tx *txn.Txn) {
	if s.resumeScheduled {
		return
	}
	turns := 0
	for ; turns < len(s.replays) && tx.ScanBudget > 0 && s.mayReplay(tx); turns++ {
		sub := s.replays[turns]
		switch {
		case sub.reading != nil || sub.replayDone():
		case sub.History == nil:
			sub.replayRetained(tx)
		case s.sinkHasRoom(): // Its QoS 0 messages do not go through the queue.
			sub.replayHistory(tx)
		}
	}
	unfinished := slices.DeleteFunc(s.replays[:turns], (*Subscription).replayDone)
	s.replays = slices.Delete(s.replays, len(unfinished), turns)
	if tx.ScanBudget <= 0 && len(s.replays) > 0 {
		s.resumeLater()
	}
}

// resumeLater lets others have the lock before the session's replays go on.
func (s *Session) resumeLater() {
	s.resumeScheduled = true
	s.set.Runner.RunSoon(func(tx *txn.Txn) {
		s.resumeScheduled = false
		if s.Online() {
			s.Resume(tx)
		}
	})
}

// replayRetained reads each value at the moment that it is sent, or joins the end of the queue. So a client
// never gets an older value after a newer one.
func (sub *Subscription) replayRetained(tx *txn.Txn) {
	s, filter := sub.Session, sub.Interest.Filter
	tx.ScanBudget-- // A search that finds nothing takes time too.
	var d Delivery
	next, more := s.set.Retained(filter).Scan(filter, string(sub.Cursor), tx.Now, &tx.ScanBudget, func(m *mqtt.Message) bool {
		if !s.mayReplay(tx) {
			return false
		}
		sub.deliverReplayed(tx, m, &d)
		return true
	})
	sub.Cursor = nil
	if more {
		sub.Cursor = append([]byte{}, next...)
	}
	sub.save(tx.Batch)
}

// replayHistory reads the next part of a history, or goes over to live messages if the replay has reached them.
func (sub *Subscription) replayHistory(tx *txn.Txn) {
	if sub.History.CaughtUp(&sub.Interest, sub.Cursor) {
		sub.Cursor = nil
		sub.save(tx.Batch)
		return
	}
	s, read, interest, cursor := sub.Session, new(historyRead), sub.Interest, sub.Cursor
	sub.reading = read
	s.set.Runner.ReadDisk(tx, func() (err error) {
		read.messages, read.next, err = sub.History.Replay(&interest, cursor, replayBytes)
		return err
	}, func(tx *txn.Txn, err error) {
		if sub.reading != read {
			return // It was unsubscribed.
		}
		sub.reading = nil
		switch {
		case !s.Online():
		case err != nil:
			tx.Report.Warn("cannot replay, and will try again", &mqtt.Action{Client: s.Client, Topic: sub.Text, Cause: mqtt.CauseDamaged, Detail: err.Error()})
			sub.pauseHistory(historyRetry)
		case len(read.messages) == 0 && bytes.Equal(read.next, cursor):
			sub.pauseHistory(historyPause)
		default:
			var d Delivery
			for _, m := range read.messages {
				m.Expires = s.set.Runner.ImportDeadline(m.Expires)
				sub.deliverReplayed(tx, m, &d)
			}
			sub.Cursor = append([]byte{}, read.next...)
			sub.save(tx.Batch)
			s.Resume(tx)
		}
	})
}

func (sub *Subscription) pauseHistory(pause time.Duration) {
	s, read := sub.Session, new(historyRead)
	sub.reading = read
	s.set.Runner.RunAfter(pause, func(tx *txn.Txn) {
		if sub.reading != read {
			return
		}
		sub.reading = nil
		if s.Online() {
			s.Resume(tx)
		}
	})
}

// deliverReplayed drops nothing for lack of room: a replay is read only when there is some, and its cursor has moved on.
func (sub *Subscription) deliverReplayed(tx *txn.Txn, m *mqtt.Message, d *Delivery) {
	if m.Expired(tx.Now) || !sub.PassesFences(m) {
		return
	}
	if m.ID.IsZero() {
		m.ID = tx.NewMessageID()
	}
	s, r := sub.Session, sub.prepareReplayed(m, d)
	switch {
	case !s.CanRead(m.Topic):
	case m.CheckCharacters() != nil:
		r.Cause = mqtt.CauseInvalid
	case sub.History == nil && s.queue.Waiting() > 0:
		s.enqueueValue(tx, d, &r)
	case d.QoS > 0:
		r.Storage = s.enqueue(tx, d, &r.Recipient)
	default:
		s.spendCredit(m)
		d.ID, d.Duplicate, d.Droppable = 0, false, false
		r.Outcome, r.Cause = s.send(tx, d)
	}
	if r.Outcome == mqtt.Queued {
		s.queuedReplays.add(s.queue, m)
	}
	tx.Report.Replay(m, r.Recipient)
}

// prepareReplayed sets d up for an earlier message, and returns the result for a client that may not read it.
func (sub *Subscription) prepareReplayed(m *mqtt.Message, d *Delivery) Result {
	options := sub.DeliveryOptions()
	options.Retain = true
	d.Reset(m, 1)
	d.SetOptions(&options)
	return Result{Recipient: mqtt.Recipient{Client: sub.Session.Client, Group: d.Group, Outcome: mqtt.Dropped, Cause: mqtt.CauseForbidden, QoS: d.QoS}}
}

// OfferRetained sends a retained message whose fence the client has just entered, if the subscription would be given
// it when made now.
func (sub *Subscription) OfferRetained(tx *txn.Txn, m *mqtt.Message) {
	stillToCome := sub.Cursor != nil && m.Topic >= string(sub.Cursor) // in the replay that subscribing began
	if stillToCome || sub.Shared() || sub.History != nil || !sub.Options.WantsRetained(false) ||
		m.Expired(tx.Now) || !topic.Matches(sub.Interest.Filter, m.Topic) || !sub.PassesFences(m) {
		return
	}
	var d Delivery
	r := sub.prepareReplayed(m, &d)
	if sub.Session.CanRead(m.Topic) {
		r = sub.Session.Deliver(tx, &d)
	}
	tx.Report.Replay(m, r.Recipient)
}
