package store

// This file opens a store, and tunes Pebble for it.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Errors of Open. ErrDamaged also comes from reads.
var (
	ErrLocked  = errors.New("in use by another process")
	ErrDamaged = errors.New("damaged")
	ErrTooNew  = errors.New("written by a newer Waybill")
)

// DefaultMemory is Options.Memory if none is given.
const DefaultMemory = 128 << 20

const (
	// A write buffer takes one part in this many of the memory, and of a store's size limit.
	buffersInMemory, buffersInLimit = 8, 32
	minWriteBuffer, maxWriteBuffer  = 256 << 10, 256 << 20
	// maxManifest is when Pebble starts its list of files afresh. Until then, each flush and compaction adds to it.
	maxManifest = 256 << 10
)

// Options configure Open. The zero value opens a directory on disk.
type Options struct {
	FS          vfs.FS        // nil is the operating system's
	Cache       *pebble.Cache // shared between a node's stores; nil gives this one its own
	Memory      int64         // the size of that cache, which the write buffers count against
	MaxSize     int64         // the most that its owner will keep in it; 0 is unknown
	DiskReserve int64         // DiskLow is true below this many free bytes; 0 turns the check off
	LargeValues bool          // it is mostly large values that never change, which compactions should then not copy
	Scattered   bool          // it only grows, and is read and written by key all over its range
	SplitAt     []byte        // in a scattered store, the first bytes of keys at which every file ends
	Verified    bool          // Verify has just found it sound, so Open need not read it again
	Replicator  Replicator    // nil on a node without replicas
	Standby     bool          // it only takes another replica's batches, and so keeps the format that those give it
	Log         *slog.Logger  // nil discards
}

func (opt Options) withDefaults() Options {
	if opt.FS == nil {
		opt.FS = vfs.Default
	}
	opt.Log = cmp.Or(opt.Log, slog.New(slog.DiscardHandler))
	opt.Memory = cmp.Or(opt.Memory, DefaultMemory)
	return opt
}

// writeBuffer is the size of a memtable. It is also that of each write-ahead log, and so sets the overhead on disk.
func (opt Options) writeBuffer() int64 {
	size := opt.Memory / buffersInMemory
	if opt.MaxSize > 0 {
		size = min(size, opt.MaxSize/buffersInLimit)
	}
	return min(max(size, minWriteBuffer), maxWriteBuffer)
}

// Damaged is the error for stored data that cannot be decoded. what names the place.
func Damaged(what string, cause error) error {
	return fmt.Errorf("%s is %w (%w); it was left untouched: copy the directory for safety, then restore a backup "+
		"or move it away to start empty", what, ErrDamaged, cause)
}

func cannotOpen(dir string, cause error) error {
	return fmt.Errorf("cannot open %s: %w; check the disk and the directory's owner, or restore a backup", dir, cause)
}

