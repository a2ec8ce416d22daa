package probe

// The packets in which a client differs from a broker, on Paho's codecs. PUBLISH and its
// acknowledgements look the same in both directions, and come from package packet.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

const (
	keepAlive = 60 // seconds

	// sessionExpiry, in seconds, is how long an MQTT 5 session outlives a probe that was killed.
	sessionExpiry = 300

	// maxPacket is the most that we take from a broker. Others may publish on a topic that the user chose.
	maxPacket = 16 << 20
)

// hello is what a CONNECT says.
type hello struct {
	version        packet.Version
	clientID       string
	user, password string
	persistent     bool
}

func (h hello) encode() []byte {
	var out bytes.Buffer // cannot fail
	if h.version == packet.V5 {
		connect := v5.Connect{
			ProtocolName: "MQTT", ProtocolVersion: byte(h.version), ClientID: h.clientID, KeepAlive: keepAlive, CleanStart: !h.persistent,
			UsernameFlag: h.user != "", Username: h.user, PasswordFlag: h.password != "", Password: []byte(h.password),
			Properties: &v5.Properties{},
		}
		if h.persistent {
			connect.Properties.SessionExpiryInterval = new(uint32(sessionExpiry))
		}
		_, _ = connect.WriteTo(&out)
		return out.Bytes()
	}
	connect := v3.ConnectPacket{
		FixedHeader:  v3.FixedHeader{MessageType: v3.Connect},
		ProtocolName: "MQTT", ProtocolVersion: byte(h.version), ClientIdentifier: h.clientID, Keepalive: keepAlive, CleanSession: !h.persistent,
		UsernameFlag: h.user != "", Username: h.user, PasswordFlag: h.user != "" && h.password != "", Password: []byte(h.password),
	}
	_ = connect.Write(&out)
	return out.Bytes()
}

func encodeSubscribe(v packet.Version, filter string, qos byte) []byte {
	var out bytes.Buffer // cannot fail
	if v == packet.V5 {
		subscribe := v5.Subscribe{PacketID: 1, Properties: &v5.Properties{}, Subscriptions: []v5.SubOptions{{Topic: filter, QoS: qos}}}
		_, _ = subscribe.WriteTo(&out)
		return out.Bytes()
	}
	subscribe := v3.SubscribePacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Subscribe, Qos: 1}, MessageID: 1, Topics: []string{filter}, Qoss: []byte{qos},
	}
	_ = subscribe.Write(&out)
	return out.Bytes()
}

// encodeBare encodes a packet that has no body.
func encodeBare(t packet.Type) []byte { return []byte{byte(t) << 4, 0} }

// welcome is what a CONNACK says, with the standard's defaults for what it leaves out.
type welcome struct {
	verdict        verdict
	sessionPresent bool
	maxQoS         byte
	maxPacket      uint32
	receiveMaximum uint16
	aliases        uint16
	keepAlive      uint16
}

func decodeWelcome(f packet.Frame, v packet.Version) (welcome, error) {
	w := welcome{maxQoS: 2, maxPacket: packet.MaxSize, receiveMaximum: maxInFlight, keepAlive: keepAlive}
	if len(f.Body) == 2 { // also from an older broker that was spoken to in MQTT 5
		w.sessionPresent, w.verdict.reason = f.Body[0]&1 != 0, reasonOfReturnCode(f.Body[1])
		return w, nil
	}
	connack := v5.Connack{Properties: &v5.Properties{}}
	if v != packet.V5 || connack.Unpack(bytes.NewBuffer(f.Body)) != nil {
		return w, errors.New("the broker sent a malformed CONNACK")
	}
	props := connack.Properties
	w.sessionPresent, w.verdict = connack.SessionPresent, verdict{reason.Code(connack.ReasonCode), props.ReasonString}
	w.maxQoS = valueOr(props.MaximumQOS, w.maxQoS)
	w.maxPacket = valueOr(props.MaximumPacketSize, w.maxPacket)
	w.receiveMaximum = max(1, valueOr(props.ReceiveMaximum, w.receiveMaximum))
	w.aliases = valueOr(props.TopicAliasMaximum, 0)
	w.keepAlive = cmp.Or(valueOr(props.ServerKeepAlive, 0), w.keepAlive)
	return w, nil
}

func valueOr[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}

// reasonOfReturnCode translates MQTT 3.1.1, section 3.2.2.3.
func reasonOfReturnCode(code byte) reason.Code {
	reasons := []reason.Code{reason.Success, reason.UnsupportedProtocolVersion, reason.ClientIDNotValid,
		reason.ServerUnavailable, reason.BadUserNameOrPassword, reason.NotAuthorized}
	if int(code) < len(reasons) {
		return reasons[code]
	}
	return max(reason.Code(code), reason.UnspecifiedError)
}

// decodeSuback returns a verdict whose reason, unless it is a failure, is the granted QoS.
func decodeSuback(f packet.Frame, v packet.Version) (verdict, error) {
	suback := v5.Suback{Properties: &v5.Properties{}}
	switch {
	case v != packet.V5 && len(f.Body) == 3:
		return verdict{reason: reason.Code(f.Body[2])}, nil
	case v == packet.V5 && suback.Unpack(bytes.NewBuffer(f.Body)) == nil && len(suback.Reasons) == 1:
		return verdict{reason.Code(suback.Reasons[0]), suback.Properties.ReasonString}, nil
	}
	return verdict{}, errors.New("the broker sent a malformed SUBACK")
}

// decodeVerdict reads the reason code and properties that end an MQTT 5 acknowledgement, and make up a DISCONNECT.
func decodeVerdict(tail []byte) verdict {
	disconnect := v5.Disconnect{Properties: &v5.Properties{}}
	_ = disconnect.Unpack(bytes.NewBuffer(tail)) // What it could read is still the best account there is.
	return verdict{reason.Code(disconnect.ReasonCode), disconnect.Properties.ReasonString}
}

// verdict is a broker's reason code, and its own words if it gave any.
type verdict struct {
	reason reason.Code
	detail string
}

func (v verdict) String() string {
	text, known := map[reason.Code]string{
		reason.UnspecifiedError:           "no reason given",
		reason.UnsupportedProtocolVersion: "unsupported protocol version",
		reason.ClientIDNotValid:           "client id not valid",
		reason.BadUserNameOrPassword:      "bad user name or password",
		reason.NotAuthorized:              "not authorised",
		reason.ServerUnavailable:          "server unavailable",
		reason.ServerBusy:                 "server busy",
		reason.ServerShuttingDown:         "server shutting down",
		reason.PacketTooLarge:             "packet too large",
		reason.QuotaExceeded:              "quota exceeded",
	}[v.reason]
	if !known {
		text = fmt.Sprintf("reason code 0x%02X", byte(v.reason))
	}
	if v.detail != "" {
		text += fmt.Sprintf(", %.200q", v.detail)
	}
	return text
}

// readFrame returns the next packet and its size on the wire. It reads nothing beyond it.
func readFrame(r io.Reader) (packet.Frame, int, error) {
	var b []byte
	for {
		frame, size, err := packet.Split(b, maxPacket)
		if err != nil {
			return frame, 0, fmt.Errorf("the broker sent a packet that is malformed or over %d MiB", maxPacket>>20)
		}
		if size <= len(b) {
			return frame, size, nil
		}
		held := len(b)
		b = append(b, make([]byte, size-held)...)
		if _, err := io.ReadFull(r, b[held:]); err != nil {
			return frame, 0, err
		}
	}
}
