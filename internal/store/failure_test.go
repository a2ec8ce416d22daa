package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/waybill-broker/waybill/internal/assert"
)

// failingFS fails one kind of operation on the paths that contain part, while broken is set.
func failingFS(fs vfs.FS, broken *atomic.Bool, kind errorfs.OpKind, part string) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if broken.Load() && op.Kind == kind && strings.Contains(op.Path+"$", part) {
			return syscall.EIO
		}
		return nil
	}))
}

func expectWriteFailure(t *testing.T, err error) {
	t.Helper()
	assert.ErrorContains(t, err, "cannot write to db", syscall.EIO.Error(), "free or repair the disk")
}

func TestAnErrorThatIsFatalToPebbleFailsTheStore(t *testing.T) {
	for name, c := range map[string]struct {
		kind errorfs.OpKind
		part string
	}{
		"MANIFEST write": {errorfs.OpFileWrite, manifestPrefix}, "MANIFEST sync": {errorfs.OpFileSync, manifestPrefix},
		"log creation": {errorfs.OpCreate, logSuffix}, "log reuse": {errorfs.OpReuseForWrite, logSuffix},
		"log write": {errorfs.OpFileWrite, logSuffix}, "directory sync": {errorfs.OpFileSync, "db$"},
	} {
		t.Run(name, func(t *testing.T) {
			mem := vfs.NewCrashableMem()
			var broken atomic.Bool
			s := assert.Must(Open("db", Options{FS: failingFS(mem, &broken, c.kind, c.part), Memory: smallMemory}))
			broken.Store(true)
			acknowledged := 0
			for put(t, s, fmt.Sprint(acknowledged), make([]byte, 50_000)) == nil {
				if acknowledged++; acknowledged > 1000 {
					t.Fatal("the store did not fail")
				}
			}
			expectWriteFailure(t, s.Err())
			// Nothing that a stopping node calls may wait for Pebble.
			s.Throttle()
			s.tableBytes()
			expectWriteFailure(t, s.compact(context.Background()))
			keys(t, s)
			expectWriteFailure(t, s.Close())

			s = open(t, "db", mem.CrashClone(vfs.CrashCloneCfg{}))
			if got := len(keys(t, s)); got < acknowledged {
				t.Errorf("%d of %d acknowledged writes survived", got, acknowledged)
			}
			assert.NoError(t, s.Close())
		})
	}
}

func TestOpenReportsAFileThatItCannotWrite(t *testing.T) {
	contents, _ := usedStore(t, Options{}, 3)
	for _, part := range []string{manifestPrefix, markerPrefix, tableSuffix, logSuffix} {
		var broken atomic.Bool
		broken.Store(true)
		_, err := Open("db", Options{FS: failingFS(fsWith(t, contents), &broken, errorfs.OpCreate, part), Memory: smallMemory})
		expectWriteFailure(t, err)
	}
}

func TestFatalfOnAnyGoroutineIsAFailure(t *testing.T) {
	logger := &pebbleLogger{log: slog.Default(), failure: newFailure("db")}
	go logger.Fatalf("invariant: %v", syscall.EIO)
	<-logger.failure.done()
	expectWriteFailure(t, logger.failure.err())
}

func TestAStoreOpensAfterACrashAtAnyWriteOfItsFirstTwoStarts(t *testing.T) {
	type image struct {
		fs           *vfs.MemFS
		acknowledged int
	}
	var (
		mu           sync.Mutex
		images       []image
		acknowledged atomic.Int64
	)
	mem, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	recording := errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			before := int(acknowledged.Load())
			for _, kept := range []int{0, 50, 100} { // A kill keeps all unsynced data, and a power cut any part of it.
				images = append(images, image{mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}), before})
			}
		}
		return nil
	}))
	for i := range 2 {
		s := assert.Must(Open("db", Options{FS: recording, Memory: smallMemory}))
		assert.NoError(t, put(t, s, fmt.Sprint(i), nil))
		acknowledged.Add(1)
		assert.NoError(t, s.Close())
	}
	for i, image := range images {
		s, err := Open("db", Options{FS: image.fs, Memory: smallMemory})
		if err != nil {
			t.Fatalf("image %d: %v\n%s", i, err, image.fs)
		}
		if got := len(keys(t, s)); got < image.acknowledged {
			t.Errorf("image %d has %d of %d acknowledged writes", i, got, image.acknowledged)
		}
		assert.NoError(t, errors.Join(put(t, s, "next", nil), s.Close()))
	}
}
