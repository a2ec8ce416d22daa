package entity

// This file adds, changes, lists and removes subscriptions.

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// IDLength is the number of hexadecimal digits in the id of a subscription or a registration.
const IDLength = 24

// Document is a subscription or a registration as it is stored.
type Document struct {
	Tenant string          `json:"-"`
	ID     string          `json:"-"`
	Owner  string          `json:"owner"`           // the user who made it
	Login  auth.Method     `json:"login,omitempty"` // how the owner proved its name
	Token  *mqtt.Token     `json:"token,omitempty"` // what the owner's token said, if it logged in by one
	Scope  query.Scope     `json:"scope"`
	Spec   json.RawMessage `json:"spec"` // in the adapter's own format

	// The store sets these.
	Number   uint64 `json:"number"`             // gives the order of creation
	Deadline int64  `json:"deadline,omitempty"` // its expiry in node time
}

func (d *Document) memory() int64 { return documentOverhead + 4*int64(len(d.Spec)) }

func (d *Document) isExpired(now int64) bool { return d.Deadline != 0 && now >= d.Deadline }

// prepare completes a new or changed document that expires at a date, or never if that is nil.
func (s *Store) prepare(d *Document, expires *int64) {
	if d.ID == "" {
		var random [IDLength / 2]byte
		_, _ = rand.Read(random[:]) // It never fails.
		d.ID = hex.EncodeToString(random[:])
	}
	d.Deadline = 0
	if expires != nil {
		d.Deadline = s.deadlineOf(*expires)
	}
}

// Trigger says when a subscription fires, and what it sends. It never changes.
type Trigger struct {
	// Filter picks the entities, as they are after the write. The store sets its scope.
	Filter query.Filter
	// Attrs, unless it is empty, are the attributes of which the write must change one. They are sorted.
	Attrs          []string
	Alterations    model.Alteration // a set; model.Unchanged stands for any write that does not create or delete
	IgnoreMetadata bool             // a change of metadata alone is no change
	Throttle       time.Duration    // what fires this soon after a notification is dropped
	MaxFailures    uint64           // more in a row stop the subscription; 0 is no limit
	Expires        *int64           // a date

	// Render makes the notification for an event, which is on loan. After an error the notification is dropped.
	Render func(*model.Event) (deliver.Message, error)
	// Address is the receiver's HOST:PORT, or empty if that depends on the entity. In that case a notification to an
	// address that is not allowed is dropped, where it would otherwise wait for the operator to allow it.
	Address string
}

func (t *Trigger) firesOn(c *model.Change) bool {
	anyTouched, anyChanged := len(t.Attrs) == 0, false
	for i := range c.Touched {
		touch := &c.Touched[i]
		if _, isWatched := slices.BinarySearch(t.Attrs, touch.Name); isWatched || len(t.Attrs) == 0 {
			anyTouched = true
			anyChanged = anyChanged || touch.ValueChanged || touch.MetadataChanged && !t.IgnoreMetadata
		}
	}
	var fires bool
	switch c.Alteration {
	case model.Created:
		fires = t.Alterations&model.Created != 0 && anyTouched
	case model.Deleted:
		fires = t.Alterations&model.Deleted != 0
	default:
		fires = t.Alterations&model.Unchanged != 0 && anyTouched || t.Alterations&model.Changed != 0 && anyChanged
	}
	return fires && t.Filter.MatchesKey(c.Entity.Key) && t.Filter.MatchesChange(c)
}

// Status says whether a subscription fires.
type Status string

// The statuses.
const (
	Active   Status = "active"
	Inactive Status = "inactive"
	Oneshot  Status = "oneshot" // it turns Inactive when it fires
	Expired  Status = "expired" // is shown in place of any other once the subscription has expired
)

// Progress is what a subscription has done. Its counters count notifications, not attempts, and its dates are in
// milliseconds since 1970.
type Progress struct {
	Status Status `json:"status"`
	// Suspended is set when failures have made it Inactive. Its queue is kept, and sent once it is activated again.
	Suspended bool `json:"suspended,omitempty"`

	Sent          uint64 `json:"sent,omitempty"`
	Failures      uint64 `json:"failures,omitempty"` // since the last success
	LastSent      int64  `json:"last_sent,omitempty"`
	LastSuccess   int64  `json:"last_success,omitempty"`
	LastCode      int    `json:"last_code,omitempty"`
	LastFailure   int64  `json:"last_failure,omitempty"`
	FailureReason string `json:"failure_reason,omitempty"`

	Counted   uint64 `json:"counted,omitempty"`    // the queue's notifications before this number are in Sent
	LastFired int64  `json:"last_fired,omitempty"` // in node time; kept only for a throttle
}

// Subscription is a copy of a subscription's state.
type Subscription struct {
	Document
	Progress
}

// subscription is guarded by its tenant's lock.
type subscription struct {
	Document
	tenant   *tenant
	client   *mqtt.Client // as the audit trail names it
	trigger  *Trigger
	progress Progress
	queue    queue
	sender   *sender // nil while there is nothing to send
	removed  bool
	matchRun uint64 // see triggerIndex.run
}

func newSubscription(t *tenant, d Document) *subscription {
	sub := &subscription{Document: d, tenant: t, client: &mqtt.Client{ID: "$ngsi/" + d.ID, User: d.Owner}}
	sub.queue.prefix = string(sub.key(queuePart))
	return sub
}

func (sub *subscription) key(part string) []byte {
	return sub.tenant.key(subscriptionRow, sub.ID, part)
}

