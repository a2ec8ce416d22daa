package broker

import (
	"encoding/json"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

const replyLevel = "$reply"

// ReplyTopic is where one client hears of its results and refusals. Inject on it with Audience.Client set.
func ReplyTopic(clientID string) string { return replyLevel + "/" + clientID }

func isReply(name string) bool { return name == replyLevel || strings.HasPrefix(name, replyLevel+"/") }

// refusalReply has the shape of an op's result, so that one subscriber can read both.
type refusalReply struct {
	OK     bool       `json:"ok"`
	Code   mqtt.Cause `json:"code"`
	Detail string     `json:"detail"`
	Topic  string     `json:"topic"`
}

// replyRefusal tells a client on its $reply topic why a publish or, with only a Topic in m, a subscription was
// refused. Before MQTT 5, and at QoS 0, there is no other way.
func (b *Broker) replyRefusal(tx *store.Tx, s *clientSession, m *mqtt.Message, refusal *mqtt.Refusal) {
	reply := mqtt.Message{Topic: ReplyTopic(s.who.ID), Payload: refusal.Reply, Audience: mqtt.Audience{Client: s.who}}
	if !tx.DiskLow() {
		reply.QoS = 1
	}
	if data := m.Props.CorrelationData(); data != nil {
		reply.Props = packet.Carried(nil).WithCorrelationData(data)
	}
	if topic.CheckName(reply.Topic) != nil || len(b.planFor(nil, &reply).targets) == 0 {
		return
	}
	if reply.Payload == nil {
		reply.Payload, _ = json.Marshal(refusalReply{Code: refusal.Cause, Detail: refusal.Detail, Topic: m.Topic}) // Strings always encode.
	}
	b.Inject(tx, &reply)
}
