package ngsi

// This file connects the store to the broker, and publishes a tenant's entities as retained messages.

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
	"github.com/waybill-broker/waybill/internal/store"
)

// The notes that say under which prefix a tenant was last published or mirrored.
const (
	publishNote = "publish"
	mirrorNote  = "mirror"
)

// brokerLink is the store's entity.Broker and, while it holds the broker's lock, its entity.Txn.
type brokerLink struct {
	broker *broker.Broker
	tx     *broker.Txn
}

func (l *brokerLink) Update(work func(entity.Txn)) {
	l.broker.Update(func(tx *broker.Txn) {
		l.tx = tx
		work(l)
	})
}

func (l *brokerLink) Throttle()                    { l.broker.Throttle() }
func (l *brokerLink) Batch() *store.Batch          { return l.tx.Batch }
func (l *brokerLink) NewMessageID() mqtt.MessageID { return l.tx.NewMessageID() }

// Publish needs no right to the topic, since the operator has chosen it. The message is not the writer's, because
// forgetting a user deletes the user's retained messages, and would take the entity from every mirror.
func (l *brokerLink) Publish(m *mqtt.Message) ([]*mqtt.Backpressure, *mqtt.Refusal) {
	result := l.broker.PublishIn(l.tx, &auth.Principal{User: auth.NGSIUser}, m)
	return slices.Clone(result.Full), result.Refusal
}

func (l *brokerLink) Record(action *mqtt.Action) {
	for _, recipient := range action.Recipients {
		if recipient.Outcome == mqtt.Dropped {
			l.tx.Report.Drop(action.Message, recipient)
		}
	}
	l.tx.Report.Action(action)
}

// topicOf is PREFIX/TYPE/ID, and then the service path unless that is the root.
func topicOf(prefix string, key model.Key) string {
	return prefix + "/" + entity.TopicLevel(key.Type) + "/" + entity.TopicLevel(key.ID) + strings.TrimSuffix(key.Path, "/")
}

// messageOf is the retained message of an entity, which is sent from where the entity is.
func messageOf(prefix string, e *model.Entity, isDeleted bool) *mqtt.Message {
	m := &mqtt.Message{Topic: topicOf(prefix, e.Key), QoS: 1, Retain: true}
	if !isDeleted {
		m.Payload = new(wire.View).AppendEntity(nil, e, nil)
	}
	if location := e.Location(); location != nil {
		m.Place = location.Place()
	}
	return m
}

func (s *Server) messageOfChange(tenant string, change *model.Change) *mqtt.Message {
	prefix := s.opt.Tenants[tenant].Publish
	if prefix == "" {
		return nil
	}
	return messageOf(prefix, &change.Entity, change.Alteration == model.Deleted)
}

// startTenants brings each tenant's topics in line with the config, which may have changed since the last run.
func (s *Server) startTenants(ctx context.Context) {
	names := slices.Collect(maps.Keys(s.opt.Tenants))
	for _, stored := range s.entities.Stats().Tenants {
		names = append(names, stored.Tenant)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := s.movePublished(name, s.opt.Tenants[name].Publish); err != nil {
			s.opt.Log.Error("not all entities of a tenant could be published; the next start tries again", "tenant", name, "error", err)
		}
		s.startMirror(ctx, name, s.opt.Tenants[name].Mirror)
	}
}

// movePublished clears the topics under the prefix of the last run, if that differs, and fills those under this one.
func (s *Server) movePublished(tenant, prefix string) (err error) {
	old := s.entities.Note(tenant, publishNote)
	if old == prefix {
		return nil
	}
	if old != "" {
		err = s.entities.Republish(tenant, func(e *model.Entity) *mqtt.Message { return messageOf(old, e, true) })
	}
	if err == nil && prefix != "" {
		err = s.entities.Republish(tenant, func(e *model.Entity) *mqtt.Message { return messageOf(prefix, e, false) })
	}
	if err == nil {
		s.entities.SetNote(tenant, publishNote, prefix)
	}
	return err
}
