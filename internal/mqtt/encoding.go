package mqtt

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/record"
)

// A message is stored and sent to peers as below. A field in brackets is there if its flag is set. A reader refuses
// a flag that it does not know, which is how the format grows.
//
//	flags    uvarint   bits 0-1 QoS, then the flag constants
//	id       8 bytes Run, uvarint N
//	[expires uvarint]  [stamp uvarint]  [origin bytes]  [props bytes]  [place bytes]  [fence bytes]
//	topic    bytes
//	payload  the rest
const (
	flagRetain = 1 << (iota + 2)
	flagExpires
	flagStamp
	flagOrigin
	flagProps
	flagPlace
	flagFence
	flagsEnd
)

// Append appends the encoded message to b. The encoding does not hold its own length.
func (m *Message) Append(b []byte) []byte {
	flags := uint64(m.QoS) | flagIf(m.Retain, flagRetain) | flagIf(m.Expires != 0, flagExpires) |
		flagIf(m.Stamp != 0, flagStamp) | flagIf(m.Origin != "", flagOrigin) | flagIf(len(m.Props) > 0, flagProps) |
		flagIf(m.Place != nil, flagPlace) | flagIf(m.Fence != nil, flagFence)
	b = binary.AppendUvarint(b, flags)
	b = binary.AppendUvarint(binary.BigEndian.AppendUint64(b, m.ID.Run), m.ID.N)
	if flags&flagExpires != 0 {
		b = binary.AppendUvarint(b, uint64(m.Expires))
	}
	if flags&flagStamp != 0 {
		b = binary.AppendUvarint(b, m.Stamp)
	}
	if flags&flagOrigin != 0 {
		b = record.AppendBytes(b, m.Origin)
	}
	if flags&flagProps != 0 {
		b = record.AppendBytes(b, m.Props)
	}
	if flags&flagPlace != 0 {
		b = record.AppendBytes(b, m.Place.Append(make([]byte, 0, 32)))
	}
	if flags&flagFence != 0 {
		b = record.AppendBytes(b, m.Fence.Append(make([]byte, 0, 32)))
	}
	return append(record.AppendBytes(b, m.Topic), m.Payload...)
}

// Decode replaces m with the message that Append wrote. Payload and Props point into b.
// It checks the structure alone: check the topic and the properties of a message from a peer.
func (m *Message) Decode(b []byte) error {
	fence, err := m.DecodeWithoutFence(b)
	if err != nil {
		return err
	}
	return m.DecodeFence(fence)
}

// DecodeFence completes a message with the fence that DecodeWithoutFence returned.
func (m *Message) DecodeFence(fence []byte) (err error) {
	if m.Fence, err = geo.DecodeFence(fence); err != nil {
		return record.ErrMalformed
	}
	return nil
}

// DecodeWithoutFence is Decode, but returns the fence in its encoded form. Parsing large polygons takes far longer than
// all the rest, so a caller can first check whether it needs the message.
func (m *Message) DecodeWithoutFence(b []byte) (fence []byte, err error) {
	lastTopic, lastOrigin := m.Topic, m.Origin
	r := record.NewReader(b)
	flags := r.Uvarint()
	if flags >= flagsEnd || flags&3 == 3 {
		r.Fail()
	}
	*m = Message{QoS: byte(flags & 3), Retain: flags&flagRetain != 0, ID: MessageID{r.Uint64(), r.Uvarint()}}
	if flags&flagExpires != 0 {
		m.Expires = Millis(r.Uvarint())
	}
	if flags&flagStamp != 0 {
		m.Stamp = r.Uvarint()
	}
	if flags&flagOrigin != 0 {
		m.Origin = reuse(lastOrigin, r.Bytes())
	}
	if flags&flagProps != 0 {
		m.Props = r.Bytes()
	}
	if flags&flagPlace != 0 {
		m.Place = decodePlace(&r)
	}
	if flags&flagFence != 0 {
		fence = r.Bytes()
		if len(fence) == 0 {
			r.Fail()
		}
	}
	m.Topic = reuse(lastTopic, r.Bytes())
	m.Payload = r.Rest()
	return fence, r.Err()
}

// decodePlace reads a place whose flag is set, and which therefore cannot be nil.
func decodePlace(r *record.Reader) *geo.Place {
	place, err := geo.DecodePlace(r.Bytes())
	if err != nil || place == nil {
		r.Fail()
	}
	return place
}

func flagIf(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

// reuse saves an allocation when one message after another has the same text.
func reuse(last string, b []byte) string {
	if last == string(b) {
		return last
	}
	return string(b)
}
