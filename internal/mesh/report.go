package mesh

// This file tells the audit trail what the record of a publish cannot: what went to a peer later, and what never left.

import (
	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// reporter returns a function that records a message as going to the peer now or, with a cause, as kept from it.
func (p *peer) reporter(cause mqtt.Cause) func(*mqtt.Message) {
	observer := p.mesh.opt.Observer
	if observer == nil {
		return func(*mqtt.Message) {}
	}
	a := p.action(cause)
	return func(m *mqtt.Message) {
		a.Topic, a.QoS, a.Message = m.Topic, m.QoS, m
		observer.Observe(a)
	}
}

func (p *peer) action(cause mqtt.Cause) *mqtt.Action {
	return &mqtt.Action{Kind: mqtt.Forward, Time: now(), Hops: []mqtt.Hop{{Node: p.Name, Cause: cause}}}
}

// reportCount records the loss of messages that are not at hand.
func (p *peer) reportCount(cause mqtt.Cause, messages uint64) {
	if observer := p.mesh.opt.Observer; observer != nil && messages > 0 {
		a := p.action(cause)
		a.Discarded = int(messages)
		observer.Observe(a)
	}
}

// loseWithheld counts and records the parcels that the rules have come to forbid. It needs the store's lock.
func (p *peer) loseWithheld(parcels [][]byte) {
	p.lose(mqtt.CauseForbidden, uint64(len(parcels)))
	parcel, report := outbox.Parcel{Message: new(mqtt.Message)}, p.reporter(mqtt.CauseForbidden)
	for _, encoded := range parcels {
		if parcel.Decode(encoded) == nil {
			report(parcel.Message)
		}
	}
}

// reportFeed records the entries of a feed that go to the peer. It may wait, so call it without the lock.
func (p *peer) reportFeed(name string, entries []*aop.Entry) {
	if len(entries) == 0 || p.mesh.opt.Observer == nil {
		return
	}
	var origin string
	p.mesh.update(func(batch *store.Batch) { origin = p.mesh.feeds.Origin(name) })
	var m mqtt.Message
	report := p.reporter("")
	for _, e := range entries {
		for _, rec := range e.Entry.All() {
			if m.Decode(rec) == nil { // Any other is delivered nowhere.
				m.Topic, m.Origin = name, origin
				report(&m)
			}
		}
	}
	p.mesh.awaitObserver()
}
