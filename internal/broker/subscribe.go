package broker

import (
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// onSubscribe answers a SUBSCRIBE or an UNSUBSCRIBE.
func (c *client) onSubscribe(tx *store.Tx, f packet.Frame) error {
	var p packet.Subscribe
	if err := p.Decode(f, c.peer.Version); err != nil {
		return err
	}
	b, s := c.broker, c.session
	ack := packet.Suback{Type: f.Type() + 1, ID: p.ID, Reasons: make([]packet.Reason, len(p.Filters))}
	if !ack.Fits(c.peer) { // It may neither be sent [MQTT-3.1.2-24] nor left out [MQTT-3.8.4-1].
		return mqtt.Refuse(packet.PacketTooLarge, mqtt.CauseTooLarge,
			"the answer for %d filters is over the client's Maximum Packet Size; send fewer in one packet", len(p.Filters))
	}
	for i, filter := range p.Filters {
		if f.Type() == packet.TypeUnsubscribe {
			ack.Reasons[i] = b.unsubscribe(tx, s, filter.Text)
			continue
		}
		if c.bridge {
			filter.Options |= bridgeOptions(filter.Text)
		}
		refusal := b.subscribe(tx, s, filter, &p.Props)
		switch {
		case refusal == nil:
			ack.Reasons[i] = packet.Reason(filter.Options.QoS())
		case refusal.Reason == packet.ProtocolError:
			return refusal
		default:
			ack.Reasons[i], ack.Detail = subscribeReason(refusal.Reason), refusal.Detail
			b.replyRefusal(tx, s, &mqtt.Message{Topic: filter.Text}, refusal)
		}
	}
	if s.durable() {
		c.hold(tx)
	}
	c.write(tx, ack.Append(nil, c.peer))
	b.pump(tx, s) // Retained messages come before whatever the client's next packet causes.
	return nil
}

// subscribeReason is the nearest of the codes that SUBACK may carry.
func subscribeReason(r packet.Reason) packet.Reason {
	switch r = publishReason(r); r {
	case packet.TopicNameInvalid, packet.PayloadFormatInvalid:
		return packet.TopicFilterInvalid
	default:
		return r
	}
}

func (b *Broker) subscribe(tx *store.Tx, s *clientSession, filter packet.Filter, props *packet.Properties) *mqtt.Refusal {
	action := mqtt.Action{Kind: mqtt.Subscribe, Client: s.who, Topic: filter.Text, QoS: filter.Options.QoS()}
	sub, refusal := b.readSubscription(s, filter, props)
	old := s.subscriptions[filter.Text]
	if refusal == nil {
		action.Topic = sub.interest.Filter
		refusal = b.checkSubscription(tx, sub, old)
	}
	if refusal == nil {
		refusal = b.chooseReplay(tx, sub, old)
	}
	if refusal != nil {
		b.refuse(&action, refusal)
		return refusal
	}
	// The new one comes before the old one goes, so that neither a group nor a peer's interest lapses between them.
	s.addSubscription(sub)
	b.enlist(tx, sub)
	if old != nil {
		b.delist(tx, old)
	}
	sub.save(tx)
	b.observe(&action)
	b.moveSubscriber(tx, sub)
	return nil
}

func (b *Broker) readSubscription(s *clientSession, filter packet.Filter, props *packet.Properties) (*subscription, *mqtt.Refusal) {
	if err := topic.CheckCharacters(filter.Text); err != nil {
		return nil, refuseInvalid("%v", err)
	}
	var set settings
	sub, refusal := parseSubscription(s, filter.Text, &set)
	if refusal != nil {
		return nil, refusal
	}
	sub.Options, sub.Identifier, sub.madeIn = filter.Options, props.SubscriptionID, s.connections
	sub.handler = b.handlerOf(sub.interest.Filter)
	if refusal := set.readProperties(props.Carried, true); refusal != nil {
		return nil, refusal
	}
	if refusal := b.readSubscriptionGeo(sub, &set); refusal != nil {
		return nil, refusal
	}
	return sub, sub.applyFrom(set[settingFrom])
}

// checkSubscription says why a well-formed subscription cannot be made. old is the one that it replaces, or nil.
func (b *Broker) checkSubscription(tx *store.Tx, sub, old *subscription) *mqtt.Refusal {
	s, filter, shared := sub.session, sub.interest.Filter, sub.interest.Group != ""
	switch {
	case shared && sub.Options.NoLocal(): // [MQTT-3.8.3-4]
		return mqtt.Refuse(packet.ProtocolError, mqtt.CauseProtocol, "a shared subscription cannot have No Local set")
	case isReply(filter) && (shared || filter != ReplyTopic(s.who.ID)):
		return mqtt.Refuse(packet.NotAuthorized, mqtt.CauseForbidden, "a client can subscribe only to its own %s, and not shared", ReplyTopic(s.who.ID))
	case !isReply(filter) && s.rights != nil && !s.rights.CanSubscribe(filter):
		return mqtt.Refuse(packet.NotAuthorized, mqtt.CauseForbidden, "the ACL gives this user no read access to any topic of the filter")
	case old != nil && sub.cost() <= old.cost():
		return nil
	case old == nil && len(s.subscriptions) >= b.limits.Subscriptions:
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit,
			"the session has its %d subscriptions; use a wildcard, or raise limits.subscriptions", b.limits.Subscriptions)
	case b.index.bytes+sub.cost() > b.limits.SubscriptionBytes:
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit,
			"the subscriptions of this node have reached %d bytes; raise limits.subscription_bytes", b.limits.SubscriptionBytes)
	case tx.DiskLow() && s.durable():
		return refuseDiskLow()
	}
	return nil
}

func (b *Broker) unsubscribe(tx *store.Tx, s *clientSession, text string) packet.Reason {
	sub := s.subscriptions[text]
	if sub == nil {
		b.observe(&mqtt.Action{Kind: mqtt.Unsubscribe, Client: s.who, Topic: text, Detail: "there was no such subscription"})
		return packet.NoSubscriptionExisted
	}
	b.removeSubscription(tx, sub)
	b.observe(&mqtt.Action{Kind: mqtt.Unsubscribe, Client: s.who, Topic: sub.interest.Filter})
	return packet.Success
}
