package broker

import (
	"bytes"
	"fmt"
	"math"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

func newWill(w *packet.Will) *session.Will {
	if w == nil {
		return nil
	}
	return &session.Will{
		Message: mqtt.Message{Topic: w.Topic, Payload: bytes.Clone(w.Payload), Props: w.Props.Carried, QoS: w.QoS, Retain: w.Retain},
		Delay:   w.Props.WillDelay, TTL: w.Props.MessageExpiry, HasTTL: w.Props.HasMessageExpiry(),
	}
}

// checkWill refuses at CONNECT a will that could not be published, since later there is nobody to tell.
func (b *Broker) checkWill(who *mqtt.Client, w *packet.Will) *mqtt.Refusal {
	m := mqtt.Message{Topic: w.Topic, Props: w.Props.Carried}
	_, refusal := b.readPublishPrefixes(&m)
	if refusal == nil {
		refusal = checkWrite(who, b.access.Rights(who), m.Topic)
	}
	if refusal != nil {
		refusal.Detail = fmt.Sprintf("the will on %.200q is refused: %s", w.Topic, refusal.Detail)
	}
	return refusal
}

// A will is late if the node was down, if it has a delay, or if its client's end was noticed only by a timeout. The
// client may have connected again meanwhile, here or on another node, and published a later value. So a late will gets
// the Stamp of its client's end. Each node drops it if the topic has a later one.

// stampWill orders a will directly after the value that its topic has now, which depends on no clock. If the topic has
// no value, left is when the client went, or 0 if that is not known.
func (b *Broker) stampWill(s *clientSession, left mqtt.Millis) {
	name, ok := unstampedWillTopic(s)
	if !ok {
		return
	}
	if held := b.retained.Held(name); held != nil {
		s.Will.Message.Stamp = stampAfter(held)
	} else {
		s.Will.Message.Stamp = max(mqtt.StampAt(left), 1)
	}
}

// stampWillAt orders a will at the time when its client was last heard. It comes after what the clients of this node
// have published, as it would on a single broker.
func (b *Broker) stampWillAt(s *clientSession, heard mqtt.Millis) {
	name, ok := unstampedWillTopic(s)
	if !ok {
		return
	}
	s.Will.Message.Stamp = mqtt.StampAt(heard)
	if held := b.retained.Held(name); held != nil && held.Origin == "" {
		s.Will.Message.Stamp = max(s.Will.Message.Stamp, stampAfter(held))
	}
}

func stampAfter(m *mqtt.Message) uint64 { return min(m.Stamp, math.MaxUint64-1) + 1 }

// unstampedWillTopic returns the plain topic of a will that has no stamp yet. A will on a $ topic, such as an op, never gets one.
func unstampedWillTopic(s *clientSession) (name string, ok bool) {
	if s.Will == nil || s.Will.Message.Stamp != 0 {
		return "", false
	}
	name, refusal := new(settings).readPrefixes(s.Will.Message.Topic, false)
	return name, refusal == nil && !topic.Reserved(name)
}

// publishWill publishes the session's will, if it has one. The caller saves or ends the session in the same commit.
func (b *Broker) publishWill(tx *store.Tx, s *clientSession) {
	will := s.Will
	if will == nil {
		return
	}
	s.Will = nil
	m := &will.Message
	if will.HasTTL {
		m.Expires = b.after(will.TTL)
	}
	_ = b.publish(tx, s, m, mqtt.Will) // A refusal is logged and audited. There is no client to tell.
}
