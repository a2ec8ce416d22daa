package broker

// This file sends a retained message again to a client that enters its fence.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// replayEntered sends a client that has just moved the fenced retained messages that pass here, and did not there.
// A subscription whose own fence moves may come to pass only some way inside the message's.
func (b *Broker) replayEntered(tx *store.Tx, s *clientSession, from *geo.Place) {
	if s.client == nil || len(s.subscriptions) == 0 {
		return
	}
	around := b.retained.Around(s.Place, b.geo.around[:0])
	slices.SortFunc(around, func(m, n *mqtt.Message) int { return strings.Compare(m.Topic, n.Topic) })
	for _, value := range around {
		if !b.geo.Atlas.Contains(value.Fence, from) {
			for _, sub := range s.subscriptions {
				b.offerEntered(tx, sub, value)
			}
		} else if s.geo != nil {
			for _, sub := range s.geo.followers {
				if sub.geo.moves && sub.interest.Fence.Contains(value.Place) && !sub.interest.Fence.Around(from).Contains(value.Place) {
					b.offerEntered(tx, sub, value)
				}
			}
		}
	}
	clear(around)
	b.geo.around = around
}

func (b *Broker) offerEntered(tx *store.Tx, sub *subscription, m *mqtt.Message) {
	stillToCome := sub.Cursor != nil && m.Topic >= string(sub.Cursor) // in the replay that SUBSCRIBE began
	if stillToCome || sub.group != nil || sub.handler != nil || !sub.Options.WantsRetained(false) ||
		m.Expired(b.now) || !topic.Matches(sub.interest.Filter, m.Topic) || !sub.passes(m) {
		return
	}
	s, terms, out := sub.session, sub.terms(), &b.queued
	out.reset(m, 1)
	out.qos, out.retain = min(terms.QoS, m.QoS), true
	r := mqtt.Recipient{Client: s.who, Outcome: mqtt.Dropped, Cause: mqtt.CauseForbidden, QoS: out.qos}
	if s.canRead(m.Topic) {
		r.Outcome, r.Cause = b.deliver(tx, s, &terms, out)
	}
	b.report(mqtt.Replay, m, &r)
}
