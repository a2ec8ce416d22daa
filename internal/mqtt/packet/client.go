package packet

// This file is the client's side of the codec, for bridges and commands: it encodes what only a client sends, and
// decodes what only a server sends. PUBLISH is the same in both directions.

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// ViaProperty is the user property by which bridges detect loops. In a CONNECT it asks for the server's id, which a
// Waybill node then gives in its CONNACK.
const ViaProperty = "waybill-via"

// The properties that only a server sends.
const (
	propResponseInformation      propertyID = 0x1A
	propMaximumQoS               propertyID = 0x24
	propRetainAvailable          propertyID = 0x25
	propWildcardsAvailable       propertyID = 0x28
	propSubscriptionIDsAvailable propertyID = 0x29
	propSharedAvailable          propertyID = 0x2A
)

// Append encodes the packet. Of its properties it writes SessionExpiry and Carried, and none of the will's.
func (c *Connect) Append(b []byte) []byte {
	name, level := "MQTT", byte(c.Version)
	if c.Version == V31 {
		name = "MQIsdp"
	}
	if c.Bridge {
		level |= bridgeBit
	}
	var flags byte
	var fields []byte
	if c.CleanStart {
		flags |= connectCleanStart
	}
	if w := c.Will; w != nil {
		flags |= connectWill | w.QoS<<3
		if w.Retain {
			flags |= connectWillRetain
		}
		fields = appendString(appendString(appendPropertyList(fields, nil, c.Version), w.Topic), w.Payload)
	}
	if c.User != "" {
		flags, fields = flags|connectUser, appendString(fields, c.User)
	}
	if c.Password != nil {
		flags, fields = flags|connectPassword, appendString(fields, c.Password)
	}
	var props []byte
	if c.Props.SessionExpiry != 0 {
		props = binary.BigEndian.AppendUint32([]byte{byte(propSessionExpiry)}, c.Props.SessionExpiry)
	}
	body := binary.BigEndian.AppendUint16(append(appendString(nil, name), level, flags), c.KeepAlive)
	body = appendPropertyList(body, append(props, c.Props.Carried...), c.Version)
	return appendFrame(b, TypeConnect, append(appendString(body, c.ClientID), fields...))
}

// Append encodes a SUBSCRIBE without properties. Before MQTT 5, the options of a filter are its QoS alone.
func (s *Subscribe) Append(b []byte, v Version) []byte {
	body := appendPropertyList(binary.BigEndian.AppendUint16(nil, s.ID), nil, v)
	for _, filter := range s.Filters {
		if v != V5 {
			filter.Options = Options(filter.Options.QoS())
		}
		body = append(appendString(body, filter.Text), byte(filter.Options))
	}
	return append(appendVarint(append(b, byte(TypeSubscribe)<<4|2), len(body)), body...)
}

// AppendEmpty encodes a PINGREQ, or a DISCONNECT with the reason Normal Disconnection.
func AppendEmpty(b []byte, t Type) []byte { return appendFrame(b, t, nil) }

func appendPropertyList(b, props []byte, v Version) []byte {
	if v != V5 {
		return b
	}
	return append(appendVarint(b, len(props)), props...)
}

// Answer is any packet from a server other than PUBLISH.
type Answer struct {
	Type    Type
	ID      uint16
	Reason  reason.Code   // the return code of an old CONNACK becomes the reason that means the same
	Reasons []reason.Code // of a SUBACK
	Detail  string

	// The fields below are those of a CONNACK. A number that the server did not state is 0.

	SessionPresent    bool
	KeepAlive         uint16
	ReceiveMaximum    uint16
	MaximumPacketSize uint32
	MaximumQoS        byte // 2 unless it was stated
	NoRetain          bool
	Via               string // see ViaProperty
}

// Decode reads an answer. It accepts any reason code in any packet, because servers do not all keep to the standard's
// lists: Mosquitto 2.0 says Packet Too Large in a PUBACK.
func (a *Answer) Decode(f Frame, v Version) error {
	r := reader{b: f.Body}
	*a = Answer{Type: f.Type(), MaximumQoS: 2}
	switch a.Type {
	case TypePingresp:
	case TypeConnack:
		a.SessionPresent, a.Reason = r.byte()&1 != 0, reason.Code(r.byte())
		if !a.Reason.Failed() { // A server that lacks MQTT 5 answers it with a return code.
			a.Reason = reasonOfReturnCode(byte(a.Reason))
		}
		a.readProperties(&r, v)
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp, TypeDisconnect:
		if a.Type != TypeDisconnect {
			a.ID = r.packetID()
		}
		if v == V5 && len(r.b) > 0 {
			a.Reason = reason.Code(r.byte())
		}
		a.readProperties(&r, v)
	case TypeSuback:
		a.ID = r.packetID()
		a.readProperties(&r, v)
		for len(r.b) > 0 {
			a.Reasons = append(a.Reasons, reason.Code(r.byte()))
		}
	default:
		r.fail(reason.ProtocolError, "packet type %d answers nothing that was sent", a.Type)
	}
	return r.end()
}

func (a *Answer) readProperties(r *reader, v Version) {
	if v != V5 || len(r.b) == 0 {
		return
	}
	list := reader{b: r.take(r.varint())}
	for len(list.b) > 0 {
		switch p := list.serverProperty(); p.id {
		case propReasonString:
			a.Detail = printable(string(p.value))
		case propServerKeepAlive:
			a.KeepAlive = uint16(p.number)
		case propReceiveMaximum:
			a.ReceiveMaximum = uint16(p.number)
		case propMaximumPacketSize:
			a.MaximumPacketSize = p.number
		case propMaximumQoS:
			a.MaximumQoS = byte(min(p.number, 2))
		case propRetainAvailable:
			a.NoRetain = p.number == 0
		case propUser:
			if string(p.name) == ViaProperty {
				a.Via = string(p.value)
			}
		}
	}
	if list.err != nil {
		r.fail(list.err.Reason, "%v", list.err)
	}
}

// serverProperty reads the next property of a list that is not empty.
func (r *reader) serverProperty() property {
	p := property{id: propertyID(r.b[0])}
	switch p.id {
	case propMaximumQoS, propRetainAvailable, propWildcardsAvailable, propSubscriptionIDsAvailable, propSharedAvailable:
		r.byte()
		p.number = uint32(r.byte())
	case propServerKeepAlive:
		r.byte()
		p.number = uint32(r.uint16())
	case propAssignedClientID, propResponseInformation:
		r.byte()
		p.value = r.text()
	default:
		return r.property()
	}
	return p
}

// reasonOfReturnCode undoes returnCode.
func reasonOfReturnCode(code byte) reason.Code {
	reasons := [...]reason.Code{
		reason.Success, reason.UnsupportedProtocolVersion, reason.ClientIDNotValid, reason.ServerUnavailable,
		reason.BadUserNameOrPassword, reason.NotAuthorized, reason.UnspecifiedError,
	}
	return reasons[min(int(code), len(reasons)-1)]
}

// DecodeID reads only the QoS and the packet identifier of a PUBLISH. That is enough to acknowledge one that is
// refused, also if its Body is cut short.
func (p *Publish) DecodeID(f Frame) error {
	r := reader{b: f.Body}
	r.binary()
	p.QoS, p.ID = f.First>>1&3, 0
	if p.QoS == 3 {
		r.fail(reason.MalformedPacket, "a PUBLISH cannot have QoS 3")
	}
	if p.QoS > 0 {
		p.ID = r.packetID()
	}
	return r.error()
}

// ContentType is the media type that the publisher gave for the payload, or "".
func (c Carried) ContentType() string { return string(c.find(propContentType)) }
