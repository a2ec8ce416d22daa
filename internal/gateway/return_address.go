package gateway

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/record"
)

// returnAddress is where an op's result goes. It is stored in the journal beside the op:
//
//	version 1 | public 0 or 1 | client id | user | response topic | correlation data
//
// The last four fields are length-prefixed byte strings.
type returnAddress struct {
	client      mqtt.Client
	topic       string // "" is $reply/CLIENT_ID
	correlation []byte
	public      bool // other subscribers of the topic get the result too
}

const returnAddressVersion = 1

// returnAddressOf applies the ACL to a Response Topic, which must not make the node write where its client cannot.
// The result goes to all subscribers of a topic that the client may write, and otherwise to the client alone.
func returnAddressOf(who *auth.Principal, m *mqtt.Message) (returnAddress, *op.Refusal) {
	to := returnAddress{client: *m.From, correlation: m.Props.CorrelationData()}
	name := m.Props.ResponseTopic()
	if name == "" {
		return to, nil
	}
	if name != to.replyTopic() {
		if topic.Reserved(name) || topic.CheckName(name) != nil {
			return to, op.Refuse(op.Invalid, "the Response Topic of an op must be $reply/CLIENT_ID, or a topic that does not start with $")
		}
		to.public = who.CanWrite(name)
		if !to.public && !who.CanRead(name) {
			return to, op.Refuse(op.Forbidden, "you may neither read nor write the Response Topic: name another, or leave it out")
		}
	}
	to.topic = name
	return to, nil
}

func (a returnAddress) replyTopic() string { return broker.ReplyTopic(a.client.ID) }

func (a returnAddress) message(result []byte) *mqtt.Message {
	m := &mqtt.Message{Topic: a.topic, Payload: result, QoS: 2}
	if a.topic == "" {
		m.Topic = a.replyTopic()
	}
	if len(a.correlation) > 0 {
		m.Props = m.Props.WithCorrelationData(a.correlation)
	}
	if !a.public {
		m.Audience.Client = &a.client
	}
	return m
}

func (a returnAddress) encode() []byte {
	b := append(make([]byte, 0, 64), returnAddressVersion, 0)
	if a.public {
		b[1] = 1
	}
	b = record.AppendBytes(record.AppendBytes(b, a.client.ID), a.client.User)
	return record.AppendBytes(record.AppendBytes(b, a.topic), a.correlation)
}

func decodeReturnAddress(b []byte) (a returnAddress, err error) {
	r := record.NewReader(b)
	if r.Byte() != returnAddressVersion {
		r.Fail()
	}
	a.public = r.Byte() == 1
	a.client.ID, a.client.User, a.topic, a.correlation = r.Text(), r.Text(), r.Text(), r.Bytes()
	return a, r.End()
}
