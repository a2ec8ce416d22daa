package outbox

// This file is the encoding of a message on its way to a peer.

import (
	"encoding/binary"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

// MaxMessage is the most that a message for another node may hold in its topic, properties and payload:
// see mqtt.Message.Size.
const MaxMessage = 32 << 20

// MaxFenceBytes bounds the encoded fences that are parsed of one entry or datagram, since they take some 25 times as
// much memory. It has room for the largest fence, which travels alone.
const MaxFenceBytes = 4 << 20

// Envelope is a message on its way to a peer, in an outbox or on the live link:
//
//	kind     1 byte: 1 a message, 2 a value
//	groups   uvarint count, then each as bytes
//	message  the rest, as mqtt.Message encodes it
type Envelope struct {
	Message *mqtt.Message
	// Groups are the shared subscriptions for which this peer, and no other node of its member, takes the message.
	Groups []string
	// Value marks a retained message that the peer may have had already. It is accepted only if it is later than the stored one.
	Value bool
}

const (
	kindMessage = 1
	kindValue   = 2
	// maxGroups keeps an envelope's groups from taking much more memory than its bytes.
	maxGroups = 1 << 20
	// maxGroupBytes keeps an envelope within a frame, whatever the peer has subscribed to.
	maxGroupBytes = 512 << 10
)

// FitGroups leaves out the groups with the longest names if there is no room for all, and reports whether there was.
func (e *Envelope) FitGroups() (all bool) {
	if countFitting(e.Groups) == len(e.Groups) {
		return true
	}
	slices.SortFunc(e.Groups, func(a, b string) int { return len(a) - len(b) })
	e.Groups = e.Groups[:countFitting(e.Groups)]
	return false
}

func countFitting(groups []string) int {
	room := maxGroupBytes
	for i, group := range groups {
		room -= len(group) + 1
		if room < 0 {
			return i
		}
	}
	return len(groups)
}

// Append appends the encoded envelope to b.
func (e *Envelope) Append(b []byte) []byte {
	kind := byte(kindMessage)
	if e.Value {
		kind = kindValue
	}
	b = binary.AppendUvarint(append(b, kind), uint64(len(e.Groups)))
	for _, group := range e.Groups {
		b = record.AppendBytes(b, group)
	}
	return e.Message.Append(b)
}

// Decode replaces the envelope, and the message that it points to, with what Append wrote. It checks the structure alone.
func (e *Envelope) Decode(b []byte) error {
	fence, err := e.DecodeWithoutFence(b)
	if err != nil {
		return err
	}
	return e.Message.DecodeFence(fence)
}

// DecodeWithoutFence is Decode, but returns the message's fence in its encoded form.
func (e *Envelope) DecodeWithoutFence(b []byte) (fence []byte, err error) {
	r := record.NewReader(b)
	kind, groups := r.Byte(), r.Uvarint()
	if kind != kindMessage && kind != kindValue || groups > maxGroups {
		r.Fail()
	}
	e.Value, e.Groups = kind == kindValue, e.Groups[:0]
	for ; groups > 0 && r.Err() == nil; groups-- {
		e.Groups = append(e.Groups, r.Text())
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	return e.Message.DecodeWithoutFence(r.Rest())
}
