package broker

// This file has the topics under $SYS. Their values are retained in memory only, and stay on this node.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

const (
	systemLevel    = "$SYS"
	maxSystemBytes = 64 << 20 // of its values
)

func isSystemTopic(name string) bool { return strings.HasPrefix(name, systemLevel+"/") }

// retainedFor returns the retained messages that a filter can match.
func (b *Broker) retainedFor(filter string) *retain.Set {
	if isSystemTopic(filter) {
		return b.system
	}
	return b.retained
}

// SetSystemValue publishes a value under $SYS. The observers are not told.
func (b *Broker) SetSystemValue(name string, payload []byte) {
	b.runner.Run(func(tx *Txn) {
		m := &mqtt.Message{ID: tx.NewMessageID(), Topic: name, Payload: payload, Retain: true}
		b.system.Put(tx.Batch, m, tx.Now)
		p := b.beginPublication(tx, mqtt.Publish, m)
		p.match()
		p.deliver()
		p.end()
	})
}

// bridgeStateTopic is the one topic of $SYS that a client may publish to. A Mosquitto that bridges to this node says
// there, and in its will, whether it is up.
func bridgeStateTopic(clientID string) string {
	return systemLevel + "/broker/connection/" + clientID + "/state"
}

func (p *publication) publishBridgeState() *mqtt.Refusal {
	m, values := p.message, p.broker.system
	switch {
	case len(m.Payload) > 1 || len(m.Props) > 0:
		return prefix.Invalid("the state of a bridge is 1 or 0, with no properties")
	case m.Retain && !values.Admits(m):
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit,
			"the values of %s have reached %d bytes; clear the states of bridges that are gone", systemLevel, maxSystemBytes)
	case m.Retain:
		values.Put(p.tx.Batch, m, p.tx.Now)
	}
	p.match()
	p.deliver()
	return nil
}
