package state

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/waybill-broker/waybill/internal/record"
)

// Received holds the packet identifiers of the QoS 2 messages that were taken from a client and that it has not yet
// released. They are apart from those of the Window.
type Received struct{ ids map[uint16]struct{} }

// Len is their number.
func (r *Received) Len() int { return len(r.ids) }

// Has reports whether a PUBLISH with this identifier is a repeat.
func (r *Received) Has(id uint16) bool {
	_, ok := r.ids[id]
	return ok
}

// Add notes a message that was taken.
func (r *Received) Add(id uint16) {
	if r.ids == nil {
		r.ids = map[uint16]struct{}{}
	}
	r.ids[id] = struct{}{}
}

// Release forgets an identifier, and reports whether it was known.
func (r *Received) Release(id uint16) bool {
	known := r.Has(id)
	delete(r.ids, id)
	return known
}

// Append appends the identifiers in rising order, each as the step from the one before (uvarint), and then a 0.
func (r *Received) Append(b []byte) []byte {
	if len(r.ids) > 0 {
		var last uint16
		for _, id := range slices.Sorted(maps.Keys(r.ids)) {
			b, last = binary.AppendUvarint(b, uint64(id-last)), id
		}
	}
	return append(b, 0)
}

// Restore reads what Append wrote.
func (r *Received) Restore(from *record.Reader) {
	var id uint64
	for step := from.Uvarint(); step != 0; step = from.Uvarint() {
		if step > math.MaxUint16-id {
			from.Fail()
			return
		}
		id += step
		r.Add(uint16(id))
	}
}
