package entity

// This file is the whole way of a write: apply, match, commit, index.

import (
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	// MaxEntityBytes bounds the record of one entity.
	MaxEntityBytes = 8 << 20
	// maxSameID bounds the entities that differ only in type or path, since they are searched one by one.
	maxSameID = 10_000
	// expiredAtOnce is how many entities are deleted for each taking of their tenant's lock.
	expiredAtOnce = 64
)

// Topic is the MQTT topic whose rights are those of an entity, and under which the audit trail records its writes.
func Topic(tenant, typeName, id string) string {
	return "$ngsi/" + tenant + "/" + TopicLevel(typeName) + "/" + TopicLevel(id)
}

// TopicLevel writes an id or a type as a level of a topic, which cannot hold a plus sign.
func TopicLevel(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "%", "%25"), "+", "%2B")
}

// Origin is where a write comes from.
type Origin struct {
	User       string
	Correlator string // ties together the writes and notifications that follow from one request
	Token      string // is passed on to the receivers of notifications
	// Echo is set if the write may be one of this store's own notifications. If it has the correlator of the entity's
	// last write, it notifies nobody, which ends the loop.
	Echo bool
	// Silent writes notify nobody.
	Silent bool
}

// Write applies a mutation for a user whose rights have been checked. The caller waits for the Pending before it
// answers, also after an error, which is a *model.Error or a *mqtt.Refusal.
func (s *Store) Write(tenantName string, m *model.Mutation, origin *Origin) (*model.Change, Pending, error) {
	t := s.findTenant(tenantName)
	if t == nil {
		_, err := model.Apply(nil, m, 0)
		if err == nil {
			t, err = s.openTenant(tenantName)
		}
		if err != nil {
			return nil, Pending{}, err
		}
	}
	defer s.opt.Broker.Throttle()
	t.mu.Lock()
	defer t.mu.Unlock()
	w := write{store: s, tenant: t, origin: origin, slot: t.find(m.Key)}
	err := w.run(m)
	return w.change, Pending{Commit: t.lastCommit, Full: w.full}, err
}

// write is one mutation on its way. Its tenant is locked throughout.
type write struct {
	store  *Store
	tenant *tenant
	origin *Origin
	slot   *slot // nil if the entity does not exist

	old    *model.Entity // likewise
	change *model.Change
	record string // of change.Entity
	growth int64  // of the store's memory
	full   []*mqtt.Backpressure
}

func (w *write) run(m *model.Mutation) error {
	if err := w.apply(m); err != nil {
		return err
	}
	if w.change.Alteration == model.Unchanged && len(w.change.Touched) == 0 {
		return nil
	}
	w.match()
	if err := w.commit(); err != nil {
		return err
	}
	w.index()
	return nil
}

// apply computes the change and its record, and checks the limits.
func (w *write) apply(m *model.Mutation) (err error) {
	t := w.tenant
	if w.slot != nil {
		w.record, w.old = w.slot.current.Load().record, &t.previous
		if err := w.old.Decode(w.record); err != nil {
			return err
		}
		w.growth = -memoryOf(w.old, w.record)
	}
	if w.change, err = model.Apply(w.old, m, time.Now().UnixMilli()); err != nil {
		return err
	}
	e := &w.change.Entity
	switch w.change.Alteration {
	case model.Deleted:
		return nil
	case model.Unchanged:
		w.growth = 0
		return nil
	case model.Created:
		if t.countSameID(e.ID) >= maxSameID {
			return model.Errorf(model.OverLimit, "%d entities have this id already: choose another", maxSameID)
		}
	}
	e.Correlator = w.origin.Correlator
	if touch := w.change.Touch(model.DateExpires); touch != nil && touch.ValueChanged {
		e.Deadline = 0
		if a := e.Attr(model.DateExpires); a != nil && a.Value.Kind == value.Date {
			e.Deadline = w.store.deadlineOf(int64(a.Value.Num))
		}
	}
	if t.encoded = e.Append(t.encoded[:0]); len(t.encoded) > MaxEntityBytes {
		t.encoded = nil
		return model.Errorf(model.OverLimit, "the entity would have over %d bytes: split it", MaxEntityBytes)
	}
	w.record = string(t.encoded)
	w.growth += memoryOf(e, w.record)
	return w.store.checkRoom(w.growth)
}

func (t *tenant) countSameID(id string) (count int) {
	for range t.withID(id) {
		count++
	}
	return count
}

// match finds the subscriptions that the change fires, and leaves them in tenant.fired.
func (w *write) match() {
	t := w.tenant
	t.fired = t.fired[:0]
	isLoop := w.origin.Echo && w.old != nil && w.old.Correlator == w.origin.Correlator
	if len(t.subscriptions) == 0 || w.origin.Silent || isLoop {
		return
	}
	if t.fired = t.triggers.appendCandidates(t.fired, w.change); len(t.fired) == 0 {
		return
	}
	now := w.store.nodeTime()
	t.fired = slices.DeleteFunc(t.fired, func(sub *subscription) bool {
		return !sub.isReady(now) || !sub.trigger.firesOn(w.change) || !w.store.opt.MayRead(&sub.Document, w.change.Entity.Key)
	})
}

