package broker

// This file is what the broker does when a client moves. Package geopolicy decides where each client is.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// LocationTopic is where a client publishes its location. Nothing is ever delivered on it.
const LocationTopic = "$geo/location"

// updateLocation takes a message on LocationTopic.
func (p *publication) updateLocation() (refusal *mqtt.Refusal) {
	if p.session == nil {
		return mqtt.Refuse(reason.TopicNameInvalid, mqtt.CauseInvalid,
			"only a session has a location; publish to $geo/at/LOCATION/TOPIC to say where one message is from")
	}
	place := p.message.Place
	if text := string(p.message.Payload); text != "" {
		if place, refusal = p.broker.geo.ParsePlace(text, geopolicy.FromClient, reason.PayloadFormatInvalid); refusal != nil {
			return refusal
		}
	}
	p.broker.geo.Move(p.tx, p.session, place)
	p.route.Stored = p.route.Stored || p.session.Saved()
	return nil
}

// sessionMoved follows each change of a session's location.
func (b *Broker) sessionMoved(tx *Txn, s *session.Session, from *geo.Place) {
	for _, watcher := range b.hooks.LocationWatchers {
		watcher.Moved(tx.Batch, s.Client, from, s.Place)
	}
	b.index.Moved(s)
	if a := b.attached[s]; a != nil {
		a.moved = true
		b.offerRetainedAround(tx, s, from)
	}
}

// offerRetainedAround sends a client that has just moved the fenced retained messages that pass here, and did not
// where it was. A subscription whose own fence moves may come to pass only some way inside the message's.
func (b *Broker) offerRetainedAround(tx *Txn, s *session.Session, from *geo.Place) {
	if s.SubscriptionCount() == 0 {
		return
	}
	around := b.retained.Around(s.Place, nil)
	slices.SortFunc(around, func(m, n *mqtt.Message) int { return strings.Compare(m.Topic, n.Topic) })
	for _, m := range around {
		if !b.geo.Atlas.Contains(m.Fence, from) {
			for sub := range s.Subscriptions() {
				sub.OfferRetained(tx, m)
			}
			continue
		}
		for sub := range b.index.MovingFences(s) {
			if fence := sub.Interest.Fence; fence.Contains(m.Place) && !fence.Around(from).Contains(m.Place) {
				sub.OfferRetained(tx, m)
			}
		}
	}
}

// RedirectIfMoved closes the attachment if its client has moved to where another node serves (MQTT 5, section 4.11).
// Call it between requests. Only a client that loses no session by it is redirected. If its session ends, that waits
// until it has released its QoS 2 messages, since it would otherwise send the next node a message that has been delivered.
func (a *Attachment) RedirectIfMoved(tx *Txn) {
	s := a.session
	if !a.moved || !a.stillAttached(tx) || s.Expiry == 0 && s.Unreleased() > 0 {
		return
	}
	a.moved = false
	if !a.redirectable || s.Expiry > 0 && !a.broker.sessionWouldMove(a.roams) {
		return
	}
	if redirection := a.broker.redirect(&a.conn, s.Place); redirection != nil {
		a.Close(tx, redirection)
	}
}

// redirect returns the refusal that sends a client at a place to another node, or nil if it stays.
func (b *Broker) redirect(conn *mqtt.ConnInfo, place *geo.Place) *mqtt.Refusal {
	if place == nil {
		return nil
	}
	for _, redirector := range b.hooks.Redirectors {
		if server := redirector.Redirect(conn, place); server != "" {
			refusal := mqtt.Refuse(reason.UseAnotherServer, mqtt.CauseRedirected, "this location is in another node's area; connect to %s", server)
			refusal.Server = server
			return refusal
		}
	}
	return nil
}
