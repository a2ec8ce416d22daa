package packet

import (
	"encoding/binary"
	"strings"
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
// the client asked for none [MQTT-3.1.2-29] or the packet would be too large for it [MQTT-3.4.2-2].
func (p Peer) appendExplained(b []byte, t Type, head, props []byte, detail string, tail []byte) []byte {
	if p.NoProblemInfo && t != TypeConnack && t != TypeDisconnect {
		detail = ""
	}
	explained := appendTextProperty(props, propReasonString, printable(detail))
	if frameSize(len(head)+varintSize(len(explained))+len(explained)+len(tail)) <= p.MaxSize {
		props = explained
	}
	body := append(appendVarint(head, len(props)), props...)
	return appendFrame(b, t, append(body, tail...))
}

// printable cuts a text to maxDetail and makes it a string that every client accepts (section 1.5.4).
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r < 0x20 || r >= 0x7f && r <= 0x9f {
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
