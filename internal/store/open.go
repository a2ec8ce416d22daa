package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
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
	Log         *slog.Logger  // nil discards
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

// Open opens the store in dir, and creates it if there is none. A write that a crash cut short is discarded.
func Open(dir string, opt Options) (*Store, error) {
	if opt.FS == nil {
		opt.FS = vfs.Default
	}
	if opt.Log == nil {
		opt.Log = slog.New(slog.DiscardHandler)
	}
	opt.Memory = cmp.Or(opt.Memory, DefaultMemory)
	lock, err := lockDir(opt.FS, dir)
	if err != nil {
		return nil, err
	}
	if err := inspect(dir, lock, opt); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	db, err := openPebble(dir, lock, opt, false)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	tally, err := openTally(db, opt.FS, dir)
	if err != nil {
		return nil, errors.Join(err, db.Close(), lock.Close())
	}
	s := &Store{
		db: db, lock: lock, dir: dir, log: opt.Log, tally: tally, writeBuffer: opt.writeBuffer(),
		disk: diskWatch{fs: opt.FS, reserve: opt.DiskReserve},
		wake: make(chan struct{}, 1), stopped: make(chan struct{}), failed: make(chan struct{}),
	}
	s.tx = Tx{store: s, batch: db.NewBatch(), commit: 1}
	s.room.L = &s.mu
	s.checkDisk()
	go s.commitLoop()
	if err := s.stampFormat(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// inspect refuses a newer store, or one that lacks writes, without changing anything on disk.
func inspect(dir string, lock *pebble.Lock, opt Options) error {
	if err := checkPebbleFormat(opt.FS, dir); err != nil {
		return err
	}
	noted := notedCount(opt.FS, dir)
	db, err := openPebble(dir, lock, opt, true)
	if err != nil {
		if noted == 0 {
			return nil // There is no store yet, or a crash cut its making short.
		}
		return err
	}
	if _, err = storedFormat(db, dir); err == nil {
		err = checkTally(db, dir, noted, opt)
	}
	return errors.Join(err, db.Close())
}

// lockDir creates dir so that it survives a power cut, and takes its lock.
func lockDir(fs vfs.FS, dir string) (*pebble.Lock, error) {
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create %s: %w", dir, err)
	}
	for child, parent := dir, fs.PathDir(dir); parent != child; child, parent = parent, fs.PathDir(parent) {
		// A parent that we may not open is not one that we have just made.
		if d, err := fs.OpenDir(parent); err == nil {
			_, _ = d.Sync(), d.Close()
		}
	}
	lock, err := pebble.LockDirectory(dir, fs)
	if cannotCreate(err) {
		return nil, fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is %w (%w): stop that one, or give this node its own --dir", dir, ErrLocked, err)
	}
	return lock, nil
}

func openPebble(dir string, lock *pebble.Lock, opt Options, readOnly bool) (db *pebble.DB, err error) {
	defer recoverFatal(&err)
	log := pebbleLog{opt.Log.With("store", dir)}
	options := &pebble.Options{
		FS: smallLogs{opt.FS, 2 * opt.writeBuffer()}, Cache: opt.Cache, CacheSize: opt.Memory, Lock: lock, Logger: log, ReadOnly: readOnly,
		FormatMajorVersion:          pebbleFormat,
		MemTableSize:                uint64(opt.writeBuffer()),
		MaxManifestFileSize:         maxManifest,
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       48,
		EventListener: &pebble.EventListener{
			BackgroundError: log.background,
			// The default ends the process. The read that met the damage returns an error instead.
			DataCorruption: func(info pebble.DataCorruptionInfo) { log.background(Damaged(info.Path, info.Details)) },
		},
	}
	scaleLevels(options)
	if opt.LargeValues {
		options.Experimental.ValueSeparationPolicy = largeValuePolicy
	}
	if opt.Scattered {
		tuneForScatteredKeys(options)
	}
	db, err = pebble.Open(dir, options)
	if pebble.IsCorruptionError(err) {
		return nil, Damaged(dir, err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w; check the disk and the directory's owner, or restore a backup", dir, err)
	}
	return db, nil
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
