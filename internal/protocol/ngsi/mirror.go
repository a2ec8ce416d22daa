package ngsi

// This file fills a tenant from the topics on which another node publishes its entities. The mirror is a durable
// session of the broker, so the mesh's sharing rules decide what it gets, and it misses nothing while the node is down.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

const (
	// mirrorWindow is how many messages may wait in memory for a mirror.
	mirrorWindow     = 64
	mirrorRetryDelay = time.Second
	// mirrorLogInterval keeps a peer that sends no entities from flooding the log.
	mirrorLogInterval = time.Minute
)

// mirror is the sink of one attachment.
type mirror struct {
	server         *Server
	tenant, prefix string
	inbox          chan mirrored
	closed         chan *mqtt.Refusal
	lastLogged     time.Time
}

type mirrored struct {
	id      broker.DeliveryID
	topic   string
	payload []byte
}

func (m *mirror) Ready() bool             { return len(m.inbox) < mirrorWindow }
func (m *mirror) Close(why *mqtt.Refusal) { m.closed <- why }

// Deliver keeps the end of the inbox for a full window of deliveries above QoS 0. The session may send those although
// the mirror is not Ready, and would not send a dropped one again.
func (m *mirror) Deliver(d *broker.Delivery) mqtt.Cause {
	if d.QoS == 0 && len(m.inbox) >= cap(m.inbox)-mirrorWindow {
		return mqtt.CauseQueueFull
	}
	select {
	case m.inbox <- mirrored{d.ID, d.Message.Topic, bytes.Clone(d.Message.Payload)}:
		return ""
	default:
		return mqtt.CauseQueueFull
	}
}

func (s *Server) newMirror(tenant, prefix string) *mirror {
	return &mirror{server: s, tenant: tenant, prefix: prefix, inbox: make(chan mirrored, 16*mirrorWindow), closed: make(chan *mqtt.Refusal, 1)}
}

func (m *mirror) attach(cleanStart bool, expiry uint32) (*broker.Attachment, error) {
	return m.server.opt.Broker.Attach(broker.SessionSpec{
		ClientID: auth.NGSIUser + "/mirror/" + m.tenant, Principal: &auth.Principal{User: auth.NGSIUser}, Protocol: "NGSI mirror",
		Conn: mqtt.ConnInfo{Listener: "ngsi"}, CleanStart: cleanStart, Expiry: expiry, MaxInflight: mirrorWindow,
	}, m)
}

// startMirror ends the session of the last run if the prefix has changed. The entities stay.
func (s *Server) startMirror(ctx context.Context, tenant, prefix string) {
	if old := s.entities.Note(tenant, mirrorNote); old != prefix {
		if session, err := s.newMirror(tenant, old).attach(true, 0); err == nil {
			s.opt.Broker.Update(func(tx *broker.Txn) { session.Detach(tx, mqtt.CauseClosed) })
			s.entities.SetNote(tenant, mirrorNote, prefix)
		}
	}
	if prefix == "" {
		return
	}
	s.running.Go(func() {
		for ctx.Err() == nil {
			if err := s.newMirror(tenant, prefix).run(ctx); err != nil {
				s.opt.Log.Warn("a mirror has stopped, and starts again", "tenant", tenant, "error", err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(mirrorRetryDelay):
			}
		}
	})
}

// run subscribes, which replays every retained entity, and applies what arrives until ctx ends or the session does.
func (m *mirror) run(ctx context.Context) error {
	b := m.server.opt.Broker
	session, err := m.attach(false, broker.NeverExpires)
	if err != nil {
		return err
	}
	defer b.Update(func(tx *broker.Txn) { session.Detach(tx, mqtt.CauseShutdown) })
	var refusal *mqtt.Refusal
	b.Update(func(tx *broker.Txn) {
		refusal = session.Subscribe(tx, broker.SubscriptionSpec{Filter: m.prefix + "/+/+/#", Options: 1}).Refusal
		session.Resume(tx)
	})
	for refusal == nil {
		select {
		case <-ctx.Done():
			return nil
		case refusal = <-m.closed:
		case next := <-m.inbox:
			err := m.apply(next)
			if full, ok := errors.AsType[*model.Error](err); ok && full.Code == model.OverLimit && m.server.opt.Store.DiskLow() {
				return err // It is delivered again.
			}
			if err != nil && time.Since(m.lastLogged) > mirrorLogInterval {
				m.server.opt.Log.Warn("a mirror has left out a message", "tenant", m.tenant, "topic", next.topic, "error", err)
				m.lastLogged = time.Now()
			}
			b.Update(func(tx *broker.Txn) { // The write is in this commit or an earlier one.
				if next.id != 0 {
					session.Ack(tx, next.id, err == nil)
				}
				session.Resume(tx)
			})
		}
	}
	return refusal
}

func (m *mirror) apply(message mirrored) error {
	mutation, err := m.mutationOf(message)
	if err != nil {
		return err
	}
	_, _, err = m.server.entities.Write(m.tenant, mutation, &entity.Origin{User: auth.NGSIUser, Correlator: newCorrelator()})
	if missing, ok := errors.AsType[*model.Error](err); ok && missing.Code == model.NotFound {
		return nil
	}
	return err
}

// mutationOf checks that a message is the entity that its topic names, since the topic is what the rules have allowed.
func (m *mirror) mutationOf(message mirrored) (*model.Mutation, error) {
	levels := strings.SplitN(strings.TrimPrefix(message.topic, m.prefix+"/"), "/", 3)
	scope, err := wire.ParseScope("/" + strings.Join(levels[2:], ""))
	if err != nil {
		return nil, err
	}
	unescape := strings.NewReplacer("%2B", "+", "%25", "%").Replace
	mutation := &model.Mutation{Key: model.Key{Path: string(scope), Type: unescape(levels[0]), ID: unescape(levels[1])}, Mode: model.Delete}
	if topicOf(m.prefix, mutation.Key) != message.topic {
		return nil, errors.New("the topic is not PREFIX/TYPE/ID and a service path")
	}
	if len(message.payload) == 0 {
		return mutation, nil
	}
	body, err := value.Parse(message.payload)
	if err != nil {
		return nil, err
	}
	key, attrs, err := wire.Reader{Unrestricted: true}.Entity(body)
	if key.ID != mutation.Key.ID || key.Type != mutation.Key.Type {
		return nil, cmp.Or(err, errors.New("the payload is not the entity that the topic names"))
	}
	mutation.Mode, mutation.Attrs = model.Copy, attrs
	return mutation, err
}
