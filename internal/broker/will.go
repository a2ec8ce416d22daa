package broker

// This file checks, orders and publishes wills.
//
// A will is late if the node was down, if it has a delay, or if its client's end was noticed only by a timeout. The
// client may have connected again meanwhile, here or on another node, and published a later value. So a late will gets
// the Stamp of its client's end. Each node drops it if the topic has a later one.

import (
	"fmt"
	"math"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// checkWill refuses a will that could not be published, since later there is nobody to tell.
func (b *Broker) checkWill(tx *Txn, client *mqtt.Client, who *auth.Principal, will mqtt.Message) *mqtt.Refusal {
	given := will.Topic
	will.From = client
	p := b.beginPublication(tx, mqtt.Will, &will)
	p.publisher = publisher{who: who}
	refusal := p.parse()
	if refusal == nil {
		refusal = p.authorize()
	}
	p.end()
	if refusal != nil {
		refusal.Detail = fmt.Sprintf("the will on %.200q is refused: %s", given, refusal.Detail)
	}
	return refusal
}

// publishWill publishes the session's will, if it has one. The caller saves or ends the session in the same commit.
func (b *Broker) publishWill(tx *Txn, s *session.Session) {
	will := s.Will
	if will == nil {
		return
	}
	s.Will = nil
	m := &will.Message
	m.From = s.Client
	if will.HasTTL {
		m.Expires = tx.After(will.TTL)
	}
	p := b.beginPublication(tx, mqtt.Will, m)
	p.who, p.session, p.source = s.Principal(), s, geopolicy.FromStore
	p.publish() // A refusal is recorded. There is no client to tell.
}

// stampWill orders a will directly after the value that its topic has now, which depends on no clock. If the topic has
// no value, left is the date when the client went, or 0 if that is not known.
func (b *Broker) stampWill(s *session.Session, left mqtt.Millis) {
	name, ok := unstampedWillTopic(s)
	if !ok {
		return
	}
	if present := b.retained.Lookup(name); present != nil {
		s.Will.Message.Stamp = stampAfter(present)
	} else {
		s.Will.Message.Stamp = max(mqtt.StampAt(left), 1)
	}
}

// stampWillAt orders a will at the time when its client last sent a packet. It comes after what the clients of this node
// have published, as it would on a single broker.
func (b *Broker) stampWillAt(s *session.Session, lastSeen mqtt.Millis) {
	name, ok := unstampedWillTopic(s)
	if !ok {
		return
	}
	s.Will.Message.Stamp = mqtt.StampAt(lastSeen)
	if present := b.retained.Lookup(name); present != nil && present.Origin == "" {
		s.Will.Message.Stamp = max(s.Will.Message.Stamp, stampAfter(present))
	}
}

func stampAfter(m *mqtt.Message) uint64 { return min(m.Stamp, math.MaxUint64-1) + 1 }

// unstampedWillTopic returns the plain topic of a will that has no stamp yet. A will on a $ topic, such as an op, never gets one.
func unstampedWillTopic(s *session.Session) (name string, ok bool) {
	if s.Will == nil || s.Will.Message.Stamp != 0 {
		return "", false
	}
	parsed, refusal := prefix.ParseTopic(s.Will.Message.Topic, nil)
	return parsed.Name, refusal == nil && !topic.Reserved(parsed.Name)
}
