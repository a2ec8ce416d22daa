package packet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// Error is a packet that breaks the standard. The connection must be closed with Reason (section 4.13).
type Error struct {
	Reason reason.Code
	Detail string
}

func (e *Error) Error() string { return e.Detail }

func newError(code reason.Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// reader takes MQTT's data types (section 1.5) from the front of a packet. After the first error it yields zeros.
type reader struct {
	b   []byte
	err *Error
}

func (r *reader) fail(code reason.Code, format string, args ...any) {
	if r.err == nil {
		r.err = newError(code, format, args...)
	}
	r.b = nil
}

func (r *reader) error() error {
	if r.err != nil {
		return r.err
	}
	return nil
}

// end is error for a packet that must have been read to its last byte.
func (r *reader) end() error {
	if len(r.b) > 0 {
		r.fail(reason.MalformedPacket, "%d bytes follow the packet's last field", len(r.b))
	}
	return r.error()
}

func (r *reader) take(n int) []byte {
	if n > len(r.b) {
		r.fail(reason.MalformedPacket, "a field runs past the end of the packet")
		return nil
	}
	b := r.b[:n:n]
	r.b = r.b[n:]
	return b
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) uint16() uint16 {
	if b := r.take(2); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (r *reader) uint32() uint32 {
	if b := r.take(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (r *reader) varint() int {
	value, size := readVarint(r.b)
	if size != varintSize(value) { // [MQTT-1.5.5-1]
		r.fail(reason.MalformedPacket, "a variable byte integer is cut short or longer than it need be")
		return 0
	}
	r.b = r.b[size:]
	return value
}

func (r *reader) binary() []byte { return r.take(int(r.uint16())) }

// text reads a string, which must be UTF-8 without U+0000 [MQTT-1.5.4-1, -2].
func (r *reader) text() []byte {
	b := r.binary()
	if !IsText(b) {
		r.fail(reason.MalformedPacket, "a string is not UTF-8, or holds a null character")
		return nil
	}
	return b
}

func (r *reader) packetID() uint16 {
	id := r.uint16()
	if id == 0 {
		r.fail(reason.ProtocolError, "a packet identifier cannot be 0") // [MQTT-2.2.1-3]
	}
	return id
}

// IsText reports whether b may be the content of an MQTT string.
func IsText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

// readVarint reads a variable byte integer. size is 0 if b ends before the integer does, and -1 if it is too long.
func readVarint(b []byte) (value, size int) {
	for i, c := range b {
		value |= int(c&0x7f) << (7 * i)
		if c < 0x80 {
			return value, i + 1
		}
		if i == 3 {
			return 0, -1
		}
	}
	return 0, 0
}

func appendVarint(b []byte, n int) []byte {
	for ; n >= 0x80; n >>= 7 {
		b = append(b, byte(n)|0x80)
	}
	return append(b, byte(n))
}

func varintSize(n int) int {
	size := 1
	for ; n >= 0x80; n >>= 7 {
		size++
	}
	return size
}

func appendString[T ~string | ~[]byte](b []byte, s T) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}
