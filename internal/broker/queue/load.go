package queue

// This file reads a queue's backlog from the disk.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// Load brings the next records of a queue from the disk, in three steps: Prefetch and Fill under the store's lock,
// and between them Read, without it and once the commit of Prefetch is done or the queue is Synced.
type Load struct {
	queue       *Queue
	from, until uint64
	records     cache
}

// Prefetch returns a load if memory is running out of waiting records and none is under way, and otherwise nil.
func (q *Queue) Prefetch() *Load {
	if q.load != nil || q.cached == q.tail || q.cache.size > loadBytes/2 {
		return nil
	}
	q.load = &Load{queue: q, from: q.cached, until: q.cached}
	return q.load
}

// Synced reports whether all the queue's records are on disk, so that Read need not wait for a commit.
func (q *Queue) Synced() bool { return len(q.unwritten) == 0 && q.writtenIn <= q.set.store.Synced() }

// Read reads the records.
func (l *Load) Read() error {
	return l.queue.set.Scan(l.queue.id, l.from, func(rec Record) bool {
		l.records.add(rec)
		l.until++
		return l.records.size < loadBytes
	})
}

// Fill hands the queue what was read. It reports false if the queue has since been rewound or deleted.
func (l *Load) Fill() bool {
	q, read := l.queue, l.records
	if q.load != l {
		return false
	}
	if old := q.cache; len(old.records) > 0 {
		read = cache{slices.Concat(old.records, read.records), slices.Concat(old.bodies, read.bodies), old.size + read.size}
	}
	q.cache, q.cached, q.load = read, l.until, nil
	return true
}

// Scan visits the stored records of a queue from one that must exist, until visit returns false or they end.
// It reads the disk, so the caller must not hold the store's lock.
func (s *Set) Scan(id ID, from uint64, visit func(Record) bool) error {
	return s.scanStored(id, from, func(stored []byte) (more bool, err error) {
		bodyID, data, found := cutBodyID(stored)
		rec := Record{Data: data}
		if found {
			if rec.Body, err = s.readBody(bodyID); err != nil {
				return false, err
			}
		}
		return visit(rec), nil
	})
}

func (s *Set) scanStored(id ID, from uint64, visit func(stored []byte) (more bool, err error)) error {
	want := from
	damaged := func(cause error) error { return store.Damaged(fmt.Sprintf("record %d of queue %d", want, id), cause) }
	err := s.store.Scan(id.recordKey(from), (id + 1).recordKey(0), func(_, value []byte) (bool, error) {
		r := record.NewReader(value)
		for n := r.Uvarint(); r.Len() > 0 && n <= want; n++ {
			stored := r.Bytes()
			if r.Err() != nil {
				return false, damaged(r.Err())
			}
			if n < want {
				continue
			}
			want++
			if more, err := visit(stored); !more {
				return false, err
			}
		}
		return r.Len() == 0, nil
	})
	if err == nil && want == from {
		return damaged(errors.New("it is missing"))
	}
	return err
}
