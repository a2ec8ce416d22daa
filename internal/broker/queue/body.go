package queue

// This file stores a large message for many queues once. Their records hold 0xFF and the id of its body, as 8 bytes,
// in front of their own data. A body counts the records that refer to it, in the commit that adds or finishes them,
// and is deleted with the last. Only the references of durable queues are stored.
//
//	'b' 'v' id(8)     ->  the body
//	'b' 'n' id(8)     ->  references(uvarint) size(uvarint)
//	'b' 'x' queue(8)  ->  from(uvarint) tail(uvarint): these records of a deleted queue still count as references

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	bodyMarker = 0xFF
	bodyIDSize = 9

	keyBody         = "v"
	keyBodyCount    = "n"
	keyDeletedQueue = "x"
)

func bodyKey(kind string, id uint64) []byte {
	return binary.BigEndian.AppendUint64(store.QueueBodies.Key(kind), id)
}

func cutBodyID(stored []byte) (id uint64, data []byte, found bool) {
	if len(stored) < bodyIDSize || stored[0] != bodyMarker {
		return 0, stored, false
	}
	return binary.BigEndian.Uint64(stored[1:]), stored[bodyIDSize:], true
}

// Body is the end of many records, in memory.
type Body struct {
	bytes []byte
	count *bodyCount
}

// Bytes never change. A nil Body has none.
func (b *Body) Bytes() []byte {
	if b == nil {
		return nil
	}
	return b.bytes
}

// References is about the number of records that have the body.
func (b *Body) References() int { return int(b.count.all.Load()) }

// bodyCount is what is known of a body whether or not that is in memory.
type bodyCount struct {
	id           uint64
	size         int
	all, durable atomic.Int64 // references
	dirty        atomic.Bool
	stored       bool
	counted      int64 // the references in the totals of bodies
	// first points to its bytes for as long as any queue or connection has them, so that all share one copy.
	first weak.Pointer[byte]
}

// bodies are those in the store.
type bodies struct {
	lastID atomic.Uint64
	// As of the last commit: the size of all bodies, and the same with each counted for every reference.
	bytes, referredBytes int64

	mu   sync.Mutex
	byID map[uint64]*bodyCount

	reading sync.Mutex // held while one is read from the disk; guards bodyCount.first
}

// NewBody makes a body of bytes, which are not empty and must never change. Give it to all of its queues before the
// store's lock is released.
func (s *Set) NewBody(bytes []byte) *Body {
	return &Body{bytes, &bodyCount{id: s.bodies.lastID.Add(1), size: len(bytes), first: weak.Make(&bytes[0])}}
}

// StoredBytes is about what Size would count if each body counted once. It needs the store's lock to itself.
func (s *Set) StoredBytes() int64 {
	_, bytes := s.Size()
	return max(bytes-s.bodies.referredBytes, 0) + s.bodies.bytes
}

// countBytes brings the totals up to date with a body's references.
func (b *bodies) countBytes(body *bodyCount) {
	references, size := body.all.Load(), int64(body.size)
	b.referredBytes += (references - body.counted) * size
	b.bytes += (min(references, 1) - min(body.counted, 1)) * size
	body.counted = references
}

func (b *bodies) add(body *bodyCount) {
	b.mu.Lock()
	defer b.mu.Unlock()
	body.stored, b.byID[body.id] = true, body
}

func (b *bodies) remove(body *bodyCount) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.byID, body.id)
}

func (b *bodies) find(id uint64) (*bodyCount, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if body := b.byID[id]; body != nil {
		return body, nil
	}
	return nil, damagedBody(id, errors.New("it is missing"))
}

func damagedBody(id uint64, cause error) error {
	return store.Damaged(fmt.Sprint("the shared message ", id), cause)
}

func (w *Writer) storeBody(body *Body) {
	if !body.count.stored {
		w.set.bodies.add(body.count)
		w.batch.Set(bodyKey(keyBody, body.count.id), body.bytes)
	}
}

func (w *Writer) countReference(body *bodyCount, from ID, change int64) {
	body.all.Add(change)
	if from.Durable() {
		body.durable.Add(change)
	}
	if !body.dirty.Load() && !body.dirty.Swap(true) {
		w.bodies = append(w.bodies, body)
		w.schedule()
	}
}

func (s *Set) commitBody(batch *store.Batch, body *bodyCount) {
	body.dirty.Store(false)
	if !body.stored {
		return
	}
	s.bodies.countBytes(body)
	if body.all.Load() == 0 {
		s.bodies.remove(body)
		deleteBody(batch, body.id)
		return
	}
	value := binary.AppendUvarint(nil, uint64(body.durable.Load()))
	batch.Set(bodyKey(keyBodyCount, body.id), binary.AppendUvarint(value, uint64(body.size)))
}

func deleteBody(batch *store.Batch, id uint64) {
	batch.Delete(bodyKey(keyBody, id))
	batch.Delete(bodyKey(keyBodyCount, id))
}

// readBody reads the disk, unless the body is still in memory.
func (s *Set) readBody(id uint64) (*Body, error) {
	count, err := s.bodies.find(id)
	if err != nil {
		return nil, err
	}
	s.bodies.reading.Lock()
	defer s.bodies.reading.Unlock()
	if first := count.first.Value(); first != nil {
		return &Body{unsafe.Slice(first, count.size), count}, nil
	}
	bytes, _, err := s.store.Get(bodyKey(keyBody, id))
	if err != nil {
		return nil, err
	}
	if len(bytes) != count.size {
		return nil, damagedBody(id, record.ErrMalformed)
	}
	count.first = weak.Make(&bytes[0])
	return &Body{bytes, count}, nil
}

// loadBodies reads the counts, and returns the bodies that only queues of the last run's memory referred to.
func (s *Set) loadBodies() (unused []uint64, err error) {
	prefix := store.QueueBodies.Key(keyBodyCount)
	err = s.store.ScanPrefix(prefix, func(key, value []byte) (bool, error) {
		k, v := record.NewReader(key[len(prefix):]), record.NewReader(value)
		id, references, size := k.Uint64(), int64(v.Uvarint()), int(v.Uvarint())
		if k.End() != nil || v.End() != nil || size <= 0 {
			return false, damagedBody(id, record.ErrMalformed)
		}
		s.bodies.lastID.Store(id)
		if references == 0 {
			unused = append(unused, id)
			return true, nil
		}
		body := &bodyCount{id: id, size: size}
		body.all.Store(references)
		body.durable.Store(references)
		s.bodies.add(body)
		s.bodies.countBytes(body)
		return true, nil
	})
	return unused, err
}
