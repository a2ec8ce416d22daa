package queue

// This file writes the changes to queues into the batch, once for each commit.

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// spareBuffers is how many write buffers a Writer keeps between commits.
	spareBuffers = 64
	// reportBytes is how much a Writer gathers before it adds that to the size of the batch.
	reportBytes = 16 << 10
)

// Writer collects the changes that one goroutine makes to queues, until the next commit writes them.
type Writer struct {
	set   *Set
	batch *store.Batch

	records, bytes int64 // what it has added to all queues, less what it has removed
	unreported     int
	scheduled      bool // commit will be called
	queues         []*Queue
	bodies         []*bodyCount
	spare          [][]byte
}

// NewWriter makes a Writer, before others use the Set.
func (s *Set) NewWriter() *Writer {
	w := &Writer{set: s}
	s.writers = append(s.writers, w)
	return w
}

// Use gives the Writer the open batch. Call it each time that the store's lock has been taken.
func (w *Writer) Use(batch *store.Batch) { w.batch = batch }

func (w *Writer) schedule() {
	if !w.scheduled {
		w.scheduled = true
		w.batch.BeforeCommit(w.commit)
	}
}

func (w *Writer) commit(batch *store.Batch) {
	for _, q := range w.queues {
		q.commit(w)
	}
	for _, body := range w.bodies {
		w.set.commitBody(batch, body)
	}
	clear(w.queues)
	clear(w.bodies)
	w.queues, w.bodies, w.unreported, w.scheduled = w.queues[:0], w.bodies[:0], 0, false
}

func (w *Writer) getBuffer() []byte {
	if len(w.spare) == 0 {
		return nil
	}
	b := w.spare[len(w.spare)-1]
	w.spare = w.spare[:len(w.spare)-1]
	return b
}

func (w *Writer) putBuffer(b []byte) {
	if len(w.spare) < spareBuffers && cap(b) <= 2*valueBytes {
		w.spare = append(w.spare, b[:0])
	}
}

// write adds the last record to the value that the next commit stores.
func (q *Queue) write(w *Writer, rec Record) {
	if rec.Body != nil {
		q.hasBodies = true
		w.storeBody(rec.Body)
	}
	if len(q.unwritten) == 0 {
		if q.unwritten == nil {
			q.unwritten = w.getBuffer()
		}
		q.unwritten = binary.AppendUvarint(q.unwritten, q.tail-1)
		q.schedule(w)
	}
	q.unwritten = rec.appendStored(q.unwritten)
	if len(q.unwritten) >= valueBytes {
		q.writeRecords(w)
		return
	}
	w.unreported += len(rec.Data)
	if w.unreported >= reportBytes {
		w.batch.AddPending(w.unreported)
		w.unreported = 0
	}
}

func (q *Queue) schedule(w *Writer) {
	if !q.dirty {
		q.dirty = true
		w.queues = append(w.queues, q)
		w.schedule()
	}
}

func (q *Queue) commit(w *Writer) {
	q.dirty = false
	if q.deleted {
		return
	}
	if len(q.unwritten) > 0 {
		q.writeRecords(w)
	}
	if q.finished >= trimBytes {
		// A value is keyed by its last record, so one that is only partly finished stays.
		w.batch.DeleteRange(q.id.recordKey(q.trimmed), q.id.recordKey(q.head))
		q.trimmed, q.finished = q.head, 0
	}
	if q.id.Durable() {
		value := binary.AppendUvarint(w.getBuffer(), q.head)
		value = binary.AppendUvarint(binary.AppendUvarint(value, q.tail), uint64(q.Backpressure.Used()))
		if q.State != nil {
			value = q.State(value)
		}
		w.batch.Set(q.id.cursorKey(), value)
		w.putBuffer(value)
	}
}

// smallValue is the largest write buffer that a queue keeps for itself. A wide fan-out needs more than a Writer has.
const smallValue = 64

func (q *Queue) writeRecords(w *Writer) {
	w.batch.Set(q.id.recordKey(q.tail-1), q.unwritten)
	q.stored, q.writtenIn = q.tail, w.batch.Number()
	if cap(q.unwritten) <= smallValue {
		q.unwritten = q.unwritten[:0]
		return
	}
	w.putBuffer(q.unwritten)
	q.unwritten = nil
}
