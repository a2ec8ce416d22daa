// Package entity keeps context entities, the subscriptions to them, and the registrations of their outside providers.
// It knows no wire format: an adapter compiles subscriptions and renders their notifications.
//
// Entities and their indexes are in memory, and each entity is also one row of the broker's store. A write, its MQTT
// message and its queued notifications are one commit. Nothing that is read leaves before it is on disk.
//
// # Locks
//
// Each tenant has a lock, which is taken before the broker's. A search holds it only to take a snapshot of the index.
//
// # Keys
//
// After the prefix comes the tenant's name and a zero byte, and then one of the following. Numbers are big-endian.
//
//	'e' number(8)          an entity, as in model/record.go; numbers give the order of creation
//	'n' name               a note: whatever the adapter keeps about the tenant
//	'r' id                 a registration, as the JSON of Document
//	's' id 'd'             a subscription, as the JSON of Document
//	's' id 'p'             the JSON of its Progress
//	's' id 'q' number(8)   a notification that waits: the write's message id(16), and an event as in model/record.go
package entity

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const maintenanceInterval = time.Second

// Broker is the node's broker, as far as the store needs it.
type Broker interface {
	// Update runs work under the broker's lock. All that it does is one commit.
	Update(work func(Txn))
	// Throttle waits while the disk or the audit trail is far behind.
	Throttle()
}

// Txn is a transaction of the broker.
type Txn interface {
	Batch() *store.Batch
	NewMessageID() mqtt.MessageID
	// Publish publishes in the node's own name, and returns the queues that the message has filled.
	Publish(m *mqtt.Message) ([]*mqtt.Backpressure, *mqtt.Refusal)
	// Record adds to the audit trail. It also counts and logs a recipient's copy that was dropped.
	Record(action *mqtt.Action)
}

// Options configure Open.
type Options struct {
	Store  *store.Store
	Broker Broker
	Sender *deliver.Sender
	Clock  *clock.Clock // nil is the system clock
	Log    *slog.Logger // nil discards

	MaxBytes   int64 // of all entities, subscriptions and registrations in memory
	QueueBytes int64 // of the notifications that wait for one subscription

	// MayRead reports whether the owner of a subscription may read an entity now. It must not call the store.
	MayRead func(*Document, model.Key) bool
	// Message returns the MQTT message for a change, or nil if there is to be none.
	Message func(tenant string, change *model.Change) *mqtt.Message
	// CompileSubscription and CompileRegistration read the Spec of a Document.
	CompileSubscription func(*Document) (*Trigger, error)
	CompileRegistration func(*Document) (*Provider, error)
}

// Store holds the entities of every tenant. Its methods are safe for concurrent use.
type Store struct {
	opt   Options
	bytes atomic.Int64 // what counts against MaxBytes

	writes, delivered, failed, dropped atomic.Uint64

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.RWMutex
	tenants map[string]*tenant
}

// Pending is what the answer to a write must wait for.
type Pending struct {
	Commit uint64
	Full   []*mqtt.Backpressure
}

// Add makes p wait for other too.
func (p *Pending) Add(other Pending) {
	p.Commit = max(p.Commit, other.Commit)
	for _, queue := range other.Full {
		if !slices.Contains(p.Full, queue) {
			p.Full = append(p.Full, queue)
		}
	}
}

// Open reads what is stored, and starts to send the notifications that wait.
func Open(opt Options) (*Store, error) {
	opt.Log = cmp.Or(opt.Log, slog.New(slog.DiscardHandler))
	s := &Store{opt: opt, tenants: map[string]*tenant{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err := s.load(); err != nil {
		s.cancel()
		return nil, err
	}
	for _, t := range s.allTenants() {
		t.mu.Lock()
		for _, sub := range t.subscriptions {
			s.wakeSender(sub)
		}
		t.mu.Unlock()
	}
	s.running.Go(s.runMaintenance)
	return s, nil
}

// Close stops sending. What waits is sent after the next Open.
func (s *Store) Close() {
	s.cancel()
	for _, t := range s.allTenants() {
		_ = t.stats() // It takes the lock, and so waits for a write that is just starting a sender.
	}
	s.running.Wait()
}

func (s *Store) runMaintenance() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-clock.NextTick(maintenanceInterval):
			s.opt.Sender.CloseIdle()
			for _, t := range s.allTenants() {
				s.deleteExpired(t)
			}
		}
	}
}

