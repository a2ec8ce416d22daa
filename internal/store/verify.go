package store

// This file looks for damage in a closed store, and changes nothing. It must come before Pebble opens the store for
// writing, because Pebble then deletes every file that it did not find in its MANIFEST.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

// Verify makes the checks with which Open begins, so that a node can check all its stores before it writes to any.
// It reports whether dir holds a store, which may then be opened with Options.Verified.
func Verify(dir string, log *slog.Logger) (found bool, err error) {
	opt := Options{Log: log}.withDefaults()
	if _, err := opt.FS.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	lock, err := lockDir(opt.FS, dir)
	if err != nil {
		return false, err
	}
	found, err = verify(dir, lock, opt)
	return found, errors.Join(err, lock.Close())
}

// verifier checks one store.
type verifier struct {
	fs       vfs.FS
	dir      string
	log      *slog.Logger
	names    []string // of the files in dir
	recorded progress
	manifest string // the path of the current one
	db       *pebble.DB
	tables   []pebble.SSTableInfo // the newest first
}

// verify refuses a store that is newer or damaged. It finds none if dir is empty, or a crash cut its creation short.
func verify(dir string, lock *pebble.Lock, opt Options) (found bool, err error) {
	if err := checkPebbleFormat(opt.FS, dir); err != nil {
		return false, err
	}
	v := &verifier{fs: opt.FS, dir: dir, log: opt.Log}
	found, err = v.run(lock, opt)
	if corruption := pebble.ExtractDataCorruptionInfo(err); corruption != nil {
		err = fmt.Errorf("%s: %w", corruption.Path, corruption.Details)
	}
	switch {
	case err == nil, errors.Is(err, ErrTooNew), errors.Is(err, ErrDamaged):
		return found, err
	case isPathError(err) && !errors.Is(err, fs.ErrNotExist):
		return found, cannotOpen(dir, err)
	}
	return found, Damaged(dir, err)
}

func (v *verifier) run(lock *pebble.Lock, opt Options) (found bool, err error) {
	if v.names, err = v.fs.List(v.dir); err != nil {
		return false, err
	}
	if v.recorded, err = readProgress(v.fs, v.dir); err != nil {
		return false, err
	}
	if v.recorded.batches == 0 && !slices.ContainsFunc(v.names, isDataFile) {
		return false, nil
	}
	if err := v.checkManifest(); err != nil {
		return true, err
	}
	if v.db, err = openReadOnly(v.dir, lock, opt); err != nil {
		return true, err
	}
	for _, check := range []func() error{v.checkFormat, v.checkTables, v.checkBlobs, v.checkNoGap, v.checkLastBatch} {
		if err := check(); err != nil {
			return true, errors.Join(err, v.db.Close())
		}
	}
	return true, v.db.Close()
}

func isDataFile(name string) bool {
	return strings.HasSuffix(name, logSuffix) || strings.HasSuffix(name, tableSuffix) || strings.HasSuffix(name, blobSuffix)
}

// checkManifest reads the part of the MANIFEST that is known to have been synced.
func (v *verifier) checkManifest() error {
	description, err := pebble.Peek(v.dir, v.fs)
	if err != nil {
		return err
	}
	if !description.Exists {
		return errors.New("the file marker.manifest.*, which names its MANIFEST, is missing")
	}
	v.manifest = description.ManifestFilename
	synced := v.recorded.manifest
	if manifestNumber(v.fs.PathBase(v.manifest)) != synced.number {
		return nil
	}
	file, err := v.fs.Open(v.manifest)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	unread := &io.LimitedReader{R: file, N: int64(synced.size)}
	for records := record.NewReader(unread, 0); ; {
		offset := records.Offset()
		next, err := records.Next()
		if err == nil {
			_, err = io.Copy(io.Discard, next)
		}
		switch {
		case errors.Is(err, io.EOF) && unread.N == 0:
			return nil
		case isPathError(err):
			return err
		case err != nil:
			return fmt.Errorf("%s is unreadable from byte %d of %d", v.manifest, offset, synced.size)
		}
	}
}

func (v *verifier) checkFormat() error {
	_, err := storedFormat(v.db, v.dir)
	return err
}

// checkNoGap makes sure that the write-ahead logs hold every batch after the last one in the tables.
func (v *verifier) checkNoGap() error {
	flushed, err := batchCount(v.db, &pebble.IterOptions{OnlyReadGuaranteedDurable: true})
	if err != nil {
		return err
	}
	last, err := batchCount(v.db, nil)
	if err != nil || last == flushed {
		return err
	}
	logs, err := wal.Scan(wal.Dir{FS: v.fs, Dirname: v.dir})
	if err != nil {
		return err
	}
	next := flushed + 1
	for _, log := range logs {
		eachBatchNumber(log, func(number uint64) {
			if number == next {
				next++
			}
		})
	}
	if next <= last {
		return fmt.Errorf("write %d of %d is missing, so %s has lost a record, or a write-ahead log is gone", next, last, v.manifest)
	}
	return nil
}

// eachBatchNumber reads a write-ahead log as far as it can.
func eachBatchNumber(log wal.LogicalLog, visit func(number uint64)) {
	records := log.OpenForRead()
	defer func() { _ = records.Close() }()
	var batch bytes.Buffer
	wanted := batchCountKey()
	for {
		batch.Reset()
		next, _, err := records.NextRecord()
		if err == nil {
			_, err = batch.ReadFrom(next)
		}
		if err != nil {
			return
		}
		var number uint64
		for entries := batchrepr.Read(batch.Bytes()); ; {
			_, key, value, more, err := entries.Next()
			if !more || err != nil {
				break
			}
			if bytes.Equal(key, wanted) {
				number = decodeBatchCount(value)
			}
		}
		visit(number)
	}
}

// checkLastBatch compares the database with the progress file. It accepts the loss of the very last batch from a
// write-ahead log, which is what a power cut does on a disk that reports a sync too early.
func (v *verifier) checkLastBatch() error {
	last, err := batchCount(v.db, nil)
	if err != nil || last >= v.recorded.batches {
		return err
	}
	lost, where := v.recorded.batches-last, "its write-ahead log"
	if table := v.unlistedTable(); table != "" {
		where = fmt.Sprintf("%s, which %s does not list, or from a write-ahead log", table, v.manifest)
	} else if lost == 1 {
		v.log.Error("the last write to the store was torn, although the disk had reported it safe; it is lost", "dir", v.dir)
		return nil
	}
	return fmt.Errorf("its last %d writes are unreadable from %s; to go on without them, delete %s",
		lost, where, v.fs.PathJoin(v.dir, progressFileName))
}

// unlistedTable names a table that is newer than all those in the MANIFEST, or is "".
func (v *verifier) unlistedTable() string {
	for _, name := range v.names {
		digits, isTable := strings.CutSuffix(name, tableSuffix)
		number, _ := strconv.ParseUint(digits, 10, 64)
		if isTable && (len(v.tables) == 0 || number > uint64(v.tables[0].BackingSSTNum)) {
			return name
		}
	}
	return ""
}
