// Package state holds the delivery state of a session, and its stored forms. It is pure.
package state

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	packetIDs = 65535
	// maxSlots is how far deliveries may run ahead of the oldest one that is not finished.
	maxSlots = 16384
)

// Step is what a delivery waits for.
type Step byte

// The steps. Their numbers are stored.
const (
	Done Step = iota
	AwaitPuback
	AwaitPubrec
	AwaitPubcomp
)

// Slot is one QoS 1 or 2 delivery that has begun.
type Slot struct {
	Message mqtt.MessageID
	Shared  *Entry // kept for a QoS 1 delivery of a shared subscription, so that another member can take it over
	Size    uint32 // of its record in the queue
	Step    Step
}

// Window follows the deliveries to one client. Slot i belongs to the i-th unfinished record of the session's queue,
// and a record's number decides its packet identifier. So a restart needs only the steps to resume with the same ids.
//
// On each connection the records are taken from the queue again in order. Until its record is taken, a slot that was
// restored has only its Step.
type Window struct {
	slots []Slot // slots[start] is record first
	start int
	first uint64
	taken int // slots whose record was taken on this connection
	open  int // those of them that are not Done
}

// Len is the number of slots.
func (w *Window) Len() int { return len(w.slots) - w.start }

// Slots returns all slots, oldest first.
func (w *Window) Slots() []Slot { return w.slots[w.start:] }

// InFlight is the number of deliveries that wait for the client on this connection.
func (w *Window) InFlight() int { return w.open }

// HasRoom reports whether another record may be taken, for a client with this Receive Maximum.
func (w *Window) HasRoom(receiveMaximum int) bool {
	return w.open < receiveMaximum && w.taken < maxSlots
}

// ResumesWithoutPublish reports whether the next record is a delivery that is past its PUBLISH. Receive Maximum must
// not delay its PUBREL [MQTT-3.3.4-10].
func (w *Window) ResumesWithoutPublish() bool {
	if w.taken == w.Len() {
		return false
	}
	step := w.slots[w.start+w.taken].Step
	return step == AwaitPubcomp || step == Done
}

// Take returns the slot and the packet identifier for the next record. If again is set, the delivery began on an
// earlier connection and keeps its Step. Otherwise it starts at the first step of its QoS, which for QoS 0 is Done.
func (w *Window) Take(qos byte) (slot *Slot, id uint16, again bool) {
	if again = w.taken < w.Len(); !again {
		if len(w.slots) == cap(w.slots) && w.start >= len(w.slots)/2 {
			w.compact()
		}
		w.slots = append(w.slots, Slot{Step: Step(qos)})
	}
	slot = &w.slots[w.start+w.taken]
	id = uint16((w.first+uint64(w.taken))%packetIDs + 1)
	w.taken++
	if slot.Step != Done {
		w.open++
	}
	return slot, id, again
}

func (w *Window) compact() {
	n := copy(w.slots, w.slots[w.start:])
	clear(w.slots[n:])
	w.slots, w.start = w.slots[:n], 0
}

func (w *Window) index(id uint16) int {
	return int((uint64(id) - 1 + packetIDs - w.first%packetIDs) % packetIDs)
}

// Find returns the unfinished slot with this packet identifier, or nil.
func (w *Window) Find(id uint16) *Slot {
	if i := w.index(id); i < w.Len() && w.slots[w.start+i].Step != Done {
		return &w.slots[w.start+i]
	}
	return nil
}

// Finish ends the delivery that Find found or Take began.
func (w *Window) Finish(id uint16) {
	i := w.index(id)
	slot := &w.slots[w.start+i]
	if i < w.taken && slot.Step != Done {
		w.open--
	}
	slot.Step, slot.Shared = Done, nil
}

// Advance removes the finished slots at the front whose records were taken, and counts them and their bytes.
func (w *Window) Advance() (records int, bytes int64) {
	for records < w.taken && w.slots[w.start+records].Step == Done {
		bytes += int64(w.slots[w.start+records].Size)
		records++
	}
	w.first += uint64(records)
	w.taken -= records
	w.start += records
	if w.start == len(w.slots) {
		w.slots, w.start = w.slots[:0], 0
	}
	return records, bytes
}

// Rewind prepares for a new connection. Until the next Take, a slot may be set to Done directly.
func (w *Window) Rewind() {
	w.taken, w.open = 0, 0
	if w.Len() == 0 {
		w.slots = nil
	}
}

// Append appends the steps as runs of count<<2|step (uvarint), and then a 0.
func (w *Window) Append(b []byte) []byte {
	for slots := w.Slots(); len(slots) > 0; {
		n := 1
		for n < len(slots) && slots[n].Step == slots[0].Step {
			n++
		}
		b = binary.AppendUvarint(b, uint64(n)<<2|uint64(slots[0].Step))
		slots = slots[n:]
	}
	return append(b, 0)
}

// Restore reads what Append wrote, for a queue whose first unfinished record has this number.
func (w *Window) Restore(r *record.Reader, first uint64) {
	*w = Window{first: first}
	for run := r.Uvarint(); run != 0; run = r.Uvarint() {
		if run>>2 > uint64(maxSlots-len(w.slots)) {
			r.Fail()
			return
		}
		for range run >> 2 {
			w.slots = append(w.slots, Slot{Step: Step(run & 3)})
		}
	}
}
