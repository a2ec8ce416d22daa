package session

// This file keeps the sessions by client id, and loads them from the store.

import (
	"fmt"
	"iter"
	"maps"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// Config is what all sessions share.
type Config struct {
	Store  *store.Store
	Runner *txn.Runner
	Queues *queue.Set
	Atlas  *geo.Atlas
	// Retained returns the retained messages that a filter can match.
	Retained func(filter string) *retain.Set
	// MaxBatchBytes is the size of the open batch from which nothing more is queued. It is the last bound, for the
	// messages that cannot be refused.
	MaxBatchBytes int64
	// OnDamage must see to it that a session whose queue cannot be read is detached. Its messages stay where they are.
	OnDamage func(*Session, error)
}

// Set is all the sessions of a broker.
type Set struct {
	Config
	sessions map[string]*Session // by client id
}

// NewSet makes an empty Set.
func NewSet(config Config) *Set { return &Set{Config: config, sessions: map[string]*Session{}} }

// Len is the number of sessions.
func (set *Set) Len() int { return len(set.sessions) }

// Get returns the session with a client id, or nil.
func (set *Set) Get(clientID string) *Session { return set.sessions[clientID] }

// All yields the sessions in no order. They may be deleted meanwhile.
func (set *Set) All() iter.Seq[*Session] { return maps.Values(set.sessions) }

// BatchFull reports whether the open batch has reached MaxBatchBytes.
func (set *Set) BatchFull(batch *store.Batch) bool { return batch.Size() > set.MaxBatchBytes }

// New adds an offline session for a client id that has none.
func (set *Set) New(clientID string, who *auth.Principal, durable bool) *Session {
	s := set.add(state.Header{Client: &mqtt.Client{ID: clientID, User: who.User}}, set.Queues.New(durable))
	s.SetPrincipal(who)
	return s
}

func (set *Set) add(header state.Header, q *queue.Queue) *Session {
	s := &Session{Header: header, set: set, queue: q}
	if s.Durable() {
		s.Queue = uint64(q.ID())
		q.State = func(b []byte) []byte { return s.received.Append(s.window.Append(b)) }
	}
	set.sessions[s.Client.ID] = s
	return s
}

// StopTimers is for a broker that is closing.
func (set *Set) StopTimers() {
	for s := range set.All() {
		s.stopSweepTimer()
	}
}

// Load reads the stored sessions, before anything else uses the Set. They have no Principal yet.
func (set *Set) Load(now mqtt.Millis) error {
	err := set.Store.ScanPrefix(store.Sessions.Key(), func(key, value []byte) (more bool, err error) {
		r := record.NewReader(key[1:])
		clientID, filter := r.Text(), string(r.Rest())
		if filter == "" {
			return true, set.loadSession(clientID, value, now)
		}
		return true, set.loadSubscription(clientID, filter, value)
	})
	if err != nil {
		return err
	}
	for s := range set.All() {
		if err := s.loadSharedDeliveries(); err != nil {
			return err
		}
	}
	return nil
}

func damagedSession(clientID string, cause error) error {
	return store.Damaged(fmt.Sprintf("the session of %q", clientID), cause)
}

func (set *Set) loadSession(clientID string, value []byte, now mqtt.Millis) error {
	var header state.Header
	if err := header.Decode(value); err != nil {
		return damagedSession(clientID, err)
	}
	if header.Queue == 0 {
		set.add(header, set.Queues.New(false)).saved = true
		return nil
	}
	q, steps, err := set.Queues.Restore(queue.ID(header.Queue), now)
	if err != nil {
		return err
	}
	s := set.add(header, q)
	s.saved, s.queuedReplays.overtaken = true, q.Tail()
	if header.Held != 0 {
		if s.held, _, err = set.Queues.Restore(queue.ID(header.Held), now); err != nil {
			return err
		}
	}
	if steps == nil {
		return nil
	}
	r := record.NewReader(steps)
	s.window.Restore(&r, q.Head())
	s.received.Restore(&r)
	if r.End() != nil || s.window.Len() > q.Len() {
		return store.Damaged(fmt.Sprintf("the deliveries of %q", clientID), record.ErrMalformed)
	}
	return nil
}

func (set *Set) loadSubscription(clientID, text string, value []byte) error {
	s := set.sessions[clientID]
	var stored state.Subscription
	if stored.Decode(value) != nil || s == nil {
		return damagedSession(clientID, record.ErrMalformed)
	}
	sub, refusal := s.restoreSubscription(text, stored)
	if refusal != nil {
		return damagedSession(clientID, refusal)
	}
	s.register(sub)
	return nil
}

// loadSharedDeliveries finds the deliveries in flight that another member of a shared subscription could take over.
func (s *Session) loadSharedDeliveries() error {
	slots := s.window.Slots()
	if len(s.shared) == 0 || len(slots) == 0 {
		return nil
	}
	var entry state.Entry
	return s.set.Queues.Scan(s.queue.ID(), s.queue.Head(), func(rec queue.Record) bool {
		// A record that cannot be decoded is reported when its turn to be sent comes.
		if slots[0].Step == state.AwaitPuback && entry.Decode(rec.Data, rec.Body.Bytes()) == nil && entry.Group != "" && entry.Message.CheckCharacters() == nil {
			slots[0].Shared = state.KeepShared(entry.Group, &entry.Message)
		}
		slots = slots[1:]
		return len(slots) > 0
	})
}
