package store

// This file watches the free space on the store's disk.

import (
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Free space is read this often, and also after this many bytes, so that a burst cannot run through the reserve.
const (
	diskCheckInterval = 250 * time.Millisecond
	diskCheckBytes    = 1 << 20
)

// diskWatch belongs to the committing goroutine, except for low, which anyone may read.
type diskWatch struct {
	fs      vfs.FS
	reserve int64
	written int
	low     atomic.Bool
}

// DiskLow reports whether free space is below the reserve. New durable work must then be refused.
func (s *Store) DiskLow() bool { return s.disk.low.Load() }

func (s *Store) countWritten(bytes int) {
	s.disk.written += bytes
	if s.disk.written >= diskCheckBytes {
		s.checkDisk()
	}
}

func (s *Store) checkDisk() {
	s.disk.written = 0
	if s.disk.reserve <= 0 {
		return
	}
	usage, err := s.disk.fs.GetDiskUsage(s.dir)
	if err != nil {
		return // Some file systems cannot say. A write that fails still stops the node.
	}
	low := usage.AvailBytes < uint64(s.disk.reserve)
	if s.disk.low.Swap(low) == low {
		return
	}
	if low {
		s.log.Warn("the disk is nearly full: new durable work is refused until there is room; free space, or lower limits.disk_reserve",
			"dir", s.dir, "free", usage.AvailBytes, "reserve", s.disk.reserve)
	} else {
		s.log.Info("the disk has room again", "dir", s.dir, "free", usage.AvailBytes)
	}
}
