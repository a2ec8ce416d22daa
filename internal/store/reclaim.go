package store

// Pebble frees what was deleted only when later writes happen to push a compaction over it, which on a quiet store is
// never. This file keeps a store's files close to what its owners hold.
//
// A standby runs none of those owners, so a replicated store records how much they hold:
//
//	0x00 "held"  ->  bytes(8)

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	reclaimInterval = 500 * time.Millisecond
	// The tables may exceed what is counted by one part in this many, and by two write buffers.
	wasteFraction = 4
)

// reclaimer decides when the tables have too much waste.
type reclaimer struct {
	slack           int64
	unaccounted     int64 // what the last compaction left beyond what was counted: data that no limit counts
	counted, tables int64 // at the last check
}

// due leaves a backlog alone while it drains, since a compaction would copy what is about to go.
func (r *reclaimer) due(counted, tables int64) bool {
	draining := counted < r.counted && tables <= r.tables
	r.counted, r.tables = counted, tables
	live := counted + r.unaccounted
	return !draining && tables > live+live/wasteFraction+r.slack
}

func (r *reclaimer) compacted(counted, tables int64) {
	r.unaccounted = max(0, tables-max(counted, r.counted))
	r.counted, r.tables = counted, tables
}

// Reclaim compacts the store whenever its tables are much larger than counted, which returns the bytes that its owners
// keep in it. It returns when ctx ends, which must come before Close.
func (s *Store) Reclaim(ctx context.Context, counted func() int64) {
	r, recorded := reclaimer{slack: 2 * s.writeBuffer}, int64(-1)
	for s.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-clock.NextTick(reclaimInterval):
		}
		if s.Replicated() {
			recorded = s.recordCounted(counted(), recorded)
		}
		tables := s.tableBytes()
		if tables <= r.slack || !r.due(counted(), tables) || !s.hasRoom(r.counted+r.unaccounted+2*r.slack) {
			continue
		}
		if err := s.compact(ctx); err != nil && ctx.Err() == nil && s.Err() == nil {
			s.log.Warn("cannot compact the store, which may stay larger than its limits; check the disk", "dir", s.dir, "error", err)
		}
		r.compacted(counted(), s.tableBytes())
	}
}

func countedKey() []byte { return prefixFormat.Key("held") }

// recordCounted passes over small changes, so that a quiet store writes nothing. It returns the value that is on record.
func (s *Store) recordCounted(counted, recorded int64) int64 {
	if recorded >= 0 && max(counted-recorded, recorded-counted) < minWriteBuffer {
		return recorded
	}
	s.Update(func(batch *Batch) { batch.Set(countedKey(), binary.BigEndian.AppendUint64(nil, uint64(counted))) })
	return counted
}

// ReclaimOnStandby is Reclaim by what the active replica has recorded. It leaves alone a store that is not reclaimed there.
func (s *Store) ReclaimOnStandby(ctx context.Context) {
	s.Reclaim(ctx, func() int64 {
		if value, _, _ := s.Get(countedKey()); len(value) == 8 { // Whoever needs a damaged store reports it.
			return int64(binary.BigEndian.Uint64(value))
		}
		return s.tableBytes()
	})
}

func (s *Store) compact(ctx context.Context) error {
	return s.runUntilFailure(func() error { return s.db.Compact(ctx, []byte{0}, []byte{0xff, 0xff}, true) })
}

// tableBytes is 0 once the store has failed. Pebble's metrics wait for any write to the MANIFEST.
func (s *Store) tableBytes() int64 {
	size, _ := untilFailure(s.failure, func() (int64, error) {
		m := s.db.Metrics()
		return int64(m.Table.Local.LiveSize + m.BlobFiles.Local.LiveSize), nil
	})
	return size
}

// hasRoom matters because a compaction writes before it deletes, and a full disk stops the node.
func (s *Store) hasRoom(bytes int64) bool {
	usage, err := s.disk.fs.GetDiskUsage(s.dir)
	return err != nil || usage.AvailBytes > uint64(bytes)
}