func (sub *subscription) isReady(now int64) bool {
	isThrottled := sub.trigger.Throttle > 0 && now-sub.progress.LastFired < sub.trigger.Throttle.Milliseconds()
	return sub.progress.Status != Inactive && !sub.isExpired(now) && !isThrottled
}

func (sub *subscription) view(now int64) Subscription {
	view := Subscription{sub.Document, sub.progress}
	if sub.isExpired(now) {
		view.Status = Expired
	}
	return view
}

func (sub *subscription) saveProgress(batch *store.Batch) {
	encoded, _ := json.Marshal(&sub.progress) // Strings and numbers always encode.
	batch.Set(sub.key(progressPart), encoded)
}

func (s *Store) compileSubscription(d *Document) (*Trigger, error) {
	trigger, err := s.opt.CompileSubscription(d)
	if err == nil {
		trigger.Filter.Scopes = []query.Scope{d.Scope}
	}
	return trigger, err
}

// PutSubscription makes a subscription if d has no Number, and otherwise replaces the Spec of the one that it was read
// from. A new one gets an ID unless it has one. An empty status stays as it is.
func (s *Store) PutSubscription(ctx context.Context, d Document, status Status, user string) (id string, err error) {
	s.prepare(&d, nil)
	trigger, err := s.compileSubscription(&d)
	if err != nil {
		return "", err
	}
	s.prepare(&d, trigger.Expires)
	t, err := s.openTenant(d.Tenant)
	if err != nil {
		return "", err
	}
	return d.ID, s.change(ctx, t, func() error {
		sub, growth := t.subscriptions[d.ID], d.memory()
		switch {
		case sub == nil && d.Number != 0:
			return model.Errorf(model.NotFound, "there is no such subscription")
		case sub != nil && d.Number == 0:
			return model.Errorf(model.Exists, "the subscription already exists")
		case sub != nil:
			growth -= sub.memory()
		}
		if err := s.checkRoom(growth); err != nil {
			return err
		}
		if sub == nil {
			t.lastNumber++
			d.Number = t.lastNumber
			sub = newSubscription(t, d)
			sub.progress.Status, t.subscriptions[d.ID] = Active, sub
		} else {
			t.triggers.remove(sub)
		}
		if sub.sender != nil && sub.sender.abandon != nil && sub.trigger.Address != trigger.Address {
			sub.sender.abandon() // It may be waiting for the receiver that is being replaced.
		}
		sub.Spec, sub.Deadline, sub.trigger = d.Spec, d.Deadline, trigger
		t.triggers.add(sub)
		if status != "" {
			sub.progress.Status, sub.progress.Suspended = status, sub.progress.Suspended && status == Inactive
		}
		s.bytes.Add(growth)
		encoded, _ := json.Marshal(&sub.Document) // The Spec has been compiled, and so is valid JSON.
		s.commitDocument(t, mqtt.Subscribe, user, "subscription "+d.ID, func(batch *store.Batch) {
			batch.Set(sub.key(documentPart), encoded)
			sub.saveProgress(batch)
		})
		s.wakeSender(sub)
		return nil
	})
}

// DeleteSubscription removes a subscription, with the notifications that wait for it.
func (s *Store) DeleteSubscription(ctx context.Context, tenantName, id, user string) error {
	t := s.findTenant(tenantName)
	return s.change(ctx, t, func() error {
		sub := t.subscriptions[id]
		if sub == nil {
			return model.Errorf(model.NotFound, "there is no such subscription")
		}
		sub.removed = true
		if sub.sender != nil {
			sub.sender.cancel()
		}
		delete(t.subscriptions, id)
		t.triggers.remove(sub)
		s.bytes.Add(-sub.memory())
		s.commitDocument(t, mqtt.Unsubscribe, user, "subscription "+id, func(batch *store.Batch) {
			batch.DeleteRange(sub.key(""), store.PrefixEnd(sub.key("")))
		})
		return nil
	})
}

// change runs work under a tenant's lock, and waits until all that has been staged for the tenant is on disk.
func (s *Store) change(ctx context.Context, t *tenant, work func() error) error {
	if t == nil {
		return model.Errorf(model.NotFound, "nothing has been stored for this tenant")
	}
	t.mu.Lock()
	err := work()
	commit := t.lastCommit
	t.mu.Unlock()
	return cmp.Or(s.opt.Store.WaitSynced(ctx, commit), err)
}

// commitDocument stages the change of a subscription or a registration, and its audit record.
func (s *Store) commitDocument(t *tenant, kind mqtt.ActionKind, user, detail string, stage func(*store.Batch)) {
	s.opt.Broker.Update(func(tx Txn) {
		stage(tx.Batch())
		t.lastCommit = tx.Batch().Barrier()
		tx.Record(&mqtt.Action{Kind: kind, Client: t.clientOf(user), Topic: "$ngsi/" + t.name + "/#", Detail: detail})
	})
}

// Subscriptions lists a tenant's subscriptions, the oldest first. If id is set, it lists only that one.
func (s *Store) Subscriptions(ctx context.Context, tenantName, id string) (list []Subscription, err error) {
	t, now := s.findTenant(tenantName), s.nodeTime()
	if t == nil {
		return nil, nil
	}
	err = s.change(ctx, t, func() error {
		for _, sub := range pick(t.subscriptions, id) {
			list = append(list, sub.view(now))
		}
		return nil
	})
	slices.SortFunc(list, func(a, b Subscription) int { return cmp.Compare(a.Number, b.Number) })
	return list, err
}

// pick returns all of a map if id is empty, and otherwise only the entry for id.
func pick[T any](all map[string]*T, id string) map[string]*T {
	switch {
	case id == "":
		return all
	case all[id] == nil:
		return nil
	default:
		return map[string]*T{id: all[id]}
	}
}
