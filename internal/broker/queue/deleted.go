package queue

// This file releases the bodies of a deleted queue's backlog, which must be read from the disk to find them.

import (
	"encoding/binary"
	"fmt"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// cleanupRecords is how many records one Cleanup reads.
const cleanupRecords = 1 << 16

// deletedQueue has the records that still count as references.
type deletedQueue struct {
	id         ID
	from, tail uint64
}

func (d *deletedQueue) save(batch *store.Batch) {
	if d.id.Durable() {
		batch.Set(bodyKey(keyDeletedQueue, uint64(d.id)), binary.AppendUvarint(binary.AppendUvarint(nil, d.from), d.tail))
	}
}

func (q *Queue) deleteLater(w *Writer) {
	if len(q.unwritten) > 0 {
		q.writeRecords(w)
	}
	d := deletedQueue{q.id, q.cached, q.tail}
	d.save(w.batch)
	q.set.deleted = append(q.set.deleted, d)
}

func (s *Set) loadDeleted() error {
	prefix := store.QueueBodies.Key(keyDeletedQueue)
	return s.store.ScanPrefix(prefix, func(key, value []byte) (bool, error) {
		k, v := record.NewReader(key[len(prefix):]), record.NewReader(value)
		d := deletedQueue{ID(k.Uint64()), v.Uvarint(), v.Uvarint()}
		if k.End() != nil || v.End() != nil {
			return false, store.Damaged(fmt.Sprint("the rest of queue ", d.id), record.ErrMalformed)
		}
		s.deleted, s.nextDurable = append(s.deleted, d), max(s.nextDurable, d.id+1)
		return true, nil
	})
}

// Cleanup removes part of a deleted queue, in three steps: NextCleanup and Finish with the store's lock to themselves,
// and between them Read, without it and once the commit of NextCleanup is done.
type Cleanup struct {
	set    *Set
	queue  deletedQueue
	bodies []*bodyCount
}

// NextCleanup returns nil if there is nothing to remove.
func (s *Set) NextCleanup() *Cleanup {
	if len(s.deleted) == 0 {
		return nil
	}
	c := &Cleanup{set: s, queue: s.deleted[0]}
	s.deleted = s.deleted[1:]
	return c
}

// Read finds the bodies. If it fails, the queue stays as it is until the next start.
func (c *Cleanup) Read() error {
	end := min(c.queue.from+cleanupRecords, c.queue.tail)
	return c.set.scanStored(c.queue.id, c.queue.from, func(stored []byte) (more bool, err error) {
		if id, _, found := cutBodyID(stored); found {
			body, err := c.set.bodies.find(id)
			if err != nil {
				return false, err
			}
			c.bodies = append(c.bodies, body)
		}
		c.queue.from++
		return c.queue.from < end, nil
	})
}

// Finish releases them.
func (c *Cleanup) Finish(w *Writer) {
	d := c.queue
	for _, body := range c.bodies {
		w.countReference(body, d.id, -1)
	}
	if d.from < d.tail {
		d.save(w.batch)
		c.set.deleted = append(c.set.deleted, d)
		return
	}
	w.batch.DeleteRange(d.id.recordKey(0), d.id.recordKey(d.tail))
	w.batch.Delete(bodyKey(keyDeletedQueue, uint64(d.id)))
}
