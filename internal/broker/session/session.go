// Package session delivers messages to one client: from its queue, within its window of unacknowledged deliveries,
// and from the replays that new subscriptions start. It knows the client only as a Sink.
//
// The store's lock guards everything here. A method that says so may also be called in a shared transaction, and then
// locks the session. No goroutine locks two. A session is stored as
//
//	's' client-id(bytes)         ->  state.Header
//	's' client-id(bytes) filter  ->  state.Subscription
//
// and the steps of its deliveries are stored with the position of its queue.
package session

import (
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// Session is all that the broker keeps under one client id.
type Session struct {
	mu          sync.Mutex  // see lock
	sink        Sink        // nil while the client is offline
	rights      auth.Rights // those of principal, which every match reads
	queue       *queue.Queue
	window      state.Window
	maxInflight int
	held        *queue.Queue // nil unless new messages wait for older ones from another node

	// Gate is nil unless the session is moving between nodes.
	Gate Gate

	// Header is written to the store by Save.
	state.Header
	// LeftCause is why its last connection ended. It is not stored.
	LeftCause mqtt.Cause

	set       *Set
	principal *auth.Principal
	received  state.Received

	subscriptions   map[string]*Subscription // by Subscription.Text
	shared          []*Subscription
	replays         []*Subscription // those that have a cursor, in turn, and some whose replay has ended
	queuedReplays   queuedReplays
	credit          int  // see earnCredit
	resumeScheduled bool // the replays wait for a later transaction

	attachments uint64 // how often a sink has been attached
	sweepTimer  *time.Timer
	nextSweep   mqtt.Millis // while offline: nothing at the front of the queue expires before this
	saved       bool        // the store has a Header for it
	deleted     bool
}

// lock keeps other shared transactions from the session's queue, window and sink.
func (s *Session) lock(tx *txn.Txn) {
	if tx.Shared {
		s.mu.Lock()
	}
}

func (s *Session) unlock(tx *txn.Txn) {
	if tx.Shared {
		s.mu.Unlock()
	}
}

// Principal is whose session it is.
func (s *Session) Principal() *auth.Principal { return s.principal }

// SetPrincipal changes the session's rights. They also apply to what is already queued.
func (s *Session) SetPrincipal(who *auth.Principal) { s.principal, s.rights = who, who.Rights }

// CanRead reports whether the client may be sent a message on a topic.
func (s *Session) CanRead(topic string) bool {
	return s.rights == nil || s.rights.CanRead(topic) || mqtt.IsReplyTopic(topic) // Only its own replies match it.
}

// IsInside reports whether the client's location is inside a message's fence, which may be nil. A fence that was stored
// or came from a peer names its large zones by their fingerprints, which only the atlas knows.
func (s *Session) IsInside(fence *geo.Fence) bool {
	return fence == nil || s.set.Atlas.Contains(fence, s.Place)
}

// Online reports whether a sink is attached.
func (s *Session) Online() bool { return s.sink != nil }

// Durable reports whether every change of the session is stored.
func (s *Session) Durable() bool { return s.queue.ID().Durable() }

// Saved reports whether the store has the session's Header. One that is not durable is saved only for its will.
func (s *Session) Saved() bool { return s.saved }

// Deleted reports whether the session has ended.
func (s *Session) Deleted() bool { return s.deleted }

// Backlog counts the messages that wait or are in flight.
func (s *Session) Backlog() (messages int, bytes int64) {
	return s.queue.Len(), s.queue.Backpressure.Used()
}

// undelivered counts the messages that the client has not accepted, including those that are held back.
func (s *Session) undelivered() int {
	count := s.queue.Len()
	for _, slot := range s.window.Slots() {
		if slot.Step == state.Done || slot.Step == state.AwaitPubcomp {
			count--
		}
	}
	if s.held != nil {
		count += s.held.Len()
	}
	return count
}

// InFlight is the number of deliveries that the client has not acknowledged.
func (s *Session) InFlight() int { return s.window.InFlight() }

// Save stages the session's Header.
func (s *Session) Save(batch *store.Batch) {
	s.saved = true
	batch.Set(s.key(""), s.Append(nil))
}

func (s *Session) key(filter string) []byte {
	return append(record.AppendBytes(store.Sessions.Key(), s.Client.ID), filter...)
}

// Attach makes the session deliver to a sink, with at most maxInflight deliveries unacknowledged. Call Resume next.
func (s *Session) Attach(sink Sink, maxInflight int) {
	s.sink, s.maxInflight, s.credit = sink, maxInflight, 0
	s.attachments++
	s.stopSweepTimer()
}

// Detach takes the sink away. A durable session sends its unfinished deliveries again to the next one.
func (s *Session) Detach() {
	s.sink, s.nextSweep = nil, 0
	if s.Durable() {
		s.queue.Rewind()
		s.window.Rewind()
	}
}

// ForgetReceived forgets the packet identifiers of the QoS 2 messages that the client has not released.
func (s *Session) ForgetReceived(tx *txn.Txn) {
	if s.received.Len() > 0 {
		s.received = state.Received{}
		s.queue.SaveState(tx.Queues)
	}
}

// Delete removes an offline session that has no subscriptions left, and reports the messages that are lost with it.
func (s *Session) Delete(tx *txn.Txn, why string) {
	s.deleted = true
	s.stopSweepTimer()
	tx.Report.Discard(&mqtt.Action{Client: s.Client, Detail: why}, s.undelivered())
	if s.held != nil {
		s.held.Delete(tx.Queues)
	}
	s.queue.Delete(tx.Queues)
	if s.saved {
		tx.Batch.Delete(s.key(""))
	}
	delete(s.set.sessions, s.Client.ID)
}
