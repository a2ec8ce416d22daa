package mqtt

// This file keeps a connection's topic aliases.

import (
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// maxAliasedTopic bounds the memory that a connection's outgoing aliases can hold.
const maxAliasedTopic = 1024

// topicAliases are those of one connection (section 3.3.2.3.4). The two directions are independent.
type topicAliases struct {
	maxIn, maxOut uint16

	in  map[uint16]string
	out map[string]uint16
}

// resolve returns the topic of a PUBLISH that has an alias, and sets the alias if it has a topic too.
func (a *topicAliases) resolve(alias uint16, topic string) (string, *mqtt.Refusal) {
	if alias > a.maxIn {
		return "", mqtt.Refuse(reason.TopicAliasInvalid, mqtt.CauseProtocol, "Topic Alias %d is over the maximum of %d", alias, a.maxIn)
	}
	if topic != "" {
		if a.in == nil {
			a.in = map[uint16]string{}
		}
		a.in[alias] = topic
		return topic, nil
	}
	if topic = a.in[alias]; topic == "" {
		return "", mqtt.Refuse(reason.ProtocolError, mqtt.CauseProtocol, "Topic Alias %d was never set on this connection", alias)
	}
	return topic, nil
}

// outgoing returns the alias to send for a topic, or 0 for none. If the client does not know it yet, send the topic
// too and then call markSent. The first topics get the aliases, and keep them.
func (a *topicAliases) outgoing(topic string) (alias uint16, known bool) {
	alias, known = a.out[topic]
	if known || len(a.out) >= int(a.maxOut) || len(topic) > maxAliasedTopic {
		return alias, known
	}
	return uint16(len(a.out) + 1), false
}

// markSent notes that the client was sent a topic with its alias.
func (a *topicAliases) markSent(topic string, alias uint16) {
	if a.out == nil {
		a.out = map[string]uint16{}
	}
	a.out[topic] = alias
}