// nodeTime is in milliseconds. Every deadline and interval is measured in it.
func (s *Store) nodeTime() int64 { return s.opt.Clock.Now().UnixMilli() }

// deadlineOf converts a date to node time. The result is never 0.
func (s *Store) deadlineOf(date int64) int64 {
	return max(1, s.opt.Clock.ImportDeadline(time.UnixMilli(date)).UnixMilli())
}

// findTenant returns nil for a tenant to which nothing was ever written.
func (s *Store) findTenant(name string) *tenant {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.tenants[name]
}

// openTenant returns a tenant, and makes it if there is none and the store has room.
func (s *Store) openTenant(name string) (*tenant, error) {
	if t := s.findTenant(name); t != nil {
		return t, nil
	}
	if err := s.checkRoom(tenantOverhead); err != nil {
		return nil, err
	}
	return s.addTenant(name), nil
}

func (s *Store) addTenant(name string) *tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tenants[name]
	if t == nil {
		t = newTenant(strings.Clone(name))
		s.tenants[t.name] = t
		s.bytes.Add(tenantOverhead)
	}
	return t
}

func (s *Store) allTenants() []*tenant {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.tenants))
}

// checkRoom refuses to grow by so many bytes if the store is full, or the disk nearly so.
func (s *Store) checkRoom(growth int64) error {
	switch {
	case growth > 0 && s.bytes.Load()+growth > s.opt.MaxBytes:
		return model.Errorf(model.OverLimit, "the entities and subscriptions of this node have reached %d bytes: "+
			"delete some, or raise ngsi.max_size", s.opt.MaxBytes)
	case s.opt.Store.DiskLow():
		return model.Errorf(model.OverLimit, "the node's disk is nearly full, so it stores nothing new: try again later")
	default:
		return nil
	}
}

// Note returns what SetNote has stored under a name, or "".
func (s *Store) Note(tenantName, name string) string {
	t := s.findTenant(tenantName)
	if t == nil {
		return ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.notes[name]
}

// SetNote stores a text about a tenant, which reaches the disk no earlier than the writes before it. "" removes it.
func (s *Store) SetNote(tenantName, name, text string) {
	t := s.addTenant(tenantName)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notes[name] = text
	s.opt.Store.Update(func(batch *store.Batch) {
		if text == "" {
			batch.Delete(t.key(noteRow, name))
		} else {
			batch.Set(t.key(noteRow, name), []byte(text))
		}
	})
}

// TenantStats counts what one tenant holds.
type TenantStats struct {
	Tenant        string `json:"tenant"`
	Entities      int    `json:"entities"`
	Subscriptions int    `json:"subscriptions"`
	Registrations int    `json:"registrations"`
	Failing       int    `json:"failing_subscriptions"`
	Queued        int64  `json:"queued_notifications"`
	QueuedBytes   int64  `json:"queued_bytes"`
}

// Stats counts what the store holds, and what it has done since it was opened.
type Stats struct {
	Tenants                            []TenantStats // by name
	Bytes                              int64
	Writes, Delivered, Failed, Dropped uint64
}

// Stats returns the present figures.
func (s *Store) Stats() Stats {
	stats := Stats{
		Bytes: s.bytes.Load(), Writes: s.writes.Load(), Delivered: s.delivered.Load(), Failed: s.failed.Load(), Dropped: s.dropped.Load(),
	}
	for _, t := range s.allTenants() {
		stats.Tenants = append(stats.Tenants, t.stats())
	}
	slices.SortFunc(stats.Tenants, func(a, b TenantStats) int { return strings.Compare(a.Tenant, b.Tenant) })
	return stats
}

// Total adds up the figures of all tenants.
func (s Stats) Total() (all TenantStats) {
	for _, t := range s.Tenants {
		all.Entities, all.Subscriptions, all.Registrations = all.Entities+t.Entities, all.Subscriptions+t.Subscriptions, all.Registrations+t.Registrations
		all.Failing, all.Queued, all.QueuedBytes = all.Failing+t.Failing, all.Queued+t.Queued, all.QueuedBytes+t.QueuedBytes
	}
	return all
}
