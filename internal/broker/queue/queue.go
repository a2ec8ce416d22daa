// Package queue keeps first-in, first-out queues of records whose backlog lives on disk.
//
// Records are numbered from 0. All that one commit adds to a queue is one value, and finished records are removed
// by range, so the store's work grows with commits and not with messages. Numbers are big-endian.
//
//	'q' id(8) last(8)  ->  first(uvarint), then each record from first to last behind its length (uvarint)
//	'c' id(8)          ->  head(uvarint) tail(uvarint) bytes(uvarint), then what the owner's State appends
//
// The end of a record may be a body that many queues share: see body.go.
//
// A queue that is not durable has the top bit of its id set. It writes only what does not fit its memory, has no
// 'c' value, and is removed at the next start.
//
// A queue's methods need the store's lock. If that is held in shared mode, the queue's owner keeps others out.
package queue

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	cacheBytes = 64 << 10  // of records that Push keeps in memory
	loadBytes  = 256 << 10 // read from disk at a time
	valueBytes = 64 << 10  // where a commit's records are split into another value
	trimBytes  = 1 << 20   // of finished records before they are removed: each range deletion slows reads
)

// Record is the bytes of Data, followed by those of Body if it has one. Data must not start with the byte 0xFF.
type Record struct {
	Data []byte
	Body *Body
}

// Size is what the record counts for against the limit of its queue.
func (r Record) Size() int { return len(r.Data) + len(r.Body.Bytes()) }

// Queue is one queue.
//
//	head <= next <= cached <= tail
//
// Records before head are finished, those before next have been taken, and those from next to cached are in memory.
// Those from cached on are in the store, or will be at the next commit.
type Queue struct {
	// Backpressure counts the bytes from head to tail.
	Backpressure mqtt.Backpressure
	// State appends what the owner stores with each change of a durable queue. It may be nil.
	State func([]byte) []byte

	set                      *Set
	id                       ID
	head, next, cached, tail uint64

	cache     cache
	taken     []takenBody // of the records from head to next
	unwritten []byte      // the value being built, which ends at tail
	trimmed   uint64      // no value ends before this record
	stored    uint64      // no value ends at or after this record
	writtenIn uint64      // the commit of the last value, or 0 if that was in an earlier run
	finished  int64       // bytes between trimmed and head
	load      *Load       // under way
	dirty     bool
	deleted   bool
	hasBodies bool // some record in the store may have one
}

// cache is records in memory, in their stored form and each behind its length.
type cache struct {
	records []byte
	bodies  []*Body // of those that have one
	size    int     // of both
}

func (c *cache) add(rec Record) {
	c.records = rec.appendStored(c.records)
	c.size += rec.Size()
	if rec.Body != nil {
		c.bodies = append(c.bodies, rec.Body)
	}
}

type takenBody struct {
	record uint64
	body   *bodyCount
}

// ID names the queue in the store.
func (q *Queue) ID() ID { return q.id }

// Head is the number of the first record that is not finished.
func (q *Queue) Head() uint64 { return q.head }

// Next is the number of the first record that has not been taken.
func (q *Queue) Next() uint64 { return q.next }

// Tail is the number that the next record to be added gets.
func (q *Queue) Tail() uint64 { return q.tail }

// Len is the number of records that are not finished.
func (q *Queue) Len() int { return int(q.tail - q.head) }

// Waiting is the number of records that have not been taken.
func (q *Queue) Waiting() int { return int(q.tail - q.next) }

// WouldWrite reports whether a Push would go to the disk.
func (q *Queue) WouldWrite() bool { return q.id.Durable() || !q.cacheHasRoom() }

func (q *Queue) cacheHasRoom() bool { return q.cached == q.tail && q.cache.size < cacheBytes }

// Push adds a record. wanted says that someone will soon take it, which makes it worth keeping in memory.
// It reports whether the record was written to the batch.
func (q *Queue) Push(w *Writer, rec Record, wanted bool, now mqtt.Millis) (written bool) {
	keep := wanted && q.cacheHasRoom()
	if keep {
		q.cache.add(rec)
		q.cached++
	}
	q.add(w, rec, rec.Size(), now)
	written = !keep || q.id.Durable()
	if written {
		q.write(w, rec)
	}
	return written
}

