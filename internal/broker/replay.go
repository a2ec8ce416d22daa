package broker

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// A new subscription is first given what it missed: retained messages, or a handler's history. Both are pulled as
// the client has room, so neither is limited in size. The subscription's Cursor says how far that has got; for
// retained messages it is the next topic.

const (
	replayBytes = 256 << 10 // asked of a handler at a time
	// A handler that had nothing new, or failed, is asked again after these.
	replayPause = 5 * time.Millisecond
	replayRetry = time.Second
)

// replayRead is one step of a replay that is under way without the lock.
type replayRead struct {
	messages []*mqtt.Message
	next     []byte
}

// chooseReplay sets the cursor of a new subscription. old is the one that it replaces, or nil.
func (b *Broker) chooseReplay(tx *store.Tx, sub, old *subscription) *mqtt.Refusal {
	wanted := sub.Options.WantsRetained(old != nil)
	var cursor []byte
	if sub.handler != nil {
		var refusal *mqtt.Refusal
		if cursor, refusal = sub.handler.Subscribe(tx, &sub.interest); refusal != nil {
			return refusal
		}
		if sub.HasFrom {
			// Clients subscribe anew each time they connect. For a session that was resumed, that is no rewind.
			wanted = old == nil || old.madeIn == sub.madeIn || !old.HasFrom || old.From != sub.From
		}
	} else if sub.interest.Group == "" { // A shared subscription gets no retained messages (section 4.8.2).
		cursor = []byte{}
	}
	if wanted {
		sub.Cursor = cursor
	} else if old != nil {
		sub.Cursor = old.Cursor
	}
	return nil
}

// pumpReplays gives a session's replays their turns, while its client or its queue has room.
func (b *Broker) pumpReplays(tx *store.Tx, s *clientSession) {
	if s.yielded {
		return
	}
	turns := 0
	for ; turns < len(s.replays) && b.scansLeft > 0 && b.mayReplay(tx, s); turns++ {
		switch sub := s.replays[turns]; {
		case sub.reading != nil || sub.replayed():
		case sub.handler == nil:
			b.replayRetained(tx, sub)
		case s.client.hasOutputRoom(): // Its QoS 0 messages do not go through the queue.
			b.replayHistory(tx, sub)
		}
	}
	unfinished := slices.DeleteFunc(s.replays[:turns], (*subscription).replayed)
	s.replays = slices.Delete(s.replays, len(unfinished), turns)
	if b.scansLeft <= 0 && len(s.replays) > 0 {
		b.yield(s)
	}
}

func (sub *subscription) replayed() bool { return sub.Cursor == nil }

// yield lets others have the lock before a session's replays go on.
func (b *Broker) yield(s *clientSession) {
	s.yielded = true
	time.AfterFunc(0, func() {
		b.update(func(tx *store.Tx) {
			if s.yielded = false; s.client != nil {
				b.pump(tx, s)
			}
		})
	})
}

// endReplay stops a subscription's replay. It leaves the session's list later, with many others at once.
func (sub *subscription) endReplay() {
	sub.Cursor, sub.reading = nil, nil
	if s := sub.session; len(s.replays) > 2*len(s.subscriptions) {
		s.replays = slices.DeleteFunc(s.replays, (*subscription).replayed)
	}
}

// replayRetained reads each value at the moment that it is sent, or joins the end of the queue. So a client never gets
// an older value after a newer one.
func (b *Broker) replayRetained(tx *store.Tx, sub *subscription) {
	s, set := sub.session, b.retainedFor(sub.interest.Filter)
	b.scansLeft-- // A search that finds nothing takes time too.
	next, more := set.Scan(sub.interest.Filter, string(sub.Cursor), b.now, &b.scansLeft, func(m *mqtt.Message) bool {
		if !b.mayReplay(tx, s) {
			return false
		}
		b.deliverReplayed(tx, sub, m)
		return true
	})
	if sub.Cursor = nil; more {
		sub.Cursor = append([]byte{}, next...)
	}
	sub.save(tx)
}

