package broker

// This file adds and removes subscriptions.

import (
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/share"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// SubscriptionSpec asks for a subscription.
type SubscriptionSpec struct {
	Filter     string                   // with its prefixes
	Options    mqtt.SubscriptionOptions // a QoS alone is one
	Identifier uint32                   // 0 is none
	Properties mqtt.Properties          // whose user properties may say what prefixes do
}

// Subscribe adds a subscription, or replaces the one with the same filter. Call Resume after the client has been
// answered, to start on the retained messages.
func (a *Attachment) Subscribe(tx *Txn, spec SubscriptionSpec) Result {
	if !a.stillAttached(tx) {
		return Result{Refusal: refuseDetached()}
	}
	b, s := a.broker, a.session
	action := mqtt.Action{Kind: mqtt.Subscribe, Client: s.Client, Topic: spec.Filter, QoS: spec.Options.QoS()}
	old := s.Subscription(spec.Filter)
	sub, place, refusal := b.parseSubscription(s, spec)
	if refusal == nil {
		action.Topic = sub.Interest.Filter
		refusal = b.admitSubscription(sub, old)
	}
	if refusal == nil {
		refusal = sub.ChooseReplay(old)
	}
	if refusal != nil {
		tx.Report.Refusal(&action, refusal)
		if refusal.Cause != mqtt.CauseProtocol { // For that, the connection is closed.
			b.replyRefusal(tx, s, &mqtt.Message{Topic: spec.Filter}, refusal)
		}
		return Result{Refusal: refusal}
	}

	// The new one comes before the old one goes, so that neither a group nor a peer's interest lapses between them.
	s.AddSubscription(tx.Batch, sub)
	b.activate(tx, sub)
	if old != nil {
		b.deactivate(tx, old)
	} else if b.hooks.Roamer != nil {
		b.hooks.Roamer.FilterAdded(tx, sub)
	}
	tx.Report.Action(&action)
	if place != nil {
		b.geo.Move(tx, s, place)
	}
	return a.resultOfChange(tx)
}

// Unsubscribe removes the subscription that was made with this filter, and reports whether there was one.
func (a *Attachment) Unsubscribe(tx *Txn, filter string) (result Result, found bool) {
	if !a.stillAttached(tx) {
		return Result{Refusal: refuseDetached()}, false
	}
	s := a.session
	action := mqtt.Action{Kind: mqtt.Unsubscribe, Client: s.Client, Topic: filter, Detail: "there was no such subscription"}
	sub := s.Subscription(filter)
	if rights, ok := s.Principal().Rights.(mqtt.UnsubscribeRights); ok && sub != nil && !rights.CanUnsubscribe(sub.Interest.Filter) {
		refusal := mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden, "this user's roles do not let it end the subscription")
		tx.Report.Refusal(&action, refusal)
		return Result{Refusal: refusal}, true
	}
	if sub != nil {
		action.Topic, action.Detail = sub.Interest.Filter, ""
		s.RemoveSubscription(tx.Batch, sub)
		a.broker.deactivate(tx, sub)
	}
	tx.Report.Action(&action)
	return a.resultOfChange(tx), sub != nil
}

// resultOfChange makes the answer to a change of a durable session wait for the disk. On a replica every answer
// waits, so that one which has been replaced gives none.
func (a *Attachment) resultOfChange(tx *Txn) Result {
	if a.session.Durable() || a.broker.store.Replicated() {
		return Result{Commit: tx.Batch.Barrier()}
	}
	return Result{}
}

// parseSubscription makes a subscription that is not yet active, and returns the location that came with it.
func (b *Broker) parseSubscription(s *session.Session, spec SubscriptionSpec) (sub *session.Subscription, place *geo.Place, refusal *mqtt.Refusal) {
	if err := topic.CheckCharacters(spec.Filter); err != nil {
		return nil, nil, prefix.Invalid("%v", err)
	}
	parsed, refusal := prefix.ParseFilter(spec.Filter, spec.Properties)
	if refusal == nil && parsed.Location != "" {
		place, refusal = b.geo.ParsePlace(parsed.Location, geopolicy.FromClient, reason.TopicFilterInvalid)
	}
	if refusal != nil {
		return nil, nil, refusal
	}
	sub = s.NewSubscription(spec.Filter, parsed, spec.Options, spec.Identifier)
	sub.History = b.handlerOf(parsed.Filter)
	switch {
	case parsed.HasFrom && sub.History == nil:
		return nil, nil, prefix.Invalid("$from/ replays only a feed or $asset/ID/events; other topics keep no history")
	case parsed.HasFrom && sub.Shared():
		return nil, nil, prefix.Invalid("$from/ cannot be used in a shared subscription")
	}
	return sub, place, b.geo.FenceSubscription(sub, geopolicy.FromClient)
}

// admitSubscription says why a well-formed subscription cannot be made. old is the one that it replaces, or nil.
func (b *Broker) admitSubscription(sub, old *session.Subscription) *mqtt.Refusal {
	s, filter := sub.Session, sub.Interest.Filter
	rights, isReply := s.Principal().Rights, mqtt.IsReplyTopic(filter)
	_, usedBytes := b.index.Size()
	switch {
	case sub.Shared() && sub.Options.NoLocal(): // [MQTT-3.8.3-4]
		return mqtt.Refuse(reason.ProtocolError, mqtt.CauseProtocol, "a shared subscription cannot have No Local set")
	case isReply && (sub.Shared() || filter != mqtt.ReplyTopic(s.Client.ID)):
		return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden,
			"a client can subscribe only to its own %s, and not shared", mqtt.ReplyTopic(s.Client.ID))
	case !isReply && rights != nil && !rights.CanSubscribe(filter):
		return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden, "the ACL gives this user no read access to any topic of the filter")
	case old != nil && sub.Size() <= old.Size():
		return nil
	case old == nil && s.SubscriptionCount() >= b.limits.Subscriptions:
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit,
			"the session has its %d subscriptions; use a wildcard, or raise limits.subscriptions", b.limits.Subscriptions)
	case usedBytes+sub.Size() > b.limits.SubscriptionBytes:
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit,
			"the subscriptions of this node have reached %d bytes; raise limits.subscription_bytes", b.limits.SubscriptionBytes)
	case b.store.DiskLow() && s.Durable():
		return refuseDiskLow()
	}
	return nil
}

// activate makes a session's subscription match messages.
func (b *Broker) activate(tx *Txn, sub *session.Subscription) {
	for _, watcher := range b.hooks.SubscriptionWatchers {
		watcher.Subscribed(tx.Batch, &sub.Interest)
	}
	var group *share.Group
	if sub.Shared() {
		group = b.groups.Join(tx.Batch, sub)
	}
	b.index.Add(sub, group)
}

// deactivate undoes activate.
func (b *Broker) deactivate(tx *Txn, sub *session.Subscription) {
	var group *share.Group
	if sub.Shared() {
		group = b.groups.Leave(tx, sub)
	}
	b.index.Remove(sub, group)
	for _, watcher := range b.hooks.SubscriptionWatchers {
		watcher.Unsubscribed(tx.Batch, &sub.Interest)
	}
}

func (b *Broker) groupOnline(batch *store.Batch, group string, online bool) {
	for _, watcher := range b.hooks.SubscriptionWatchers {
		watcher.GroupOnline(batch, group, online)
	}
}
