package packet

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const (
	flagRetain = 0x01
	flagDup    = 0x08
)

// Publish is a PUBLISH packet from a client (section 3.3).
type Publish struct {
	Topic   string // "" if the packet has a Topic Alias alone
	Payload []byte
	ID      uint16
	QoS     byte
	Retain  bool
	Dup     bool
	Props   Properties
}

// Decode reads a PUBLISH. Decoding one packet after another into the same value allocates nothing while the topic
// stays the same, and overwrites the bytes of Props.Carried.
func (p *Publish) Decode(f Frame, v Version) error {
	r := reader{b: f.Body}
	p.QoS, p.Retain, p.Dup = f.First>>1&3, f.First&flagRetain != 0, f.First&flagDup != 0
	if p.QoS == 3 || p.QoS == 0 && p.Dup && v != V31 {
		r.fail(reason.MalformedPacket, "a PUBLISH cannot have QoS 3, or DUP at QoS 0") // [MQTT-3.3.1-2, -4]
	}
	if name := r.binary(); string(name) != p.Topic {
		p.Topic = r.topicName(name)
	}
	p.ID = 0
	if p.QoS > 0 {
		p.ID = r.packetID()
	}
	if p.Props.present != 0 {
		p.Props = Properties{Carried: p.Props.Carried[:0]}
	}
	if v == V5 {
		r.properties(&p.Props, publishProperties, p.Props.Carried)
	}
	if p.Topic == "" && p.Props.TopicAlias == 0 {
		r.fail(reason.ProtocolError, "a PUBLISH needs a topic or a Topic Alias")
	}
	p.Payload = r.b
	return r.error()
}

// topicName returns name if it is valid, and "" otherwise.
func (r *reader) topicName(name []byte) string {
	s := string(name)
	err := topic.CheckName(s)
	switch {
	case err == nil || s == "":
		return s
	case IsText(name) && topic.CheckCharacters(s) == nil:
		r.fail(reason.TopicNameInvalid, "%v", err) // [MQTT-3.3.2-2]
	default:
		r.fail(reason.MalformedPacket, "bad topic: %v", err)
	}
	return ""
}

// Delivery is a PUBLISH packet to a client. The fields after Dup are sent in MQTT 5 only.
type Delivery struct {
	Prefix  string // sent in front of Topic
	Topic   string
	Payload []byte
	ID      uint16
	QoS     byte
	Retain  bool
	Dup     bool

	TopicAlias      uint16
	MessageExpiry   uint32 // 0 is none, unless Expired is set
	Expired         bool
	SubscriptionIDs []uint32
	Carried         Carried
	Origin          string // sent as the user property OriginProperty
}

// OriginProperty is the user property that names the node from which a message came.
const OriginProperty = "origin"

// Size is the number of bytes that Append adds.
func (d *Delivery) Size(v Version) int {
	length, _ := d.lengths(v)
	return frameSize(length)
}

func (d *Delivery) lengths(v Version) (body, props int) {
	body = 2 + len(d.Prefix) + len(d.Topic) + len(d.Payload)
	if d.QoS > 0 {
		body += 2
	}
	if v != V5 {
		return body, 0
	}
	props = len(d.Carried)
	if d.TopicAlias != 0 {
		props += 3
	}
	if d.MessageExpiry != 0 || d.Expired {
		props += 5
	}
	for _, id := range d.SubscriptionIDs {
		props += 1 + varintSize(int(id))
	}
	if d.Origin != "" {
		props += 5 + len(OriginProperty) + len(d.Origin)
	}
	return body + varintSize(props) + props, props
}

// Append encodes the packet.
func (d *Delivery) Append(b []byte, v Version) []byte {
	return append(d.AppendHeader(b, v), d.Payload...)
}

// AppendHeader encodes all but the payload.
func (d *Delivery) AppendHeader(b []byte, v Version) []byte {
	first := byte(TypePublish)<<4 | d.QoS<<1
	if d.Retain {
		first |= flagRetain
	}
	if d.Dup {
		first |= flagDup
	}
	length, props := d.lengths(v)
	b = binary.BigEndian.AppendUint16(appendVarint(append(b, first), length), uint16(len(d.Prefix)+len(d.Topic)))
	b = append(append(b, d.Prefix...), d.Topic...)
	if d.QoS > 0 {
		b = binary.BigEndian.AppendUint16(b, d.ID)
	}
	if v == V5 {
		b = d.appendProperties(appendVarint(b, props))
	}
	return b
}

func (d *Delivery) appendProperties(b []byte) []byte {
	b = appendShortProperty(b, propTopicAlias, d.TopicAlias)
	if d.MessageExpiry != 0 || d.Expired {
		b = binary.BigEndian.AppendUint32(append(b, byte(propMessageExpiry)), d.MessageExpiry)
	}
	for _, id := range d.SubscriptionIDs {
		b = appendVarint(append(b, byte(propSubscriptionID)), int(id))
	}
	b = append(b, d.Carried...)
	if d.Origin != "" {
		b = appendString(appendString(append(b, byte(propUser)), OriginProperty), d.Origin)
	}
	return b
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP packet (sections 3.4 to 3.7).
type Ack struct {
	Type   Type
	Reason reason.Code
	ID     uint16
	Detail string // to a client
}

// Decode reads one of the four.
func (a *Ack) Decode(f Frame, v Version) error {
	r := f.open(v)
	*a = Ack{Type: f.Type(), ID: r.packetID()}
	if v == V5 && len(r.b) > 0 {
		var props Properties
		a.Reason = r.optionalTail(a.Type, &props, ackProperties)
	}
	return r.end()
}

// Append encodes the packet. Before MQTT 5 it can carry no reason.
func (a Ack) Append(b []byte, peer Peer) []byte {
	first := byte(a.Type) << 4
	if a.Type == TypePubrel {
		first |= 2
	}
	switch {
	case peer.Version != V5 || a.Reason == reason.Success:
		return append(b, first, 2, byte(a.ID>>8), byte(a.ID))
	case a.Detail == "" || a.Type == TypePubrel || !peer.fits(3, nil):
		return append(b, first, 3, byte(a.ID>>8), byte(a.ID), byte(a.Reason))
	}
	return peer.appendExplained(b, a.Type, []byte{byte(a.ID >> 8), byte(a.ID), byte(a.Reason)}, nil, a.Detail, nil)
}

// optionalTail reads the reason code and the properties with which some packets may end.
func (r *reader) optionalTail(t Type, props *Properties, allowed propertySet) (code reason.Code) {
	if len(r.b) > 0 {
		code = reason.Code(r.byte())
	}
	if !allowedIn(t, code) {
		r.fail(reason.ProtocolError, "packet type %d cannot have the reason code 0x%02X", t, byte(code))
	}
	if len(r.b) > 0 {
		r.properties(props, allowed, nil)
	}
	return code
}
