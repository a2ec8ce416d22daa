package broker

import (
	"bytes"
	"fmt"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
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
