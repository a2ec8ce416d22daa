package packet

import (
	"encoding/binary"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// maxDetail bounds a Reason String, which may quote a client's input.
const maxDetail = 1024

// Peer is what a client's CONNECT said about the packets that it can take.
type Peer struct {
	Version       Version
	MaxSize       int
	NoProblemInfo bool
}

// Peer is what this CONNECT says about the packets that its sender can take.
func (c *Connect) Peer() Peer {
	peer := Peer{Version: c.Version, MaxSize: MaxSize, NoProblemInfo: c.Props.NoProblemInfo}
	if size := c.Props.MaximumPacketSize; size != 0 && size < MaxSize {
		peer.MaxSize = int(size)
	}
	return peer
}

// appendExplained appends an MQTT 5 packet of head, properties and tail. It adds detail as the Reason String, unless
// the client asked for none [MQTT-3.1.2-29] or the packet would be too large for it [MQTT-3.4.2-2]. If it is too
// large even so, props are left out as well.
func (p Peer) appendExplained(b []byte, t Type, head, props []byte, detail string, tail []byte) []byte {
	if p.NoProblemInfo && t != TypeConnack && t != TypeDisconnect {
		detail = ""
	}
	explained := appendTextProperty(props, propReasonString, printable(detail))
	switch fixed := len(head) + len(tail); {
	case p.fits(fixed, explained):
		props = explained
	case !p.fits(fixed, props):
		props = nil
	}
	body := append(appendVarint(head, len(props)), props...)
	return appendFrame(b, t, append(body, tail...))
}

// fits reports whether the client takes an MQTT 5 packet of these properties and this many other bytes [MQTT-3.1.2-24].
func (p Peer) fits(fixed int, props []byte) bool {
	return frameSize(fixed+varintSize(len(props))+len(props)) <= p.MaxSize
}

// printable cuts a text to maxDetail and makes it a string that every client accepts (section 1.5.4).
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if topic.IsDisallowed(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(s[:min(len(s), maxDetail)], "?"))
}

func appendTextProperty(b []byte, id propertyID, s string) []byte {
	if s == "" {
		return b
	}
	return appendString(append(b, byte(id)), s)
}

func appendShortProperty(b []byte, id propertyID, n uint16) []byte {
	if n == 0 {
		return b
	}
	return binary.BigEndian.AppendUint16(append(b, byte(id)), n)
}
