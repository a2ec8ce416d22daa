package broker

// This file holds what the mesh needs of the broker besides Inject.

import (
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// Retained returns a topic's value or remembered deletion, or nil. It is on loan until the next call to the broker.
func (b *Broker) Retained(_ *store.Tx, topic string) *mqtt.Message { return b.retained.Held(topic) }

// ScanRetained visits all that Retained shows, in topic order from the topic from on, until visit declines one or it
// has looked at enough for one call. If more is set, call it again with next. visit must not call the broker.
func (b *Broker) ScanRetained(_ *store.Tx, from string, visit func(*mqtt.Message) (taken bool)) (next string, more bool) {
	return b.retained.ScanHeld(from, func(m *mqtt.Message) bool {
		b.exportExpiry(m) // It was decoded for this visit.
		return visit(m)
	})
}

// Refuse counts, logs and reports a message from a peer that was not let in.
func (b *Broker) Refuse(_ *store.Tx, m *mqtt.Message, refusal *mqtt.Refusal) {
	b.tick()
	b.begin(mqtt.Publish, m)
	b.refuse(&b.action, refusal)
}