// retainedFor returns the set that has the values of a topic or a filter.
func (b *Broker) retainedFor(name string) *retain.Set {
	if strings.HasPrefix(name, systemLevel+"/") {
		return b.system
	}
	return b.retained
}

func (b *Broker) replayHistory(tx *store.Tx, sub *subscription) {
	s := sub.session
	if b.finishHistory(tx, sub) {
		return
	}
	read, interest, cursor := new(replayRead), sub.interest, sub.Cursor
	sub.reading = read
	b.readDisk(tx, func() (err error) {
		read.messages, read.next, err = sub.handler.Replay(&interest, cursor, replayBytes)
		return err
	}, func(tx *store.Tx, err error) {
		if sub.reading != read {
			return // It was unsubscribed.
		}
		switch sub.reading = nil; {
		case s.client == nil:
		case err != nil:
			b.note("cannot replay, and will try again", &mqtt.Action{Client: s.who, Topic: sub.text, Cause: mqtt.CauseDamaged, Detail: err.Error()}, 1)
			b.pauseReplay(sub, replayRetry)
		case len(read.messages) == 0 && bytes.Equal(read.next, cursor):
			b.pauseReplay(sub, replayPause)
		default:
			for _, m := range read.messages {
				b.importExpiry(m)
				b.deliverReplayed(tx, sub, m)
			}
			sub.Cursor = append([]byte{}, read.next...)
			sub.save(tx)
			b.pump(tx, s)
		}
	})
}

// finishHistory goes over to live messages if the replay has reached them.
func (b *Broker) finishHistory(tx *store.Tx, sub *subscription) bool {
	if !sub.handler.CaughtUp(tx, &sub.interest, sub.Cursor) {
		return false
	}
	sub.Cursor = nil
	sub.save(tx)
	b.index.version++
	return true
}

// pauseReplay lets go of the lock for a while before a replay goes on.
func (b *Broker) pauseReplay(sub *subscription, pause time.Duration) {
	read := new(replayRead)
	sub.reading = read
	time.AfterFunc(pause, func() {
		b.update(func(tx *store.Tx) {
			if sub.reading != read {
				return
			}
			if sub.reading = nil; sub.session.client != nil {
				b.pump(tx, sub.session)
			}
		})
	})
}

// deliverReplayed never sheds: a replay is only read when there is room, and its cursor has moved on.
func (b *Broker) deliverReplayed(tx *store.Tx, sub *subscription, m *mqtt.Message) {
	s, terms, out := sub.session, sub.terms(), &b.queued
	if m.Expired(b.now) || !sub.passes(m) {
		return
	}
	if m.ID.IsZero() {
		m.ID = b.nextID()
	}
	out.reset(m, 1)
	out.qos, out.retain = min(terms.QoS, m.QoS), m.Retain
	r := mqtt.Recipient{Client: s.who, Group: terms.Group, Outcome: mqtt.Sent, QoS: out.qos}
	switch {
	case !s.canRead(m.Topic):
		r.Outcome, r.Cause = mqtt.Dropped, mqtt.CauseForbidden
	case m.CheckCharacters() != nil:
		r.Outcome, r.Cause = mqtt.Dropped, mqtt.CauseInvalid
	case sub.handler == nil && s.queue.Waiting() > 0:
		r.Outcome, r.Cause = b.enqueueValue(tx, s, &terms, out)
	case out.qos > 0:
		r.Outcome, r.Cause = b.enqueue(tx, s, &terms, out)
	default:
		s.client.spendCredit(m)
		if !s.client.send(tx, &terms, out, 0, false) {
			r.Outcome, r.Cause = mqtt.Dropped, mqtt.CauseTooLarge
		}
	}
	if r.Outcome == mqtt.Queued {
		s.backlog.add(s.queue, m)
	}
	b.report(mqtt.Replay, m, &r)
}
