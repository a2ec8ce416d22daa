package queue

// This file creates queues, and restores them after a restart.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// ID names a queue.
type ID uint64

const firstVolatile ID = 1 << 63

// Durable reports whether the queue outlives the process.
func (id ID) Durable() bool { return id < firstVolatile }

func (id ID) key(prefix store.Prefix) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 17), byte(prefix)), uint64(id))
}

func (id ID) cursorKey() []byte { return id.key(store.QueueCursors) }

func (id ID) recordKey(n uint64) []byte {
	return binary.BigEndian.AppendUint64(id.key(store.Queues), n)
}

// Set is all the queues of one store.
type Set struct {
	store                     *store.Store
	limit                     int64
	nextDurable, nextVolatile ID
	records, bytes            int64 // at the start
	writers                   []*Writer
	bodies                    bodies
	deleted                   []deletedQueue
	cursors                   map[string][]byte // as they are stored, until their queues are restored
}

// Open prepares for queues that are full at limit bytes. It removes what the last run spilled from queues that
// were not durable. Restore every stored queue before making a new one.
func Open(st *store.Store, limit int64) (*Set, error) {
	s := &Set{store: st, limit: limit, nextDurable: 1, nextVolatile: firstVolatile}
	s.bodies.byID = map[uint64]*bodyCount{}
	unused, err := s.loadBodies()
	if err == nil {
		err = errors.Join(s.loadDeleted(), s.loadCursors())
	}
	if err != nil {
		return nil, err
	}
	st.Update(func(batch *store.Batch) {
		batch.DeleteRange(firstVolatile.recordKey(0), store.PrefixEnd(store.Queues.Key()))
		for _, id := range unused {
			deleteBody(batch, id)
		}
	})
	return s, nil
}

// loadCursors reads all in one scan, which is many times quicker than a lookup for each queue.
func (s *Set) loadCursors() error {
	s.cursors = map[string][]byte{}
	return s.store.ScanPrefix(store.QueueCursors.Key(), func(key, value []byte) (bool, error) {
		s.cursors[string(key)] = slices.Clone(value)
		return true, nil
	})
}

// Size counts the unfinished records of all queues. A body counts for each of its records. It needs the store's lock
// to itself.
func (s *Set) Size() (records, bytes int64) {
	records, bytes = s.records, s.bytes
	for _, w := range s.writers {
		records, bytes = records+w.records, bytes+w.bytes
	}
	return records, bytes
}

// New makes an empty queue.
func (s *Set) New(durable bool) *Queue {
	next := &s.nextVolatile
	if durable {
		next = &s.nextDurable
	}
	*next++
	return &Queue{set: s, id: *next - 1, Backpressure: mqtt.Backpressure{Limit: s.limit}}
}

// NewAt makes an empty queue whose first record gets this number.
func (s *Set) NewAt(durable bool, first uint64) *Queue {
	q := s.New(durable)
	q.head, q.tail, q.trimmed, q.stored = first, first, first, first
	q.Rewind()
	return q
}

// Restore reads a durable queue and what its State last appended. Call it once for each, before others use the Set.
func (s *Set) Restore(id ID, now mqtt.Millis) (q *Queue, state []byte, err error) {
	s.nextDurable = max(s.nextDurable, id+1)
	q = &Queue{set: s, id: id, Backpressure: mqtt.Backpressure{Limit: s.limit}}
	key := id.cursorKey()
	value, found := s.cursors[string(key)]
	if !found {
		return q, nil, nil
	}
	delete(s.cursors, string(key))
	if len(s.cursors) == 0 {
		s.cursors = nil
	}
	r := record.NewReader(value)
	q.head, q.tail = r.Uvarint(), r.Uvarint()
	bytes := int64(r.Uvarint())
	if q.head > q.tail || r.Err() != nil {
		return nil, nil, store.Damaged(fmt.Sprintf("the position of queue %d", id), record.ErrMalformed)
	}
	q.Rewind()
	q.hasBodies = len(s.bodies.byID) > 0
	q.Backpressure.Add(bytes, now)
	q.stored = q.tail
	if q.head > 0 {
		q.finished = trimBytes // It is not known how much the last run left untrimmed.
	}
	s.records += int64(q.Len())
	s.bytes += bytes
	return q, r.Rest(), nil
}
