package probe

// The receiver's half of MQTT's QoS (section 4.3).

import (
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

type subscriber struct {
	*client
	setting    setting
	tally      *tally
	subscribed bool
	held       map[uint16]bool // QoS 2 packet ids that were delivered and are not yet released
}

func (s *subscriber) connected() {
	if !s.conn.welcome.sessionPresent {
		s.subscribed, s.held = false, map[uint16]bool{}
	}
	if !s.subscribed {
		s.send(encodeSubscribe(s.hello.version, s.setting.topic, s.setting.qos))
	}
}

func (s *subscriber) receive(f packet.Frame, at time.Time) error {
	switch f.Type() {
	case packet.TypeSuback:
		return s.takeSuback(f)
	case packet.TypePublish:
		return s.takePublish(f, at)
	case packet.TypePubrel:
		var release packet.Ack
		if err := release.Decode(f, s.hello.version); err != nil {
			return fmt.Errorf("the broker sent a malformed PUBREL: %w", err)
		}
		delete(s.held, release.ID)
		s.send(s.acknowledgement(packet.TypePubcomp, release.ID))
	default:
	}
	return nil
}

func (s *subscriber) takeSuback(f packet.Frame) error {
	v, err := decodeSuback(f, s.hello.version)
	switch {
	case err != nil:
		return err
	case v.reason.Failed():
		return fmt.Errorf("the broker denied the subscription to %q (%s): choose a --topic that this user may read and write", s.setting.topic, v)
	case byte(v.reason) < s.setting.qos:
		return cappedError(byte(v.reason))
	}
	s.subscribed = true
	return nil
}

func (s *subscriber) takePublish(f packet.Frame, at time.Time) error {
	var message packet.Publish
	if err := message.Decode(f, s.hello.version); err != nil {
		return fmt.Errorf("the broker sent a malformed PUBLISH: %w", err)
	}
	switch message.QoS {
	case 1:
		s.send(s.acknowledgement(packet.TypePuback, message.ID))
	case 2:
		s.send(s.acknowledgement(packet.TypePubrec, message.ID))
		if s.held[message.ID] {
			return nil // [MQTT-4.3.3-10]
		}
		s.held[message.ID] = true
	}
	number, ours := s.tally.identify(message.Payload)
	switch {
	case !ours || message.Retain:
	case message.QoS < s.setting.qos:
		return cappedError(message.QoS)
	default:
		s.tally.delivered(number, at)
	}
	return nil
}
