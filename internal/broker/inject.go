package broker

// This file takes the messages that no client of this node publishes: those from peers, the ledger's, and the answers
// to clients. They skip the steps of a publish that come before match, cannot be refused, and are never forwarded.

import (
	"encoding/json"

	"github.com/waybill-broker/waybill/internal/broker/index"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// Inject delivers a message from a peer or from this node. If it has Retain set it becomes its topic's value, unless
// that has a later Stamp. It gets an ID if it has none.
func (b *Broker) Inject(batch *store.Batch, m *mqtt.Message) {
	tx, date := b.runner.Begin(batch), m.Expires
	m.Expires = b.runner.ImportDeadline(date)
	b.inject(tx, m)
	m.Expires = date
}

func (b *Broker) inject(tx *Txn, m *mqtt.Message) {
	if m.ID.IsZero() {
		m.ID = tx.NewMessageID()
	}
	p := b.beginPublication(tx, mqtt.Publish, m)
	defer p.end()
	if err := m.CheckCharacters(); err != nil {
		p.record(prefix.Invalid("%v", err))
		return
	}
	if m.Retain && b.handlerOf(m.Topic) == nil {
		b.retainInjected(tx, m)
	}
	if m.Expired(tx.Now) {
		p.action.Cause = mqtt.CauseExpired
		tx.Report.Loss(&p.action, 1)
	} else {
		p.match()
		p.deliver()
	}
	tx.Report.Action(&p.action)
}

func (b *Broker) retainInjected(tx *Txn, m *mqtt.Message) {
	unstamped := m.Stamp == 0 && b.retained.Stamp(m.Topic) == 0
	switch {
	case !unstamped && !m.Supersedes(b.retained.Lookup(m.Topic)):
	case b.retained.Admits(m):
		b.retained.Put(tx.Batch, m, tx.Now)
	default:
		tx.Report.Loss(&mqtt.Action{Topic: m.Topic, Cause: mqtt.CauseLimit, Detail: "it was delivered but not retained; raise limits.retained"}, 1)
	}
}

// RefuseInjection counts, logs and records a message from a peer that was not let in.
func (b *Broker) RefuseInjection(batch *store.Batch, m *mqtt.Message, refusal *mqtt.Refusal) {
	var action mqtt.Action
	action.Reset(mqtt.Publish, m)
	b.runner.Begin(batch).Report.Refusal(&action, refusal)
}

// Respond delivers the answer to a client's request, on a topic that the client chose. m.Place is where the request
// came from, if that is known. The node must not write where the client could not, so the answer passes the ACL and
// the fence rules as the client's own message there would. If the client may not write there, only it gets the answer.
func (b *Broker) Respond(batch *store.Batch, client *mqtt.Client, m *mqtt.Message) {
	b.respond(b.runner.Begin(batch), client, m)
}

func (b *Broker) respond(tx *Txn, client *mqtt.Client, m *mqtt.Message) {
	if m.Audience.Client == nil && !b.confineResponse(client, m) {
		m.Audience.Client = client
	}
	b.inject(tx, m)
}

// confineResponse gives an answer the place and the fence of a message from its client, if that may be published.
func (b *Broker) confineResponse(client *mqtt.Client, m *mqtt.Message) (allowed bool) {
	s := b.sessions.Get(client.ID)
	if s != nil && *s.Client == *client {
		allowed = s.Principal().CanWrite(m.Topic)
		if m.Place == nil {
			m.Place = s.Place
		}
	} else {
		allowed = b.offlinePrincipal(client, nil, "").CanWrite(m.Topic)
	}
	fence, refusal := b.geo.PublishFence(client.User, m)
	if !allowed || refusal != nil {
		return false
	}
	m.Fence = fence.Around(m.Place)
	return true
}

// refusalReply has the shape of an op's result, so that one subscriber can read both.
type refusalReply struct {
	OK     bool       `json:"ok"`
	Code   mqtt.Cause `json:"code"`
	Detail string     `json:"detail"`
	Topic  string     `json:"topic"`
}

// replyRefusal tells a client on its $reply topic why a message or, with only a Topic in m, a subscription was
// refused. Before MQTT 5, and at QoS 0, there is no other way.
func (b *Broker) replyRefusal(tx *Txn, s *session.Session, m *mqtt.Message, refusal *mqtt.Refusal) {
	reply := mqtt.Message{Topic: mqtt.ReplyTopic(s.Client.ID), Payload: refusal.Reply, Audience: mqtt.Audience{Client: s.Client}}
	if topic.CheckName(reply.Topic) != nil || !b.hasSubscriber(&reply) {
		return
	}
	if !b.store.DiskLow() {
		reply.QoS = 1
	}
	if data := m.Props.CorrelationData(); data != nil {
		reply.Props = reply.Props.WithCorrelationData(data)
	}
	if reply.Payload == nil {
		reply.Payload, _ = json.Marshal(refusalReply{Code: refusal.Cause, Detail: refusal.Detail, Topic: m.Topic}) // Strings always encode.
	}
	b.inject(tx, &reply)
}

func (b *Broker) hasSubscriber(m *mqtt.Message) bool {
	var matches index.Matches
	b.index.Match(&matches, m, nil)
	return len(matches.Targets) > 0
}

// Retained returns a topic's value or remembered deletion, or nil. The caller holds the store's lock, and has the
// message on loan until its next call to the broker.
func (b *Broker) Retained(topic string) *mqtt.Message { return b.retained.Lookup(topic) }

// ScanRetained visits all that Retained shows, in topic order from the topic from on, until visit declines one or it
// has looked at enough for one call. If more is set, call it again with next. The caller holds the store's lock, and
// visit must not call the broker.
func (b *Broker) ScanRetained(from string, visit func(*mqtt.Message) (taken bool)) (next string, more bool) {
	return b.retained.ScanAll(from, func(m *mqtt.Message) bool {
		m.Expires = b.runner.ExportDeadline(m.Expires) // It was decoded for this visit.
		return visit(m)
	})
}
