// Package packet is the broker's side of the MQTT 3.1, 3.1.1 and 5 codec: it decodes what clients send and encodes
// what a server sends. Section numbers are those of the MQTT 5 standard.
//
// Decoders take a whole packet's body and point into it. They allocate nothing by a length that a client declares.
// Encoders append to a buffer. Every decoding error is an *Error.
package packet

import "github.com/waybill-broker/waybill/internal/mqtt/reason"

// Version is the protocol level of a CONNECT.
type Version byte

// The versions that we speak.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

func (v Version) String() string {
	switch v {
	case V31:
		return "3.1"
	case V311:
		return "3.1.1"
	default:
		return "5"
	}
}

// Type is a control packet type (section 2.1.2).
type Type byte

// The control packet types.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

// MaxSize is the size of the largest packet that MQTT can frame.
const MaxSize = 5 + 1<<28 - 1

// MaxAnnouncedSize is the highest Maximum Packet Size that a CONNACK states. It is the highest Remaining Length, and
// clients such as Paho Python reject more.
const MaxAnnouncedSize = 1<<28 - 1

// Frame is a packet's first byte and its body.
type Frame struct {
	First byte
	Body  []byte
}

// Type is the packet's type.
func (f Frame) Type() Type { return Type(f.First >> 4) }

// Split takes the first packet from b. size is that packet's whole size. If size is more than len(b) the packet is
// incomplete, and size is how much is known to be needed. A packet over maxSize is an error as soon as its header is in.
func Split(b []byte, maxSize int) (f Frame, size int, err error) {
	if len(b) < 2 {
		return f, 2, nil
	}
	length, lengthSize := int(b[1]), 1
	if length >= 0x80 {
		// Some 3.1.1 libraries always write a long length, which that standard does not forbid.
		if length, lengthSize = readVarint(b[1:]); lengthSize < 0 {
			return f, 0, newError(reason.MalformedPacket, "the packet's length runs over four bytes")
		}
		if lengthSize == 0 {
			return f, len(b) + 1, nil
		}
	}
	size = 1 + lengthSize + length
	if size > maxSize {
		return f, 0, newError(reason.PacketTooLarge,
			"a packet of %d bytes is over the limit of %d; send less, or raise limits.max_packet_size", size, maxSize)
	}
	if size <= len(b) {
		f = Frame{b[0], b[1+lengthSize : size : size]}
	}
	return f, size, nil
}

// CheckLength refuses an MQTT 5 packet whose Remaining Length takes more bytes than it needs [MQTT-1.5.5-1].
// size is what Split returned.
func (f Frame) CheckLength(size int, v Version) error {
	if v == V5 && size != frameSize(len(f.Body)) {
		return newError(reason.MalformedPacket, "the packet's length is written in more bytes than it needs")
	}
	return nil
}

// open starts to read a packet whose flags are fixed by its type.
func (f Frame) open(v Version) reader {
	r := reader{b: f.Body}
	f.checkFlags(&r, v)
	return r
}

// checkFlags checks the reserved flags of the fixed header [MQTT-2.1.3-1]. MQTT 3.1 reserves none of them.
func (f Frame) checkFlags(r *reader, v Version) {
	flags, want := f.First&0x0f, byte(0)
	if t := f.Type(); t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		want = 2
	}
	if flags != want && v != V31 {
		r.fail(reason.MalformedPacket, "the reserved flags of packet type %d are wrong", f.Type())
	}
}

// appendFrame appends a packet whose body is known.
func appendFrame(b []byte, t Type, body []byte) []byte {
	return append(appendVarint(append(b, byte(t)<<4), len(body)), body...)
}

// frameSize is the size of a packet with a body of this length.
func frameSize(length int) int { return 1 + varintSize(length) + length }
