package gateway

// This file delivers private values on $asset/ID/private/NAME. They have QoS 0, so that none is ever written to a
// session's queue, from which an erase could not take it back. A subscriber that was away gets the present values
// when it subscribes again.

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/store"
)

// valueMessage has the salt in its payload, which keeps the audit trail's digest of it from being tested against guesses.
func valueMessage(it *private.Item) *mqtt.Message {
	payload, _ := json.Marshal(op.Private{ // The value was parsed before it was stored.
		Value: it.Content, Readers: it.Readers, Salt: it.Salt, Digest: it.Digest, Writer: it.Writer, Seq: it.Seq,
	})
	return &mqtt.Message{Topic: privateTopic(it.Asset, it.Name), Payload: payload}
}

// DeliverValue publishes a value that the node has just come to hold. The caller holds the store's lock.
func (g *Gateway) DeliverValue(b *broker.Broker, batch *store.Batch, it *private.Item) {
	if g.subscribers.values > 0 {
		b.Inject(batch, valueMessage(it))
	}
}

// presentValues returns a message for each of an asset's values that the node holds and that a filter matches.
func (g *Gateway) presentValues(filter string, r *query.Record) (messages []*mqtt.Message, err error) {
	if !matchesValues(filter) || !private.MayHaveEntries(r.State) {
		return nil, nil
	}
	var entries private.Entries
	if err := json.Unmarshal(r.State, &entries); err != nil {
		return nil, err
	}
	now, cancel := context.WithCancel(context.Background())
	cancel() // A value that is still on its way is delivered when it comes.
	for _, name := range entries.Private.Names() {
		p := entries.Private[name]
		if p.Erased || !slices.Contains(p.Readers, g.service.member) || !topic.Matches(filter, privateTopic(r.Asset, name)) {
			continue
		}
		it, err := g.Vault.Lookup(now, private.RefOf(private.Value, r.Asset, name, p), p.Seq)
		if err != nil {
			return nil, err
		}
		if it.HasContent() {
			m := valueMessage(it)
			m.Retain = true
			messages = append(messages, m)
		}
	}
	return messages, nil
}
