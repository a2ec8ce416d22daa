package queue

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// write adds the last record to the value that the next commit stores.
func (q *Queue) write(batch *store.Batch, rec []byte) {
	if q.unwritten == nil {
		q.unwritten = binary.AppendUvarint(q.set.borrow(), q.tail-1)
		q.schedule(batch)
	}
	q.unwritten = record.AppendBytes(q.unwritten, rec)
	if len(q.unwritten) >= valueBytes {
		q.writeRecords(batch)
	} else {
		batch.AddPending(len(rec))
	}
}

func (q *Queue) schedule(batch *store.Batch) {
	if !q.dirty {
		q.dirty = true
		if len(q.set.dirty) == 0 {
			batch.BeforeCommit(q.set.commit)
		}
		q.set.dirty = append(q.set.dirty, q)
	}
}

func (q *Queue) commit(batch *store.Batch) {
	q.dirty = false
	if q.deleted {
		return
	}
	if q.unwritten != nil {
		q.writeRecords(batch)
	}
	if q.finished >= trimBytes {
		// A value is keyed by its last record, so one that is only partly finished stays.
		batch.DeleteRange(q.id.recordKey(q.trimmed), q.id.recordKey(q.head))
		q.trimmed, q.finished = q.head, 0
	}
	if q.id.Durable() {
		value := binary.AppendUvarint(q.set.borrow(), q.head)
		value = binary.AppendUvarint(binary.AppendUvarint(value, q.tail), uint64(q.Backpressure.Used()))
		if q.State != nil {
			value = q.State(value)
		}
		batch.Set(q.id.cursorKey(), value)
		q.set.giveBack(value)
	}
}

func (q *Queue) writeRecords(batch *store.Batch) {
	batch.Set(q.id.recordKey(q.tail-1), q.unwritten)
	q.set.giveBack(q.unwritten)
	q.unwritten, q.stored = nil, q.tail
}
