package load

// The few MQTT 3.1.1 packets that the generator speaks.

import "encoding/binary"

// First bytes of packets.
const (
	connectByte    = 0x10
	connackByte    = 0x20
	publishByte    = 0x30
	pubackByte     = 0x40
	subscribeByte  = 0x82
	subackByte     = 0x90
	disconnectByte = 0xe0

	typeMask = 0xf0
	qosMask  = 0x06
)

// keepAlive, in seconds, outlasts any run, so brokers keep their timers and no client has to ping.
const keepAlive = 3600

func appendText(dst []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(s))), s...)
}

func appendPacket(dst []byte, first byte, body []byte) []byte {
	return append(binary.AppendUvarint(append(dst, first), uint64(len(body))), body...)
}

func connectPacket(end Endpoint, clientID string, persistent bool) []byte {
	flags := byte(0x02)
	if persistent {
		flags = 0
	}
	payload := appendText(nil, clientID)
	if end.User != "" {
		flags |= 0xC0
		payload = appendText(appendText(payload, end.User), end.Password)
	}
	body := append(appendText(nil, "MQTT"), 4, flags)
	body = binary.BigEndian.AppendUint16(body, keepAlive)
	return appendPacket(nil, connectByte, append(body, payload...))
}

func subscribePacket(filter string, qos byte) []byte {
	return appendPacket(nil, subscribeByte, append(appendText([]byte{0, 1}, filter), qos))
}

// appendPublish appends a PUBLISH. At QoS 1 its packet id is the two bytes before the payload, left zero.
func appendPublish(dst []byte, topic string, qos byte, payload []byte) []byte {
	idSize := 2 * int(qos)
	dst = binary.AppendUvarint(append(dst, publishByte|qos<<1), uint64(2+len(topic)+idSize+len(payload)))
	dst = append(appendText(dst, topic), make([]byte, idSize)...)
	return append(dst, payload...)
}

// split returns the body of the packet that b starts with, and that packet's size.
// The size is 0 if b holds only a part of it.
func split(b []byte) (body []byte, size int) {
	if len(b) < 2 {
		return nil, 0
	}
	length, width := uint64(b[1]), 1
	if length >= 0x80 {
		if length, width = binary.Uvarint(b[1:]); width <= 0 {
			return nil, 0
		}
	}
	if length > uint64(len(b)-1-width) {
		return nil, 0
	}
	size = 1 + width + int(length)
	return b[1+width : size], size
}

// splitPublish returns a PUBLISH's packet id, which is empty at QoS 0, and its payload.
func splitPublish(first byte, body []byte) (id, payload []byte, ok bool) {
	if len(body) < 2 {
		return nil, nil, false
	}
	start := 2 + int(binary.BigEndian.Uint16(body))
	end := start
	if first&qosMask != 0 {
		end += 2
	}
	if end > len(body) {
		return nil, nil, false
	}
	return body[start:end], body[end:], true
}
