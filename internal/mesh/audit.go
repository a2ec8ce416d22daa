package mesh

// This file adds to the audit trail what the record of a publish cannot hold: the messages that were sent to a peer
// later, and those that were dropped on the way.

import (
	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// auditFunc returns a function that records a message as sent to the peer or, if there is a cause, as dropped.
func (p *peer) auditFunc(cause mqtt.Cause) func(*mqtt.Message) {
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

// auditDropped records the loss of messages of which only the number is known.
func (p *peer) auditDropped(cause mqtt.Cause, messages uint64) {
	if observer := p.mesh.opt.Observer; observer != nil && messages > 0 {
		a := p.action(cause)
		a.Discarded = int(messages)
		observer.Observe(a)
	}
}

// dropForbidden counts and records envelopes that the rules have come to forbid. The caller must hold the store's
// lock.
func (p *peer) dropForbidden(envelopes [][]byte) {
	p.countDropped(mqtt.CauseForbidden, uint64(len(envelopes)))
	envelope, report := outbox.Envelope{Message: new(mqtt.Message)}, p.auditFunc(mqtt.CauseForbidden)
	for _, encoded := range envelopes {
		if envelope.Decode(encoded) == nil {
			report(envelope.Message)
		}
	}
}

// auditFeed records the entries of a feed that go to the peer. It may wait, so call it without the lock.
func (p *peer) auditFeed(name string, entries []*aop.Entry) {
	if len(entries) == 0 || p.mesh.opt.Observer == nil {
		return
	}
	var origin string
	p.mesh.store.Locked(func() { origin = p.mesh.feeds.Origin(name) })
	var m mqtt.Message
	report := p.auditFunc("")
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
