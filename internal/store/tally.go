package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble cannot always tell damage in the middle of its newest log from a tail that a crash tore off, and then drops
// all that follows without a word. So each batch stores how many there have been, and a file beside the log notes the
// same number now and then. The file is written after the sync, so it can lag but never lead: if it is ahead of the
// database, synced writes are missing.
//
//	0x00 "batches"  ->  count(8)
//	file BATCHES    ->  count(8) ^count(8)
const tallyName = "BATCHES"

func tallyKey() []byte { return prefixFormat.Key("batches") }

// tally belongs to the committing goroutine.
type tally struct {
	file           vfs.File
	count, written uint64
}

// add counts a batch that is about to be written.
func (t *tally) add(batch *pebble.Batch) {
	_ = batch.Set(tallyKey(), binary.BigEndian.AppendUint64(nil, t.count+1), nil)
}

// note brings the file up to date. If that fails it lags, which only makes the check weaker.
func (t *tally) note() {
	if t.written != t.count {
		t.written = t.count
		_, _ = t.file.WriteAt(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, t.count), ^t.count), 0)
	}
}

func openTally(db *pebble.DB, fs vfs.FS, dir string) (t tally, err error) {
	if t.count, err = storedCount(db); err != nil {
		return t, err
	}
	if t.file, err = fs.Create(fs.PathJoin(dir, tallyName), vfs.WriteCategoryUnspecified); err != nil {
		return t, fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	t.note()
	return t, nil
}

func storedCount(db *pebble.DB) (uint64, error) {
	value, closer, err := db.Get(tallyKey())
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	var count [8]byte
	copy(count[:], value)
	return binary.BigEndian.Uint64(count[:]), closer.Close()
}

// notedCount is the number in the file, or 0 if there is none to be read.
func notedCount(fs vfs.FS, dir string) uint64 {
	file, err := fs.Open(fs.PathJoin(dir, tallyName))
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }()
	var b [16]byte
	if _, err := io.ReadFull(file, b[:]); err != nil || binary.BigEndian.Uint64(b[:]) != ^binary.BigEndian.Uint64(b[8:]) {
		return 0
	}
	return binary.BigEndian.Uint64(b[:])
}

// checkTally looks for missing writes.
func checkTally(db *pebble.DB, dir string, noted uint64, opt Options) error {
	stored, err := storedCount(db)
	if err != nil {
		return Damaged(dir, err)
	}
	switch {
	case stored+1 == noted:
		opt.Log.Error("the last write to the store was torn, although the disk had reported it safe; it is lost", "dir", dir)
	case stored < noted:
		return Damaged(dir, fmt.Errorf("its last %d writes are unreadable; to go on without them, delete %s",
			noted-stored, opt.FS.PathJoin(dir, tallyName)))
	}
	return nil
}
