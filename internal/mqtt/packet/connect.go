package packet

// This file has the packets that open, keep alive and close a connection.

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Connect is a CONNECT packet (section 3.1).
type Connect struct {
	Version    Version
	Bridge     bool // it is a Mosquitto that bridges to this node
	CleanStart bool
	KeepAlive  uint16
	Props      Properties
	ClientID   string
	Will       *Will
	User       string
	Password   []byte // nil if there is none
}

// Will is the will in a CONNECT.
type Will struct {
	Topic   string
	Payload []byte
	QoS     byte
	Retain  bool
	Props   Properties
}

// bridgeBit in the protocol level is Mosquitto's, from before MQTT 5 had options for the same.
const bridgeBit = 0x80

const (
	connectReserved   = 0x01
	connectCleanStart = 0x02
	connectWill       = 0x04
	connectWillQoS    = 0x18
	connectWillRetain = 0x20
	connectPassword   = 0x40
	connectUser       = 0x80
)

// Decode reads a CONNECT. After an error, Version is the one in which to answer, or 0 if this is not MQTT.
func (c *Connect) Decode(f Frame) error {
	r := reader{b: f.Body}
	*c = Connect{}
	c.decodeVersion(&r)
	f.checkFlags(&r, c.Version)
	flags := r.byte()
	if c.Version == V31 {
		flags = withoutUnusedFlags(flags)
	}
	checkConnectFlags(&r, flags)
	c.CleanStart, c.KeepAlive = flags&connectCleanStart != 0, r.uint16()
	if c.Version == V5 {
		r.properties(&c.Props, connectProperties, nil)
	}
	c.ClientID = string(r.text())
	if flags&connectWill != 0 {
		c.Will = &Will{QoS: flags & connectWillQoS >> 3, Retain: flags&connectWillRetain != 0}
		if c.Version == V5 {
			r.properties(&c.Will.Props, willProperties, nil)
		}
		c.Will.Topic, c.Will.Payload = string(r.text()), r.binary()
		if err := topic.CheckName(c.Will.Topic); err != nil {
			r.fail(reason.TopicNameInvalid, "bad will topic: %v", err)
		}
	}
	// In MQTT 3.1 the packet may end before a user name or a password whose flag is set (its section 3.1).
	present := func(flag byte) bool { return flags&flag != 0 && (c.Version != V31 || len(r.b) > 0) }
	if present(connectUser) {
		c.User = string(r.text())
	}
	if present(connectPassword) {
		if c.Version != V5 && flags&connectUser == 0 {
			r.fail(reason.MalformedPacket, "before MQTT 5, a password needs a user name")
		}
		c.Password = r.binary()
	}
	return r.end()
}

// withoutUnusedFlags clears the connect flags that mean nothing in MQTT 3.1, where they need not be 0.
func withoutUnusedFlags(flags byte) byte {
	if flags&connectWill == 0 {
		flags &^= connectWillQoS | connectWillRetain
	}
	return flags &^ connectReserved
}

func (c *Connect) decodeVersion(r *reader) {
	name, level := string(r.binary()), Version(r.byte())
	if level == V31|bridgeBit || level == V311|bridgeBit {
		c.Bridge, level = true, level&^bridgeBit
	}
	switch {
	case name == "MQTT" && (level == V311 || level == V5), name == "MQIsdp" && level == V31:
		c.Version = level
	case name == "MQTT" || name == "MQIsdp":
		c.Version = V311 // The oldest form of CONNACK is the one that every client can read.
		r.fail(reason.UnsupportedProtocolVersion, "protocol level %d is not supported; use MQTT 3.1, 3.1.1 or 5", level)
	default:
		r.fail(reason.MalformedPacket, "the protocol name is not MQTT")
	}
}

func checkConnectFlags(r *reader, flags byte) {
	switch {
	case flags&connectReserved != 0:
		r.fail(reason.MalformedPacket, "the reserved flag of CONNECT is set") // [MQTT-3.1.2-3]
	case flags&connectWillQoS == connectWillQoS:
		r.fail(reason.MalformedPacket, "a will cannot have QoS 3") // [MQTT-3.1.2-12]
	case flags&connectWill == 0 && flags&(connectWillQoS|connectWillRetain) != 0:
		r.fail(reason.MalformedPacket, "CONNECT has will flags but no will") // [MQTT-3.1.2-11, -13]
	}
}

