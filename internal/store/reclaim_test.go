package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
)

func noise(size int) []byte {
	value := make([]byte, size)
	_, _ = rand.Read(value)
	return value
}

func fileBytes(t *testing.T, fs vfs.FS, dir string) (size int64) {
	names, err := fs.List(dir)
	assert.NoError(t, err)
	for _, name := range names {
		if info, err := fs.Stat(fs.PathJoin(dir, name)); err == nil {
			size += info.Size()
		}
	}
	return size
}

func TestAQuietStoreGivesBackWhatWasDeleted(t *testing.T) {
	for _, large := range []bool{false, true} {
		t.Run(fmt.Sprint("large values ", large), func(t *testing.T) {
			t.Parallel()
			const values, kept, size = 256, 16, 32 << 10
			fs := vfs.NewMem()
			s, err := Open("db", Options{FS: fs, MaxSize: values * size, LargeValues: large})
			assert.NoError(t, err)
			for i := range values {
				assert.NoError(t, put(t, s, fmt.Sprintf("%03d", i), noise(size)))
			}
			assert.NoError(t, s.UpdateSync(t.Context(), func(batch *Batch) {
				for i := range values - kept {
					batch.Delete(Retained.Key(fmt.Sprintf("%03d", i)))
				}
			}))
			ctx, stop := context.WithTimeout(t.Context(), time.Minute)
			defer stop()
			var small atomic.Bool
			go func() {
				for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
					if fileBytes(t, fs, "db") <= kept*size*5/4+10*minWriteBuffer {
						small.Store(true)
						stop()
					}
				}
			}()
			if s.Reclaim(ctx, func() int64 { return kept * size }); !small.Load() {
				t.Errorf("%d bytes of files hold %d of values", fileBytes(t, fs, "db"), kept*size)
			}
			if left := keys(t, s); len(left) != kept {
				t.Errorf("%d values are left", len(left))
			}
			assert.NoError(t, s.Close())
		})
	}
}

func TestOnlyWasteIsCompacted(t *testing.T) {
	r := reclaimer{slack: 10}
	for _, step := range []struct {
		what            string
		counted, tables int64
		left            int64 // by the compaction that is due; 0 if none is
	}{
		{"a backlog", 1000, 1200, 0},
		{"it drains", 500, 1200, 0},
		{"it has stopped draining", 500, 1200, 500},
		{"data that no limit counts", 500, 900, 900},
		{"the same again", 500, 900, 0},
		{"waste on top of that", 500, 1200, 900},
		{"draining, but growing on disk", 400, 1300, 800},
	} {
		if due := r.due(step.counted, step.tables); due != (step.left > 0) {
			t.Fatalf("%s: due is %v", step.what, due)
		} else if due {
			r.compacted(step.counted, step.left)
		}
	}
}

func TestALogThatOneBatchStretchedIsNotKept(t *testing.T) {
	fs := vfs.NewMem()
	s, err := Open("db", Options{FS: fs, Memory: buffersInMemory * minWriteBuffer})
	assert.NoError(t, err)
	const huge = 32 * minWriteBuffer
	assert.NoError(t, put(t, s, "a", make([]byte, huge)))
	for range 8 {
		assert.NoError(t, put(t, s, "a", nil))
		assert.NoError(t, s.db.Flush())
	}
	assert.NoError(t, s.Close())
	if size := fileBytes(t, fs, "db"); size >= huge {
		t.Errorf("the files still take %d bytes", size)
	}
}
