// Package queue keeps first-in, first-out queues of records whose backlog lives on disk.
//
// Records are numbered from 0. All that one commit adds to a queue is one value, and finished records are removed
// by range, so the store's work grows with commits and not with messages. Numbers are big-endian.
//
//	'q' id(8) last(8)  ->  first(uvarint), then each record from first to last behind its length (uvarint)
//	'c' id(8)          ->  head(uvarint) tail(uvarint) bytes(uvarint), then what the owner's State appends
//
// A queue that is not durable has the top bit of its id set. It writes only what does not fit its memory, has no
// 'c' value, and is removed at the next start. Everything here but Load.Read needs the store's lock.
package queue

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	cacheBytes = 64 << 10  // of records that Push keeps in memory
	loadBytes  = 256 << 10 // read from disk at a time
	valueBytes = 64 << 10  // where a commit's records are split into another value
	trimBytes  = 1 << 20   // of finished records before they are removed: each range deletion slows reads
)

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

	cache     []byte
	unwritten []byte // the value being built, which ends at tail
	trimmed   uint64 // no value ends before this record
	stored    uint64 // no value ends at or after this record
	finished  int64  // bytes between trimmed and head
	load      *Load  // under way
	dirty     bool
	deleted   bool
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

func (q *Queue) cacheHasRoom() bool { return q.cached == q.tail && len(q.cache) < cacheBytes }

// Push adds a record. wanted says that someone will soon take it, which makes it worth keeping in memory.
// It reports whether the record was written to the batch.
func (q *Queue) Push(batch *store.Batch, rec []byte, wanted bool, now mqtt.Millis) (written bool) {
	keep := wanted && q.cacheHasRoom()
	if keep {
		q.cache = record.AppendBytes(q.cache, rec)
		q.cached++
	}
	q.add(len(rec), now)
	written = !keep || q.id.Durable()
	if written {
		q.write(batch, rec)
	}
	return written
}

// PushTaken adds a record of this size and takes it at once. Nothing may be waiting. Only a durable queue looks at rec.
func (q *Queue) PushTaken(batch *store.Batch, rec []byte, size int, now mqtt.Millis) {
	q.add(size, now)
	q.next, q.cached = q.tail, q.tail
	if q.id.Durable() {
		q.write(batch, rec)
	}
}

func (q *Queue) add(size int, now mqtt.Millis) {
	q.tail++
	q.Backpressure.Add(int64(size), now)
	q.set.records++
	q.set.bytes += int64(size)
}

// Peek returns the first waiting record, if it is in memory. It is valid until the queue next changes.
func (q *Queue) Peek() (rec []byte, ok bool) {
	if q.next == q.cached {
		return nil, false
	}
	size, n := binary.Uvarint(q.cache)
	return q.cache[n : n+int(size)], true
}

// Take moves past the record that Peek returned, which stays readable.
func (q *Queue) Take() {
	size, n := binary.Uvarint(q.cache)
	q.next++
	if q.next == q.cached {
		q.cache = nil
	} else {
		q.cache = q.cache[n+int(size):]
	}
}

// Finish removes the first records, which have been taken and have this many bytes.
func (q *Queue) Finish(batch *store.Batch, records int, bytes int64) {
	q.head += uint64(records)
	q.Backpressure.Remove(bytes)
	q.set.records -= int64(records)
	q.set.bytes -= bytes
	if q.stored > q.trimmed {
		q.finished += bytes
		if q.finished >= trimBytes {
			q.schedule(batch)
		}
	}
	q.SaveState(batch)
}

// Rewind makes all unfinished records of a durable queue wait again, and frees its memory.
func (q *Queue) Rewind() {
	q.next, q.cached, q.cache, q.load = q.head, q.head, nil, nil
}

// SaveState has a durable queue's position and State stored with this commit.
func (q *Queue) SaveState(batch *store.Batch) {
	if q.id.Durable() {
		q.schedule(batch)
	}
}

// Delete removes the queue and all its records.
func (q *Queue) Delete(batch *store.Batch) {
	q.set.records -= int64(q.Len())
	q.set.bytes -= q.Backpressure.Used()
	q.Backpressure.Remove(q.Backpressure.Used())
	if q.stored > q.trimmed {
		batch.DeleteRange(q.id.recordKey(0), q.id.recordKey(q.tail))
	}
	if q.id.Durable() {
		batch.Delete(q.id.cursorKey())
	}
	q.head, q.deleted, q.unwritten = q.tail, true, nil
	q.Rewind()
}