// Connack is a CONNACK packet (section 3.2). Fields that are zero are left out.
type Connack struct {
	SessionPresent    bool
	Reason            reason.Code
	Detail            string
	AssignedClientID  string
	ServerReference   string
	Via               string // see ViaProperty
	ServerKeepAlive   uint16
	ReceiveMaximum    uint16
	TopicAliasMaximum uint16
	MaximumPacketSize uint32
	SessionExpiry     uint32 // 0 leaves it as the client has asked
}

// Append encodes the packet. Before MQTT 5, a reason becomes the nearest return code.
func (c *Connack) Append(b []byte, peer Peer) []byte {
	body := []byte{0, byte(c.Reason)}
	if c.SessionPresent && peer.Version != V31 {
		body[0] = 1
	}
	if peer.Version != V5 {
		body[1] = returnCode(c.Reason)
		return appendFrame(b, TypeConnack, body)
	}
	return peer.appendExplained(b, TypeConnack, body, c.properties(), c.Detail, nil)
}

// Fit leaves out the limits that the server need not state, until the packet is within the client's Maximum Packet
// Size [MQTT-3.1.2-24]. It reports false if what must be stated is still too much.
func (c *Connack) Fit(peer Peer) bool {
	fits := func() bool { return peer.fits(2, c.properties()) }
	if !fits() {
		c.TopicAliasMaximum = 0
	}
	if !fits() {
		c.SessionExpiry = 0
	}
	if !fits() {
		c.ReceiveMaximum = 0
	}
	if !fits() {
		c.MaximumPacketSize = 0
	}
	return fits()
}

func (c *Connack) properties() []byte {
	props := appendTextProperty(nil, propAssignedClientID, c.AssignedClientID)
	props = appendTextProperty(props, propServerReference, printable(c.ServerReference))
	props = appendShortProperty(props, propServerKeepAlive, c.ServerKeepAlive)
	props = appendShortProperty(props, propReceiveMaximum, c.ReceiveMaximum)
	props = appendShortProperty(props, propTopicAliasMaximum, c.TopicAliasMaximum)
	if c.Via != "" {
		props = Carried(props).WithUser(ViaProperty, c.Via)
	}
	if c.SessionExpiry != 0 {
		props = binary.BigEndian.AppendUint32(append(props, byte(propSessionExpiry)), c.SessionExpiry)
	}
	if c.MaximumPacketSize != 0 {
		props = binary.BigEndian.AppendUint32(append(props, byte(propMaximumPacketSize)), c.MaximumPacketSize)
	}
	return props
}

// returnCode is the code of MQTT 3.1.1, section 3.2.2.3.
func returnCode(r reason.Code) byte {
	switch r {
	case reason.Success:
		return 0
	case reason.UnsupportedProtocolVersion:
		return 1
	case reason.ClientIDNotValid:
		return 2
	case reason.BadUserNameOrPassword:
		return 4
	case reason.NotAuthorized, reason.Banned:
		return 5
	default:
		return 3 // Server unavailable: the only one that tells a client to try again.
	}
}

// Disconnect is a DISCONNECT packet (section 3.14).
type Disconnect struct {
	Reason          reason.Code
	Detail          string     // to a client
	ServerReference string     // to a client
	Props           Properties // from a client
}

// Decode reads a DISCONNECT.
func (d *Disconnect) Decode(f Frame, v Version) error {
	r := f.open(v)
	*d = Disconnect{}
	if v == V5 {
		d.Reason = r.optionalTail(TypeDisconnect, &d.Props, disconnectProperties)
	}
	return r.end()
}

// Append encodes the packet. Before MQTT 5 a server sends none, so nothing is appended.
func (d *Disconnect) Append(b []byte, peer Peer) []byte {
	if peer.Version != V5 {
		return b
	}
	props := appendTextProperty(nil, propServerReference, printable(d.ServerReference))
	return peer.appendExplained(b, TypeDisconnect, []byte{byte(d.Reason)}, props, d.Detail, nil)
}

// DecodePingreq checks a PINGREQ.
func DecodePingreq(f Frame, v Version) error {
	r := f.open(v)
	return r.end()
}

// AppendPingresp encodes a PINGRESP.
func AppendPingresp(b []byte) []byte { return appendFrame(b, TypePingresp, nil) }
