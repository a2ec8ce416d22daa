package queue

import "github.com/waybill-broker/waybill/internal/store"

// Clear removes all records, finished or not. The next record to be added gets the number next, which is at least Tail.
func (q *Queue) Clear(batch *store.Batch, next uint64) {
	q.set.records -= int64(q.Len())
	q.set.bytes -= q.Backpressure.Used()
	q.Backpressure.Remove(q.Backpressure.Used())
	if q.stored > q.trimmed {
		batch.DeleteRange(q.id.recordKey(0), q.id.recordKey(q.tail))
	}
	q.head, q.tail, q.trimmed, q.stored = next, next, next, next
	q.unwritten, q.finished = nil, 0
	q.Rewind()
	q.SaveState(batch)
}
