package gateway

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/record"
)

// returnAddress is where an op's result goes. It is stored in the journal beside the op:
//
//	version 1 | audience | client id | user | response topic | correlation data | [place]
//
// The audience is one byte. The fields after it are length-prefixed byte strings.
type returnAddress struct {
	client      mqtt.Client
	topic       string // "" is $reply/CLIENT_ID
	correlation []byte
	public      bool       // other subscribers of the topic get the result too
	place       *geo.Place // where the op was sent from, if the result is public and that is known
}

const returnAddressVersion = 1

// The stored values of a return address's audience.
const (
	audienceClient = iota
	audiencePublic
	audiencePublicWithPlace
)

// returnAddressOf applies the ACL to a Response Topic, which must not make the node write where its client cannot.
// The result goes to all subscribers of a topic that the client may write, and otherwise to the client alone. The broker
// applies the ACL again when the result is due, and the fence rules with it.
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
		if to.public {
			to.place = m.Place
		}
		if !to.public && !who.CanRead(name) {
			return to, op.Refuse(op.Forbidden, "you may neither read nor write the Response Topic: name another, or leave it out")
		}
	}
	to.topic = name
	return to, nil
}

func (a returnAddress) replyTopic() string { return mqtt.ReplyTopic(a.client.ID) }

func (a returnAddress) message(result []byte) *mqtt.Message {
	m := &mqtt.Message{Topic: a.topic, Payload: result, QoS: 2, Place: a.place}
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
	b := append(make([]byte, 0, 64), returnAddressVersion, audienceClient)
	b = record.AppendBytes(record.AppendBytes(b, a.client.ID), a.client.User)
	b = record.AppendBytes(record.AppendBytes(b, a.topic), a.correlation)
	switch {
	case a.place != nil:
		b[1] = audiencePublicWithPlace
		b = record.AppendBytes(b, a.place.Append(nil))
	case a.public:
		b[1] = audiencePublic
	}
	return b
}

func decodeReturnAddress(b []byte) (a returnAddress, err error) {
	r := record.NewReader(b)
	if r.Byte() != returnAddressVersion {
		r.Fail()
	}
	audience := r.Byte()
	a.public = audience == audiencePublic || audience == audiencePublicWithPlace
	a.client.ID, a.client.User, a.topic, a.correlation = r.Text(), r.Text(), r.Text(), r.Bytes()
	if audience == audiencePublicWithPlace {
		if a.place, err = geo.DecodePlace(r.Bytes()); err != nil {
			return a, err
		}
	}
	return a, r.End()
}
