package gateway

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
)

// cursor is how far one subscription's replay has got. It first lists what stood when the log ended at seq, which
// is the assets or the open asks, and then follows the log from there until it meets the relay. Whatever changed
// after seq is left out of the list, because following the log brings it.
//
// A persistent session stores it:
//
//	version 1 | listing 0 or 1 | network | seq, uvarint | last asset | last ask, uvarint
type cursor struct {
	network string
	seq     uint64
	listing bool
	asset   string // the id that the list of assets has reached
	ask     uint64 // the seq that the list of open asks has reached
}

const cursorVersion = 1

func (c cursor) encode() []byte {
	b := []byte{cursorVersion, 0}
	if c.listing {
		b[1] = 1
	}
	b = binary.AppendUvarint(record.AppendBytes(b, c.network), c.seq)
	return binary.AppendUvarint(record.AppendBytes(b, c.asset), c.ask)
}

// decodeCursor starts again at the first event if the node has since joined another network.
func decodeCursor(b []byte, network string) (c cursor, err error) {
	r := record.NewReader(b)
	if r.Byte() != cursorVersion {
		r.Fail()
	}
	c.listing, c.network, c.seq, c.asset, c.ask = r.Byte() == 1, r.Text(), r.Uvarint(), r.Text(), r.Uvarint()
	if c.network != network {
		c = cursor{network: network}
	}
	return c, r.End()
}
