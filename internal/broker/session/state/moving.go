package state

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
)

// Moving is a session on its way to another node, without the messages that wait. Numbers are uvarints.
//
//	version(1 byte, 1)  header(bytes)  received
//	count, then each subscription's text(bytes) and stored form(bytes)
//	count, then each device's name(bytes) and stored form(bytes)
//	first, count, then each delivery's step(1 byte) and entry(bytes)
//
// Its times are dates, not node time.
type Moving struct {
	Header        Header
	Received      Received
	Subscriptions []Named
	Devices       []Named
	First         uint64 // the number of the first delivery's record, which decides the packet identifiers
	InFlight      []InFlight
}

// Named is a stored value with the last part of its key.
type Named struct {
	Name  string
	Value []byte
}

// InFlight is a delivery that has begun. Its entry is left out once it can no longer be sent again.
type InFlight struct {
	Step  Step
	Entry []byte
}

const movingFormat = 1

// Append appends the encoded form.
func (m *Moving) Append(b []byte) []byte {
	b = m.Received.Append(record.AppendBytes(append(b, movingFormat), m.Header.Append(nil)))
	b = appendNamed(appendNamed(b, m.Subscriptions), m.Devices)
	b = binary.AppendUvarint(binary.AppendUvarint(b, m.First), uint64(len(m.InFlight)))
	for _, delivery := range m.InFlight {
		b = record.AppendBytes(append(b, byte(delivery.Step)), delivery.Entry)
	}
	return b
}

func appendNamed(b []byte, list []Named) []byte {
	b = binary.AppendUvarint(b, uint64(len(list)))
	for _, item := range list {
		b = record.AppendBytes(record.AppendBytes(b, item.Name), item.Value)
	}
	return b
}

// Decode reads what Append wrote. The values and the entries point into b.
func (m *Moving) Decode(b []byte) error {
	*m = Moving{}
	r := record.NewReader(b)
	if r.Byte() != movingFormat || m.Header.Decode(r.Bytes()) != nil {
		r.Fail()
	}
	m.Received.Restore(&r)
	m.Subscriptions, m.Devices = readNamed(&r), readNamed(&r)
	m.First = r.Uvarint()
	for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
		delivery := InFlight{Step(r.Byte()), r.Bytes()}
		if delivery.Step > AwaitPubcomp || len(m.InFlight) == maxSlots {
			r.Fail()
		}
		m.InFlight = append(m.InFlight, delivery)
	}
	return r.End()
}

func readNamed(r *record.Reader) (list []Named) {
	for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
		list = append(list, Named{r.Text(), r.Bytes()})
	}
	return list
}

// Window returns the window of a queue that starts with the deliveries in flight. Its first record has the number
// Window.First, which gives the same packet identifiers as on the old node.
func (m *Moving) Window() Window {
	w := Window{first: m.First % packetIDs}
	for _, delivery := range m.InFlight {
		w.slots = append(w.slots, Slot{Step: delivery.Step})
	}
	return w
}

// First is the number of the first slot's record.
func (w *Window) First() uint64 { return w.first }
