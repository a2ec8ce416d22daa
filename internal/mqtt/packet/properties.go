package packet

// This file reads and checks the MQTT 5 properties in a client's packets.

import (
	"cmp"
	"fmt"

	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

type propertyID byte

// The properties of section 2.2.2.2 that a broker reads or writes.
const (
	propPayloadFormat     propertyID = 0x01
	propMessageExpiry     propertyID = 0x02
	propContentType       propertyID = 0x03
	propResponseTopic     propertyID = 0x08
	propCorrelationData   propertyID = 0x09
	propSubscriptionID    propertyID = 0x0B
	propSessionExpiry     propertyID = 0x11
	propAssignedClientID  propertyID = 0x12
	propServerKeepAlive   propertyID = 0x13
	propAuthMethod        propertyID = 0x15
	propAuthData          propertyID = 0x16
	propRequestProblem    propertyID = 0x17
	propWillDelay         propertyID = 0x18
	propRequestResponse   propertyID = 0x19
	propServerReference   propertyID = 0x1C
	propReasonString      propertyID = 0x1F
	propReceiveMaximum    propertyID = 0x21
	propTopicAliasMaximum propertyID = 0x22
	propTopicAlias        propertyID = 0x23
	propUser              propertyID = 0x26
	propMaximumPacketSize propertyID = 0x27
)

// propertySet has the bit of each property that it holds.
type propertySet uint64

func (s propertySet) has(id propertyID) bool { return id < 64 && s&(1<<id) != 0 }

// What a client may put in each packet.
const (
	carriedProperties propertySet = 1<<propPayloadFormat | 1<<propContentType | 1<<propResponseTopic |
		1<<propCorrelationData | 1<<propUser
	connectProperties propertySet = 1<<propSessionExpiry | 1<<propAuthMethod | 1<<propAuthData | 1<<propRequestProblem |
		1<<propRequestResponse | 1<<propReceiveMaximum | 1<<propTopicAliasMaximum | 1<<propUser | 1<<propMaximumPacketSize
	willProperties                    = carriedProperties | 1<<propMessageExpiry | 1<<propWillDelay
	publishProperties                 = carriedProperties | 1<<propMessageExpiry | 1<<propTopicAlias
	ackProperties         propertySet = 1<<propReasonString | 1<<propUser
	subscribeProperties   propertySet = 1<<propSubscriptionID | 1<<propUser
	unsubscribeProperties propertySet = 1 << propUser
	disconnectProperties              = ackProperties | 1<<propSessionExpiry | 1<<propServerReference
)

// Properties are those of a packet from a client. An absent one is zero, unless a Has method tells it apart.
type Properties struct {
	Carried           Carried // on other packets than PUBLISH and a will, the user properties alone
	MessageExpiry     uint32
	SessionExpiry     uint32
	WillDelay         uint32
	SubscriptionID    uint32
	MaximumPacketSize uint32
	ReceiveMaximum    uint16
	TopicAliasMaximum uint16
	TopicAlias        uint16
	NoProblemInfo     bool // Request Problem Information is 0

	present propertySet
}

// HasMessageExpiry reports whether MessageExpiry was given.
func (p *Properties) HasMessageExpiry() bool { return p.present.has(propMessageExpiry) }

// HasSessionExpiry reports whether SessionExpiry was given.
func (p *Properties) HasSessionExpiry() bool { return p.present.has(propSessionExpiry) }

// HasAuthMethod reports whether the client asks for enhanced authentication (section 4.12).
func (p *Properties) HasAuthMethod() bool { return p.present.has(propAuthMethod) }

// property is one entry of a property list. Its slices point into the packet.
type property struct {
	id          propertyID
	number      uint32
	name, value []byte
	encoded     []byte
}

func (r *reader) property() property {
	start := r.b
	p := property{id: propertyID(r.byte())}
	switch p.id {
	case propPayloadFormat, propRequestProblem, propRequestResponse:
		if p.number = uint32(r.byte()); p.number > 1 {
			r.fail(reason.ProtocolError, "property 0x%02X must be 0 or 1", byte(p.id))
		}
	case propReceiveMaximum, propTopicAliasMaximum, propTopicAlias:
		p.number = uint32(r.uint16())
	case propMessageExpiry, propSessionExpiry, propWillDelay, propMaximumPacketSize:
		p.number = r.uint32()
	case propSubscriptionID:
		p.number = uint32(r.varint())
	case propContentType, propResponseTopic, propAuthMethod, propReasonString, propServerReference:
		p.value = r.text()
	case propCorrelationData, propAuthData:
		p.value = r.binary()
	case propUser:
		p.name, p.value = r.text(), r.text()
	default:
		r.fail(reason.MalformedPacket, "a client cannot send property 0x%02X", byte(p.id))
	}
	p.encoded = start[:len(start)-len(r.b)]
	return p
}

// properties reads a length and the list that it covers. The carried properties are gathered in scratch.
func (r *reader) properties(p *Properties, allowed propertySet, scratch []byte) {
	list := reader{b: r.take(r.varint())}
	list.propertyList(p, allowed, scratch)
	if list.err != nil && r.err == nil {
		r.b, r.err = nil, list.err
	}
}

func (r *reader) propertyList(p *Properties, allowed propertySet, scratch []byte) {
	p.Carried = scratch[:0]
	for len(r.b) > 0 {
		prop := r.property()
		switch {
		case prop.id == propSubscriptionID && allowed == publishProperties:
			r.fail(reason.ProtocolError, "a client's PUBLISH cannot have a Subscription Identifier") // [MQTT-3.3.4-6]
		case !allowed.has(prop.id):
			r.fail(reason.MalformedPacket, "property 0x%02X does not belong in this packet", byte(prop.id))
		case p.present.has(prop.id) && prop.id != propUser:
			r.fail(reason.ProtocolError, "property 0x%02X is given twice", byte(prop.id))
		default:
			if allowed == publishProperties || allowed == willProperties {
				r.checkCharacters(prop)
			}
			r.checkProperty(prop)
			p.set(prop)
		}
	}
	if p.present.has(propAuthData) && !p.present.has(propAuthMethod) {
		r.fail(reason.ProtocolError, "Authentication Data needs an Authentication Method")
	}
}

// checkCharacters refuses text that would make a subscriber close its connection (section 5.4.9).
func (r *reader) checkCharacters(prop property) {
	if err := prop.checkCharacters(); err != nil {
		r.fail(reason.MalformedPacket, "%v", err)
	}
}

func (p *property) checkCharacters() error {
	if p.id == propCorrelationData { // It is binary.
		return nil
	}
	if err := cmp.Or(topic.CheckCharacters(p.name), topic.CheckCharacters(p.value)); err != nil {
		return fmt.Errorf("bad text in property 0x%02X: %w", byte(p.id), err)
	}
	return nil
}

func (r *reader) checkProperty(prop property) {
	switch prop.id {
	case propReceiveMaximum, propMaximumPacketSize, propSubscriptionID:
		if prop.number == 0 {
			r.fail(reason.ProtocolError, "property 0x%02X cannot be 0", byte(prop.id))
		}
	case propTopicAlias:
		if prop.number == 0 {
			r.fail(reason.TopicAliasInvalid, "a Topic Alias cannot be 0") // [MQTT-3.3.2-8]
		}
	case propResponseTopic:
		if err := topic.CheckNameSyntax(string(prop.value)); err != nil {
			r.fail(reason.ProtocolError, "bad Response Topic: %v", err) // [MQTT-3.3.2-14]
		}
	}
}

func (p *Properties) set(prop property) {
	p.present |= 1 << prop.id
	if carriedProperties.has(prop.id) {
		p.Carried = append(p.Carried, prop.encoded...)
	}
	switch prop.id {
	case propMessageExpiry:
		p.MessageExpiry = prop.number
	case propSessionExpiry:
		p.SessionExpiry = prop.number
	case propWillDelay:
		p.WillDelay = prop.number
	case propSubscriptionID:
		p.SubscriptionID = prop.number
	case propMaximumPacketSize:
		p.MaximumPacketSize = prop.number
	case propReceiveMaximum:
		p.ReceiveMaximum = uint16(prop.number)
	case propTopicAliasMaximum:
		p.TopicAliasMaximum = uint16(prop.number)
	case propTopicAlias:
		p.TopicAlias = uint16(prop.number)
	case propRequestProblem:
		p.NoProblemInfo = prop.number == 0
	}
}
