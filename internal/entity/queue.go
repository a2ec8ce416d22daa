package entity

// This file holds the notifications that wait for one subscription.

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	messageIDSize = 16
	// maxRecentBytes is how much of a queue's end is also kept in memory, so that a receiver that keeps up is served
	// without reading the disk.
	maxRecentBytes = 1 << 20
	// maxSendItems and maxSendBytes bound what a sender takes from its queue at a time.
	maxSendItems = 256
	maxSendBytes = 1 << 20
	// minRangeDeletion is the fewest rows that are deleted as a range, since many small ranges slow Pebble's reads.
	minRangeDeletion = 8
)

// queue is guarded by its tenant's lock. The rows from head up to tail exist, and no others.
type queue struct {
	prefix      string
	head, tail  uint64
	bytes       int64
	lastCommit  uint64       // that wrote the last row
	recent      []queuedItem // the last rows before tail
	recentBytes int
}

type queuedItem struct {
	row    string // the message id and the event
	commit uint64
}

func (item queuedItem) messageID() mqtt.MessageID {
	id := []byte(item.row[:messageIDSize])
	return mqtt.MessageID{Run: binary.BigEndian.Uint64(id), N: binary.BigEndian.Uint64(id[8:])}
}

func (item queuedItem) event() string { return item.row[messageIDSize:] }

// newQueuedEvent encodes a row, and leaves room for the message id.
func newQueuedEvent(record string, change *model.Change, origin *Origin) []byte {
	const usualRest = 128
	return model.AppendEvent(make([]byte, messageIDSize, len(record)+usualRest), record, change, origin.Correlator, origin.Token)
}

func (q *queue) appendKey(b []byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b, q.prefix...), number)
}

// enqueue gives a row to each subscription in tenant.fired, and says what became of each copy.
func (s *Store) enqueue(batch *store.Batch, t *tenant, id mqtt.MessageID, row []byte) []mqtt.Recipient {
	binary.BigEndian.PutUint64(row, id.Run)
	binary.BigEndian.PutUint64(row[8:], id.N)
	item, recipients := queuedItem{string(row), batch.Number()}, make([]mqtt.Recipient, len(t.fired))
	for i, sub := range t.fired {
		q := &sub.queue
		recipients[i] = mqtt.Recipient{Client: sub.client, Outcome: mqtt.Queued, QoS: 1}
		if q.bytes+int64(len(row)) > s.opt.QueueBytes || batch.Size() > maxBatchBytes {
			recipients[i].Outcome, recipients[i].Cause = mqtt.Dropped, mqtt.CauseQueueFull
			s.dropped.Add(1)
			continue
		}
		t.rowKey = q.appendKey(t.rowKey[:0], q.tail)
		batch.Set(t.rowKey, row)
		q.tail, q.bytes, q.lastCommit = q.tail+1, q.bytes+int64(len(row)), item.commit
		q.recent, q.recentBytes = append(q.recent, item), q.recentBytes+len(row)
		if q.recentBytes > maxRecentBytes || sub.progress.Failures > 0 {
			q.recent, q.recentBytes = nil, 0
		}
		if sub.progress.Status == Oneshot || sub.trigger.Throttle > 0 {
			sub.progress.LastFired = s.nodeTime()
			if sub.progress.Status == Oneshot {
				sub.progress.Status = Inactive
			}
			sub.saveProgress(batch)
		}
	}
	return recipients
}

// maxBatchBytes keeps a large entity with very many subscriptions well inside the 4 GiB that Pebble can commit.
const maxBatchBytes = 1 << 30

// front returns the first rows if they are in memory. The caller may keep the slice.
func (q *queue) front() []queuedItem {
	if q.tail-q.head > uint64(len(q.recent)) {
		return nil
	}
	return q.recent[:min(len(q.recent), maxSendItems)]
}

// read returns the first of the rows from head up to tail, which are on disk. It needs no lock.
func (q *queue) read(from *store.Store, head, tail uint64) (items []queuedItem, err error) {
	size := 0
	err = from.Scan(q.appendKey(nil, head), q.appendKey(nil, tail), func(_, row []byte) (bool, error) {
		items, size = append(items, queuedItem{row: string(row)}), size+len(row)
		return len(items) < maxSendItems && size < maxSendBytes, nil
	})
	return items, err
}

// pop removes the first rows.
func (q *queue) pop(batch *store.Batch, items []queuedItem) {
	if len(items) >= minRangeDeletion {
		batch.DeleteRange(q.appendKey(nil, q.head), q.appendKey(nil, q.head+uint64(len(items))))
	}
	for _, item := range items {
		if len(items) < minRangeDeletion {
			batch.Delete(q.appendKey(nil, q.head))
		}
		if q.tail-q.head == uint64(len(q.recent)) {
			q.recent, q.recentBytes = q.recent[1:], q.recentBytes-len(item.row)
		}
		q.head, q.bytes = q.head+1, q.bytes-int64(len(item.row))
	}
	if len(q.recent) == 0 {
		q.recent = nil
	}
}
