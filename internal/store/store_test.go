package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/waybill-broker/waybill/internal/assert"
)

func open(t *testing.T, dir string, fs vfs.FS) *Store {
	t.Helper()
	s, err := Open(dir, Options{FS: fs})
	assert.NoError(t, err)
	return s
}

func put(t *testing.T, s *Store, key string, value []byte) error {
	return s.UpdateSync(t.Context(), func(batch *Batch) { batch.Set(Retained.Key(key), value) })
}

func keys(t *testing.T, s *Store) (list []string) {
	assert.NoError(t, s.ScanPrefix(Retained.Key(), func(key, _ []byte) (bool, error) {
		list = append(list, string(key[1:]))
		return true, nil
	}))
	return list
}

func TestCallbacksRunInOrderAndOnlyOnceTheirWritesSurviveAPowerCut(t *testing.T) {
	const writes = 300
	fs := vfs.NewCrashableMem()
	s := open(t, "a/b/db", fs)
	var order []int
	images := map[int]*vfs.MemFS{}
	for i := range writes {
		s.Update(func(batch *Batch) {
			batch.BeforeCommit(func(batch *Batch) { batch.Set(Retained.Key(fmt.Sprint(i)), nil) })
			commit := batch.Number()
			batch.AfterSync(func() {
				if order = append(order, i); s.Synced() != commit {
					t.Errorf("commit %d ran at watermark %d", commit, s.Synced())
				}
				if i%100 == 0 {
					images[i] = fs.CrashClone(vfs.CrashCloneCfg{})
				}
			})
		})
	}
	assert.NoError(t, s.Close())
	if len(order) != writes || !slices.IsSorted(order) {
		t.Fatal(order)
	}
	for i, image := range images {
		s := open(t, "a/b/db", image)
		if got := len(keys(t, s)); got <= i {
			t.Errorf("write %d was acknowledged, but only %d survived", i, got)
		}
		assert.NoError(t, s.Close())
	}
}

func TestAFailedWriteIsNeverAcknowledged(t *testing.T) {
	for name, failing := range map[string]errorfs.OpKind{"not stored": errorfs.OpFileWrite, "stored but not synced": errorfs.OpFileSyncData} {
		t.Run(name, func(t *testing.T) {
			mem := vfs.NewCrashableMem()
			var broken atomic.Bool
			s := open(t, "db", errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if broken.Load() && op.Kind == failing {
					return syscall.ENOSPC
				}
				return nil
			})))
			assert.NoError(t, put(t, s, "before", nil))
			broken.Store(true)
			if put(t, s, "during", nil) == nil {
				t.Fatal("a failed write was acknowledged")
			}
			<-s.Failed()
			broken.Store(false)
			if put(t, s, "after", nil) == nil || s.Close() == nil || !strings.Contains(s.Err().Error(), syscall.ENOSPC.Error()) {
				t.Fatal("the store went on after", s.Err())
			}
			s = open(t, "db", mem.CrashClone(vfs.CrashCloneCfg{}))
			if got := keys(t, s); !slices.Equal(got, []string{"before"}) {
				t.Fatal(got)
			}
			assert.NoError(t, s.Close())
		})
	}
}

func TestASecondOpenAndANewerFormatAreRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, nil)
	if _, err := Open(dir, Options{}); !errors.Is(err, ErrLocked) {
		t.Fatal(err)
	}
	if value, _, _ := s.Get([]byte("\x00format")); string(value) != "\x00\x00\x00\x02" {
		t.Fatalf("the format is stored as %q", value)
	}
	s.Update(func(batch *Batch) { batch.Set([]byte("\x00format"), []byte{0, 0, 0, FormatVersion + 1}) })
	assert.NoError(t, s.Close())
	if _, err := Open(dir, Options{}); !errors.Is(err, ErrTooNew) {
		t.Fatal(err)
	}
}

// filled is a closed store whose log holds many synced writes, and the path of that log.
func filled(t *testing.T) (dir, log string) {
	dir = t.TempDir()
	s := open(t, dir, nil)
	for i := range 40 {
		assert.NoError(t, put(t, s, fmt.Sprint(i), bytes.Repeat([]byte{'x'}, 4000)))
	}
	assert.NoError(t, s.Close())
	logs, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	return dir, logs[len(logs)-1]
}

func TestATornTailIsRecovered(t *testing.T) {
	dir, log := filled(t)
	info, err := os.Stat(log)
	assert.NoError(t, err)
	assert.NoError(t, os.Truncate(log, info.Size()-1000))
	s := open(t, dir, nil)
	if got := len(keys(t, s)); got != 39 {
		t.Fatalf("%d of the 39 whole writes survived", got)
	}
	assert.NoError(t, s.Close())
}

func TestOtherDamageIsNamedAndLeftUntouched(t *testing.T) {
	dir, log := filled(t)
	damaged, err := os.ReadFile(log)
	assert.NoError(t, err)
	damaged[10_000] ^= 1
	assert.NoError(t, os.WriteFile(log, damaged, 0o600))
	for range 2 {
		_, err = Open(dir, Options{})
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), dir) || !strings.Contains(err.Error(), "restore a backup") {
			t.Fatal(err)
		}
	}
	if now, _ := os.ReadFile(log); !bytes.Equal(now, damaged) {
		t.Fatal("the damaged file was changed")
	}
	assert.NoError(t, os.Remove(filepath.Join(dir, progressFileName))) // As the message says.
	s := open(t, dir, nil)
	if got := len(keys(t, s)); got != 2 {
		t.Fatalf("%d of the 2 writes before the damage survived", got)
	}
	assert.NoError(t, s.Close())
}
