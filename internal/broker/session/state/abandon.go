package state

import "slices"

// Abandon gives up all deliveries, for a queue that is being emptied and whose next record would have the number tail.
// It returns the number from which the queue must go on. The queue must then add one record, of any content, for each
// slot that remains.
//
// Slots remain from the first QoS 2 delivery on. The client may hold its packet identifier, and would take a later
// message with the same one for a repeat, so it must still be released. The new numbers give the same identifiers.
func (w *Window) Abandon(tail uint64) (next uint64) {
	slots := w.Slots()
	kept := slices.IndexFunc(slots, func(slot Slot) bool { return slot.Step >= AwaitPubrec })
	if kept < 0 {
		kept = len(slots)
	}
	next = w.first + uint64(kept)
	if next < tail {
		next += (tail - next + packetIDs - 1) / packetIDs * packetIDs
	}
	*w = Window{first: next}
	for _, slot := range slots[kept:] {
		step := Done
		if slot.Step >= AwaitPubrec {
			step = AwaitPubcomp
		}
		w.slots = append(w.slots, Slot{Step: step})
	}
	return next
}