// PushTaken adds a record of this size and takes it at once. Nothing may be waiting. For a queue that is not durable,
// rec is empty.
func (q *Queue) PushTaken(w *Writer, rec Record, size int, now mqtt.Millis) {
	if rec.Body != nil {
		q.taken = append(q.taken, takenBody{q.tail, rec.Body.count})
	}
	q.add(w, rec, size, now)
	q.next, q.cached = q.tail, q.tail
	if q.id.Durable() {
		q.write(w, rec)
	}
}

func (q *Queue) add(w *Writer, rec Record, size int, now mqtt.Millis) {
	q.tail++
	q.Backpressure.Add(int64(size), now)
	w.records++
	w.bytes += int64(size)
	if rec.Body != nil {
		w.countReference(rec.Body.count, q.id, 1)
	}
}

// Peek returns the first waiting record, if it is in memory. Its Data is valid until the queue next changes.
func (q *Queue) Peek() (rec Record, ok bool) {
	if q.next == q.cached {
		return rec, false
	}
	rec, _ = q.cache.first()
	return rec, true
}

func (c *cache) first() (rec Record, rest []byte) {
	size, n := binary.Uvarint(c.records)
	rec.Data, rest = c.records[n:n+int(size)], c.records[n+int(size):]
	if _, data, found := cutBodyID(rec.Data); found {
		rec.Data, rec.Body = data, c.bodies[0]
	}
	return rec, rest
}

// Take moves past the record that Peek returned, which stays readable.
func (q *Queue) Take() {
	c := &q.cache
	rec, rest := c.first()
	c.records, c.size = rest, c.size-rec.Size()
	if rec.Body != nil {
		c.bodies[0], c.bodies = nil, c.bodies[1:]
		q.taken = append(q.taken, takenBody{q.next, rec.Body.count})
	}
	q.next++
	if q.next == q.cached {
		*c = cache{}
	}
}

// Finish removes the first records, which have been taken and have this many bytes.
func (q *Queue) Finish(w *Writer, records int, bytes int64) {
	q.head += uint64(records)
	q.Backpressure.Remove(bytes)
	w.records -= int64(records)
	w.bytes -= bytes
	if len(q.taken) > 0 {
		q.releaseBodiesBefore(w, q.head)
	}
	if q.stored > q.trimmed {
		q.finished += bytes
		if q.finished >= trimBytes {
			q.schedule(w)
		}
	}
	q.SaveState(w)
}

func (q *Queue) releaseBodiesBefore(w *Writer, end uint64) {
	n := 0
	for ; n < len(q.taken) && q.taken[n].record < end; n++ {
		w.countReference(q.taken[n].body, q.id, -1)
	}
	clear(q.taken[:n])
	if n == len(q.taken) {
		q.taken = q.taken[:0]
	} else {
		q.taken = q.taken[n:]
	}
}

// Rewind makes all unfinished records of a durable queue wait again, and frees its memory.
func (q *Queue) Rewind() {
	q.next, q.cached, q.cache, q.taken, q.load = q.head, q.head, cache{}, nil, nil
}

// SaveState has a durable queue's position and State stored with this commit.
func (q *Queue) SaveState(w *Writer) {
	if q.id.Durable() {
		q.schedule(w)
	}
}

// Delete removes the queue and all its records. It needs the store's lock to itself.
func (q *Queue) Delete(w *Writer) {
	w.records -= int64(q.Len())
	w.bytes -= q.Backpressure.Used()
	q.Backpressure.Remove(q.Backpressure.Used())
	q.releaseBodiesBefore(w, q.next)
	for _, body := range q.cache.bodies {
		w.countReference(body.count, q.id, -1)
	}
	switch {
	case q.hasBodies && q.cached < q.tail:
		q.deleteLater(w)
	case q.stored > q.trimmed:
		w.batch.DeleteRange(q.id.recordKey(0), q.id.recordKey(q.tail))
	}
	if q.id.Durable() {
		w.batch.Delete(q.id.cursorKey())
	}
	q.head, q.deleted, q.unwritten = q.tail, true, nil
	q.Rewind()
}

// appendStored appends the stored form of a record behind its length.
func (r Record) appendStored(b []byte) []byte {
	if r.Body == nil {
		return record.AppendBytes(b, r.Data)
	}
	b = binary.AppendUvarint(b, uint64(bodyIDSize+len(r.Data)))
	return append(binary.BigEndian.AppendUint64(append(b, bodyMarker), r.Body.count.id), r.Data...)
}