// Open opens the store in dir, and creates it if there is none. A write that a crash cut short is discarded. A store
// that is damaged or newer is refused and left as it is.
func Open(dir string, opt Options) (*Store, error) {
	opt = opt.withDefaults()
	lock, err := lockDir(opt.FS, dir)
	if err != nil {
		return nil, err
	}
	if err := prepareDir(dir, lock, opt); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	db, watched, err := openWritable(dir, lock, opt)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s := &Store{
		db: db, lock: lock, dir: dir, log: opt.Log, failure: watched.failure, writeBuffer: opt.writeBuffer(),
		disk: diskWatch{fs: opt.FS, reserve: opt.DiskReserve},
		wake: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	if s.progress, err = openProgress(db, watched, dir); err != nil {
		return nil, errors.Join(err, s.closePebble(), lock.Close())
	}
	s.batch = Batch{db: db, writes: db.NewBatch(), number: 1}
	s.nextSync.Store(new(make(chan struct{})))
	s.room.L = &s.mu
	context.AfterFunc(s.failure.ctx, s.stopAccepting)
	s.checkDisk()
	if opt.Replicator != nil {
		s.replicator.Store(&opt.Replicator)
	}
	go s.commitLoop()
	if opt.Standby {
		return s, nil
	}
	if err := s.stampFormat(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// prepareDir verifies the store in dir. If there is none, it removes what an interrupted creation has left.
func prepareDir(dir string, lock *pebble.Lock, opt Options) error {
	if opt.Verified {
		return nil
	}
	if found, err := verify(dir, lock, opt); found || err != nil {
		return err
	}
	names, err := opt.FS.List(dir)
	for _, name := range names {
		if strings.HasPrefix(name, markerPrefix) || strings.HasPrefix(name, manifestPrefix) {
			err = errors.Join(err, opt.FS.Remove(opt.FS.PathJoin(dir, name)))
		}
	}
	if err != nil {
		return cannotOpen(dir, err)
	}
	return nil
}

// lockDir creates dir so that it survives a power cut, and takes its lock.
func lockDir(fsys vfs.FS, dir string) (*pebble.Lock, error) {
	if err := fsys.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create %s: %w", dir, err)
	}
	for child, parent := dir, fsys.PathDir(dir); parent != child; child, parent = parent, fsys.PathDir(parent) {
		_ = syncDir(fsys, parent) // A parent that we may not open is not one that we have just made.
	}
	lock, err := pebble.LockDirectory(dir, fsys)
	if isPathError(err) { // The lock file could not be made.
		return nil, fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is %w (%w): stop that one, or give this node its own --dir", dir, ErrLocked, err)
	}
	return lock, nil
}

func isPathError(err error) bool { return errors.As(err, new(*fs.PathError)) }

func openReadOnly(dir string, lock *pebble.Lock, opt Options) (*pebble.DB, error) {
	logger := &pebbleLogger{log: slog.New(slog.DiscardHandler), failure: newFailure(dir)}
	options := pebbleOptions(opt, lock, logger)
	options.ReadOnly = true
	return openPebble(dir, options, logger)
}

func openWritable(dir string, lock *pebble.Lock, opt Options) (*pebble.DB, *watchedFS, error) {
	logger := &pebbleLogger{log: opt.Log.With("store", dir), failure: newFailure(dir)}
	watched := &watchedFS{FS: opt.FS, failure: logger.failure, maxLogSize: 2 * opt.writeBuffer()}
	options := pebbleOptions(opt, lock, logger)
	options.FS = watched
	options.EventListener.ManifestCreated = func(info pebble.ManifestCreateInfo) {
		if info.Err == nil {
			watched.currentManifest.Store(uint64(info.FileNum))
		}
	}
	db, err := openPebble(dir, options, logger)
	switch {
	case err == nil, logger.failure.err() != nil:
		return db, watched, err
	case pebble.IsCorruptionError(err):
		return nil, nil, Damaged(dir, err)
	}
	return nil, nil, cannotOpen(dir, err)
}

func openPebble(dir string, options *pebble.Options, logger *pebbleLogger) (*pebble.DB, error) {
	db, err := untilFailure(logger.failure, func() (*pebble.DB, error) { return pebble.Open(dir, options) })
	logger.opened.Store(err == nil)
	return db, err
}

// closePebble leaves the database open after a failure, because Pebble cannot be closed in good order then.
func (s *Store) closePebble() error {
	if s.failure.fatal() {
		return s.Err()
	}
	return s.runUntilFailure(s.db.Close)
}

func pebbleOptions(opt Options, lock *pebble.Lock, logger *pebbleLogger) *pebble.Options {
	options := &pebble.Options{
		FS: opt.FS, Cache: opt.Cache, CacheSize: opt.Memory, Lock: lock, Logger: logger,
		FormatMajorVersion:          pebbleFormat,
		MemTableSize:                uint64(opt.writeBuffer()),
		MaxManifestFileSize:         maxManifest,
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       48,
		EventListener: &pebble.EventListener{
			BackgroundError: logger.backgroundError,
			// The default ends the process. The read that met the damage returns an error instead.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				logger.log.Error("a file of the store is damaged", "error", Damaged(info.Path, info.Details))
			},
		},
	}
	// Pebble's default differs only by waking ten times a second, in case more compactions may run at once than before.
	options.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	scaleLevels(options)
	if opt.LargeValues {
		options.Experimental.ValueSeparationPolicy = largeValuePolicy
	}
	if opt.Scattered {
		tuneForScatteredKeys(options, opt.SplitAt)
	}
	return options
}

// scaleLevels keeps a small store from being rewritten whole by each compaction, which would double it meanwhile.
func scaleLevels(options *pebble.Options) {
	buffer := int64(options.MemTableSize)
	options.LBaseMaxBytes, options.TargetFileSizes[0] = 4*buffer, min(buffer/2, 2<<20)
}

func largeValuePolicy() pebble.ValueSeparationPolicy {
	return pebble.ValueSeparationPolicy{
		Enabled: true, MinimumSize: 4 << 10, MaxBlobReferenceDepth: 1 << 10, RewriteMinimumAge: time.Minute, TargetGarbageRatio: 0.2,
	}
}
