package queue

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// write adds the last record to the value that the next commit stores.
func (q *Queue) write(tx *store.Tx, rec []byte) {
	if q.unwritten == nil {
		q.unwritten = binary.AppendUvarint(q.set.borrow(), q.tail-1)
		q.schedule(tx)
	}
	q.unwritten = record.AppendBytes(q.unwritten, rec)
	if len(q.unwritten) >= valueBytes {
		q.writeRecords(tx)
	} else {
		tx.Defer(len(rec))
	}
}

func (q *Queue) schedule(tx *store.Tx) {
	if !q.dirty {
		q.dirty = true
		if len(q.set.dirty) == 0 {
			tx.BeforeCommit(q.set.commit)
		}
		q.set.dirty = append(q.set.dirty, q)
	}
}

func (q *Queue) commit(tx *store.Tx) {
	if q.dirty = false; q.deleted {
		return
	}
	if q.unwritten != nil {
		q.writeRecords(tx)
	}
	if q.finished >= trimBytes {
		// A value is keyed by its last record, so one that is only partly finished stays.
		tx.DeleteRange(q.id.recordKey(q.trimmed), q.id.recordKey(q.head))
		q.trimmed, q.finished = q.head, 0
	}
	if q.id.Durable() {
		value := binary.AppendUvarint(q.set.borrow(), q.head)
		value = binary.AppendUvarint(binary.AppendUvarint(value, q.tail), uint64(q.Gauge.Used()))
		if q.State != nil {
			value = q.State(value)
		}
		tx.Set(q.id.cursorKey(), value)
		q.set.giveBack(value)
	}
}

func (q *Queue) writeRecords(tx *store.Tx) {
	tx.Set(q.id.recordKey(q.tail-1), q.unwritten)
	q.set.giveBack(q.unwritten)
	q.unwritten, q.stored = nil, q.tail
}
