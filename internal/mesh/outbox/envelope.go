package outbox

import (
	"encoding/binary"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

// MaxMessage is the most that a message for another node may hold in its topic, properties and payload.
const MaxMessage = 32 << 20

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

// Size is what counts towards MaxMessage.
func Size(m *mqtt.Message) int { return len(m.Topic) + len(m.Props) + len(m.Payload) }

// FitGroups leaves out the groups with the longest names if there is no room for all, and reports whether there was.
func (p *Envelope) FitGroups() (all bool) {
	if fitting(p.Groups) == len(p.Groups) {
		return true
	}
	slices.SortFunc(p.Groups, func(a, b string) int { return len(a) - len(b) })
	p.Groups = p.Groups[:fitting(p.Groups)]
	return false
}

func fitting(groups []string) int {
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
func (p *Envelope) Append(b []byte) []byte {
	kind := byte(kindMessage)
	if p.Value {
		kind = kindValue
	}
	b = binary.AppendUvarint(append(b, kind), uint64(len(p.Groups)))
	for _, group := range p.Groups {
		b = record.AppendBytes(b, group)
	}
	return p.Message.Append(b)
}

// Decode replaces the envelope, and the message that it points to, with what Append wrote. It checks the structure alone.
func (p *Envelope) Decode(b []byte) error {
	r := record.NewReader(b)
	kind, groups := r.Byte(), r.Uvarint()
	if kind != kindMessage && kind != kindValue || groups > maxGroups {
		r.Fail()
	}
	p.Value, p.Groups = kind == kindValue, p.Groups[:0]
	for ; groups > 0 && r.Err() == nil; groups-- {
		p.Groups = append(p.Groups, r.Text())
	}
	if r.Err() != nil {
		return r.Err()
	}
	return p.Message.Decode(r.Rest())
}
