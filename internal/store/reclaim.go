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
	// The tables may exceed what is held by one part in this many, and by two write buffers.
	wasteFraction = 4
)

// reclaimer decides when the tables have too much waste.
type reclaimer struct {
	slack        int64
	unaccounted  int64 // what the last compaction left beyond what was held: data that no limit counts
	held, tables int64 // at the last check
}

// due leaves a backlog alone while it drains, since a compaction would copy what is about to go.
func (r *reclaimer) due(held, tables int64) bool {
	draining := held < r.held && tables <= r.tables
	r.held, r.tables = held, tables
	live := held + r.unaccounted
	return !draining && tables > live+live/wasteFraction+r.slack
}

func (r *reclaimer) compacted(held, tables int64) {
	r.unaccounted = max(0, tables-max(held, r.held))
	r.held, r.tables = held, tables
}

// Reclaim compacts the store whenever its tables are much larger than held, which counts the bytes that its owners
// keep in it. It returns when ctx ends, which must come before Close.
func (s *Store) Reclaim(ctx context.Context, held func() int64) {
	r, recorded := reclaimer{slack: 2 * s.writeBuffer}, int64(-1)
	for s.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-clock.NextTick(reclaimInterval):
		}
		if s.Replicated() {
			recorded = s.recordHeld(held(), recorded)
		}
		tables := s.tableBytes()
		if tables <= r.slack || !r.due(held(), tables) || !s.hasRoom(r.held+r.unaccounted+2*r.slack) {
			continue
		}
		if err := s.compact(ctx); err != nil && ctx.Err() == nil && s.Err() == nil {
			s.log.Warn("cannot compact the store, which may stay larger than its limits; check the disk", "dir", s.dir, "error", err)
		}
		r.compacted(held(), s.tableBytes())
	}
}

func heldKey() []byte { return prefixFormat.Key("held") }

// recordHeld passes over small changes, so that a quiet store writes nothing. It returns the value that is on record.
func (s *Store) recordHeld(held, recorded int64) int64 {
	if recorded >= 0 && max(held-recorded, recorded-held) < minWriteBuffer {
		return recorded
	}
	s.Update(func(batch *Batch) { batch.Set(heldKey(), binary.BigEndian.AppendUint64(nil, uint64(held))) })
	return held
}

// ReclaimOnStandby is Reclaim by what the active replica has recorded. It leaves alone a store that is not reclaimed there.
func (s *Store) ReclaimOnStandby(ctx context.Context) {
	s.Reclaim(ctx, func() int64 {
		if value, _, _ := s.Get(heldKey()); len(value) == 8 { // Whoever needs a damaged store reports it.
			return int64(binary.BigEndian.Uint64(value))
		}
		return s.tableBytes()
	})
}

func (s *Store) compact(ctx context.Context) error {
	_, err := untilFailure(s.failure, func() (struct{}, error) {
		return struct{}{}, s.db.Compact(ctx, []byte{0}, []byte{0xff, 0xff}, true)
	})
	return err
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
