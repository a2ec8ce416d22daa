package store

// This file sits between Pebble and the disk, where it sees the errors that are fatal to Pebble first.

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The names of Pebble's files.
const (
	manifestPrefix       = "MANIFEST-"
	markerPrefix         = "marker."
	manifestMarkerPrefix = markerPrefix + "manifest."
	logSuffix            = ".log"
	tableSuffix          = ".sst"
	blobSuffix           = ".blob"
)

// watchedFS is the file system as Pebble sees it. It reports the errors that are fatal to Pebble before Pebble sees
// them, at a point where Pebble does not hold the lock that readers need. It also tracks the MANIFEST's synced size.
type watchedFS struct {
	vfs.FS
	failure    *failure
	maxLogSize int64 // a larger write-ahead log is not reused

	lastSynced      atomic.Pointer[manifestPosition]
	currentManifest atomic.Uint64

	purging    sync.Mutex // held by Store.Purge
	reusing    sync.Mutex // held while a write-ahead log is reused, and guards noLogReuse
	noLogReuse bool
}

// setLogReuse returns once no reuse that began before it is under way.
func (fs *watchedFS) setLogReuse(allowed bool) {
	fs.reusing.Lock()
	defer fs.reusing.Unlock()
	fs.noLogReuse = !allowed
}

// manifestNumber is 0 for the name of any other file.
func manifestNumber(name string) uint64 {
	digits, isManifest := strings.CutPrefix(name, manifestPrefix)
	if !isManifest {
		return 0
	}
	number, _ := strconv.ParseUint(digits, 10, 64)
	return number
}

// syncedManifest knows no position until Pebble has made a MANIFEST its current one.
func (fs *watchedFS) syncedManifest() (position manifestPosition, known bool) {
	if last := fs.lastSynced.Load(); last != nil && last.number == fs.currentManifest.Load() {
		return *last, true
	}
	return position, false
}

func (fs *watchedFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	name := fs.PathBase(path)
	if strings.HasPrefix(name, manifestMarkerPrefix) {
		// Pebble syncs the directory only afterwards, so a power cut could keep the marker and lose the MANIFEST.
		fs.failure.blockOn(syncDir(fs.FS, fs.PathDir(path)))
	}
	file, err := fs.FS.Create(path, category)
	if !strings.HasPrefix(name, manifestPrefix) && !strings.HasPrefix(name, markerPrefix) && !strings.HasSuffix(name, logSuffix) {
		return file, err
	}
	fs.failure.blockOn(err)
	return &criticalFile{File: file, fs: fs, position: manifestPosition{number: manifestNumber(name)}}, nil
}

func syncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ReuseForWrite keeps Pebble from reusing for ever a write-ahead log that one huge batch has stretched.
// A reused log keeps its old bytes until they are overwritten, so none is reused during a purge, which may have removed it.
func (fs *watchedFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	fs.reusing.Lock()
	defer fs.reusing.Unlock()
	info, err := fs.Stat(old)
	if fs.noLogReuse || errors.Is(err, os.ErrNotExist) || err == nil && info.Size() > fs.maxLogSize {
		if err := fs.Remove(old); !errors.Is(err, os.ErrNotExist) {
			fs.failure.blockOn(err)
		}
		return fs.Create(path, category)
	}
	file, err := fs.FS.ReuseForWrite(old, path, category)
	fs.failure.blockOn(err)
	return &criticalFile{File: file, fs: fs}, nil
}

func (fs *watchedFS) OpenDir(path string) (vfs.File, error) {
	dir, err := fs.FS.OpenDir(path)
	if err != nil {
		return nil, err
	}
	return &criticalFile{File: dir, fs: fs}, nil
}

func (fs *watchedFS) Unwrap() vfs.FS { return fs.FS }

// criticalFile is a file or directory whose every error fails the store.
type criticalFile struct {
	vfs.File
	fs       *watchedFS
	position manifestPosition // its number is 0 unless this is a MANIFEST
}

func (f *criticalFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.fs.failure.blockOn(err)
	f.position.size += uint64(n)
	return n, nil
}

func (f *criticalFile) Sync() error {
	f.fs.failure.blockOn(f.File.Sync())
	if f.position.number != 0 {
		f.fs.lastSynced.Store(new(f.position))
	}
	return nil
}

func (f *criticalFile) SyncData() error {
	f.fs.failure.blockOn(f.File.SyncData())
	return nil
}

func (f *criticalFile) SyncTo(length int64) (fullSync bool, err error) {
	fullSync, err = f.File.SyncTo(length)
	f.fs.failure.blockOn(err)
	return fullSync, nil
}

func (f *criticalFile) Close() error {
	f.fs.failure.blockOn(f.File.Close())
	return nil
}