// commit stages the entity, its message, its notifications and its audit record.
func (w *write) commit() error {
	s, t, change := w.store, w.tenant, w.change
	var published *mqtt.Message
	if change.Alteration != model.Unchanged {
		published = s.opt.Message(t.name, change)
	}
	var event []byte
	if len(t.fired) > 0 {
		event = newQueuedEvent(w.record, change, w.origin)
	}
	if change.Alteration == model.Unchanged || change.Alteration == model.Deleted {
		t.encoded = append(t.encoded[:0], w.record...)
	}
	audited := &mqtt.Message{Topic: Topic(t.name, change.Entity.Type, change.Entity.ID), Payload: t.encoded, QoS: 1}
	action := &mqtt.Action{
		Kind: mqtt.Publish, Client: t.clientOf(w.origin.User), Topic: audited.Topic, QoS: 1, Message: audited, Detail: detailOf(change.Alteration),
	}
	var refusal *mqtt.Refusal
	s.opt.Broker.Update(func(tx Txn) {
		if published != nil {
			if w.full, refusal = tx.Publish(published); refusal != nil {
				return
			}
		}
		batch := tx.Batch()
		switch change.Alteration {
		case model.Created:
			batch.Set(t.entityKey(t.lastNumber+1), t.encoded)
		case model.Changed:
			batch.Set(t.entityKey(w.slot.ref().number), t.encoded)
		case model.Deleted:
			batch.Delete(t.entityKey(w.slot.ref().number))
		}
		// With replicas, a write that changes nothing waits for a commit too, which one that has been replaced cannot make.
		if change.Alteration != model.Unchanged || event != nil || s.opt.Store.Replicated() {
			t.lastCommit = batch.Barrier()
		}
		audited.ID = tx.NewMessageID()
		if event != nil {
			action.Recipients = s.enqueue(batch, t, audited.ID, event)
		}
		tx.Record(action)
	})
	if refusal != nil {
		return refusal
	}
	s.writes.Add(1)
	s.bytes.Add(w.growth)
	for _, sub := range t.fired {
		s.wakeSender(sub)
	}
	return nil
}

func detailOf(alteration model.Alteration) string {
	switch alteration {
	case model.Created:
		return "the entity was created"
	case model.Changed:
		return "the entity was changed"
	case model.Deleted:
		return "the entity was deleted"
	default:
		return "the entity was written unchanged"
	}
}

// clientOf is how the audit trail names a user. The trail is quicker if it is given the same pointer again.
func (t *tenant) clientOf(user string) *mqtt.Client {
	if t.lastClient == nil || t.lastClient.User != user {
		t.lastClient = &mqtt.Client{User: user}
	}
	return t.lastClient
}

func (w *write) index() {
	t, change := w.tenant, w.change
	switch change.Alteration {
	case model.Created:
		t.insert(&change.Entity, &version{w.record, t.lastNumber + 1, t.lastCommit})
	case model.Changed:
		t.update(w.slot, w.old, change, &version{w.record, w.slot.ref().number, t.lastCommit})
	case model.Deleted:
		t.remove(w.slot, w.old)
	}
}

// deleteExpired deletes the entities whose deadline has come.
func (s *Store) deleteExpired(t *tenant) {
	for more := true; more && s.ctx.Err() == nil; {
		more = s.deleteSomeExpired(t)
		s.opt.Broker.Throttle()
	}
}

func (s *Store) deleteSomeExpired(t *tenant) (more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var due []*slot
	visitSpan(t.index, query.ExpiredBy(s.nodeTime()), 0, func(expired ref) bool {
		due = append(due, t.slots.at(expired.slot))
		return len(due) < expiredAtOnce
	})
	for _, expired := range due {
		w := write{store: s, tenant: t, origin: &Origin{}, slot: expired}
		if w.run(&model.Mutation{Mode: model.Delete}) != nil {
			return false // The broker has logged why it refused the message. The next round tries again.
		}
	}
	return len(due) == expiredAtOnce
}

// Republish publishes the message that render gives for each entity of a tenant, without changing any. It goes on
// after a message that is refused, and returns the first refusal.
func (s *Store) Republish(tenantName string, render func(*model.Entity) *mqtt.Message) error {
	t := s.findTenant(tenantName)
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var err error
	visitSpan(t.index, new(query.Filter).Base(), 0, func(next ref) bool {
		if decodeErr := t.previous.Decode(t.slots.load(next).record); decodeErr != nil {
			err = decodeErr
			return false
		}
		m := render(&t.previous)
		s.opt.Broker.Update(func(tx Txn) {
			if _, refusal := tx.Publish(m); refusal != nil && err == nil {
				err = refusal
			}
		})
		s.opt.Broker.Throttle()
		return true
	})
	return err
}
