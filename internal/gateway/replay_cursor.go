package gateway

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
)

// replayCursor is the position of one subscription's replay. A replay first lists the assets or the open asks as they
// were when the log ended at seq. It then reads the log from seq until it has caught up with the relay. Whatever changed
// after seq is left out of the list, because reading the log delivers it.
//
// A persistent session stores it:
//
//	version 1 | listing 0 or 1 | network | seq, uvarint | last asset | last ask, uvarint
type replayCursor struct {
	network string
	seq     uint64
	listing bool
	asset   string // the id of the last asset that was listed
	ask     uint64 // the seq of the last open ask that was listed
}

const replayCursorVersion = 1

func (c replayCursor) encode() []byte {
	b := []byte{replayCursorVersion, 0}
	if c.listing {
		b[1] = 1
	}
	b = binary.AppendUvarint(record.AppendBytes(b, c.network), c.seq)
	return binary.AppendUvarint(record.AppendBytes(b, c.asset), c.ask)
}

// decodeReplayCursor returns a cursor at the start of the log if the node has since joined another network.
func decodeReplayCursor(b []byte, network string) (c replayCursor, err error) {
	r := record.NewReader(b)
	if r.Byte() != replayCursorVersion {
		r.Fail()
	}
	c.listing, c.network, c.seq, c.asset, c.ask = r.Byte() == 1, r.Text(), r.Uvarint(), r.Text(), r.Uvarint()
	if c.network != network {
		c = replayCursor{network: network}
	}
	return c, r.End()
}
