package broker

// This file has what a Mosquitto expects of the broker that it bridges to.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// bridgeOptions are those that a bridge's subscription has without asking.
func bridgeOptions(filter string) packet.Options {
	if strings.HasPrefix(filter, shareLevel+"/") { // It cannot have No Local.
		return packet.OptionRetainAsPublished
	}
	return packet.OptionNoLocal | packet.OptionRetainAsPublished
}

// bridgeStateTopic is the one topic of $SYS that a client may publish to. A bridge says there, and in its will,
// whether it is up.
func bridgeStateTopic(clientID string) string {
	return systemLevel + "/broker/connection/" + clientID + "/state"
}

// takeBridgeState keeps the message with the other values of $SYS, on this node and in memory.
func (b *Broker) takeBridgeState(tx *store.Tx, s *clientSession, m *mqtt.Message) *mqtt.Refusal {
	p := b.planFor(s, m)
	switch {
	case len(m.Payload) > 1 || len(m.Props) > 0:
		return refuseInvalid("the state of a bridge is 1 or 0, with no properties")
	case m.Retain && !b.system.Admits(m):
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit,
			"the values of %s have reached %d bytes; clear the states of bridges that are gone", systemLevel, systemBytes)
	case m.Retain:
		b.system.Put(tx, m, b.now)
	}
	b.fanOut(tx, p, m)
	return nil
}
