package store

// Pebble frees what was deleted only when later writes happen to push a compaction over it, which on a quiet store is
// never. This file keeps a store's files close to what its owners hold.

import (
	"context"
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
	r := reclaimer{slack: 2 * s.writeBuffer}
	for s.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-clock.NextTick(reclaimInterval):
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
