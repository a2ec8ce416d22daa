package store

// The version of what a store holds.
//
//	0x00 "format"  ->  version(4)

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// FormatVersion covers every key and value in a store. It only rises, and a binary refuses a newer one.
// Version 2 reads version 1 as it is. It keeps the first release away from a ledger whose rules may have moved on.
const FormatVersion = 2

// pebbleFormat is named, so that a newer Pebble changes nothing unasked. To raise it is to raise FormatVersion.
const pebbleFormat = pebble.FormatValueSeparation

func formatKey() []byte { return prefixFormat.Key("format") }

func tooNew(dir, what string, found, reads uint64) error {
	return fmt.Errorf("%s was %w (%s %d; this one reads up to %d) and was left untouched: upgrade this binary, "+
		"or restore a backup from before the upgrade", dir, ErrTooNew, what, found, reads)
}

// CheckFormat returns ErrTooNew if dir holds a newer store, and writes nothing. Any other fault is left for Open to name.
func CheckFormat(dir string) error {
	if err := checkPebbleFormat(vfs.Default, dir); err != nil {
		return err
	}
	err := Inspect(dir, func(db pebble.Reader) error {
		_, err := storedFormat(db, dir)
		return err
	})
	if errors.Is(err, ErrTooNew) {
		return err
	}
	return nil
}

// checkPebbleFormat comes before Pebble sees files that it might take for damage.
func checkPebbleFormat(fs vfs.FS, dir string) error {
	marker, _ := atomicfs.ReadMarker(fs, dir, "format-version") // Pebble reports one that cannot be read.
	if found, _ := strconv.ParseUint(marker, 10, 64); found > uint64(pebbleFormat) {
		return tooNew(dir, "Pebble format", found, uint64(pebbleFormat))
	}
	return nil
}

// storedFormat is 0 for a new store, and an error for a newer one.
func storedFormat(db pebble.Reader, dir string) (uint32, error) {
	value, closer, err := db.Get(formatKey())
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, Damaged(dir, err)
	}
	defer func() { _ = closer.Close() }()
	if len(value) != 4 {
		return 0, Damaged(dir, errors.New("its format version is unreadable"))
	}
	found := binary.BigEndian.Uint32(value)
	if found > FormatVersion {
		return 0, tooNew(dir, "format", uint64(found), FormatVersion)
	}
	return found, nil
}

// stampFormat marks a new or an older store as this release's, before anything else is written to it.
func (s *Store) stampFormat() error {
	if found, err := storedFormat(s.db, s.dir); err != nil || found == FormatVersion {
		return err
	}
	return s.UpdateSync(context.Background(), func(batch *Batch) {
		batch.Set(formatKey(), binary.BigEndian.AppendUint32(nil, FormatVersion))
	})
}
