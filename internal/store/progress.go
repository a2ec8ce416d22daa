package store

// Pebble cannot tell damage near the end of its MANIFEST or its newest write-ahead log from a write that a crash cut
// short, and silently drops all that follows. So each batch stores its own number, and a progress file beside the
// database records how much has been synced. That file is written after the sync, so it can lag but never lead: if it
// is ahead of the database, synced writes are missing.
//
//	0x00 "batches"  ->  batches(8)
//	file BATCHES    ->  batches(8) ^batches(8) [ manifest number(8) ^number(8) manifest size(8) ^size(8) ]

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	progressFileName = "BATCHES"
	// A field of the progress file is a number and its complement.
	progressFieldSize = 16
	progressFields    = 3
)

func batchCountKey() []byte { return prefixFormat.Key("batches") }

// progress is how much of a store is known to be on disk.
type progress struct {
	batches  uint64
	manifest manifestPosition
}

// manifestPosition is the number of a MANIFEST file and its synced size. The zero value is an unknown position.
type manifestPosition struct{ number, size uint64 }

func (p progress) encode() (b []byte) {
	for _, field := range []uint64{p.batches, p.manifest.number, p.manifest.size} {
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, field), ^field)
	}
	return b
}

// decodeProgress reads a field that is absent or all zeros as 0, because a power cut can leave it so.
func decodeProgress(b []byte) (progress, error) {
	var fields [progressFields]uint64
	if len(b)%progressFieldSize != 0 || len(b) > len(fields)*progressFieldSize {
		return progress{}, errors.New("has the wrong size")
	}
	for i, field := range slices.Collect(slices.Chunk(b, progressFieldSize)) {
		value, complement := binary.BigEndian.Uint64(field), binary.BigEndian.Uint64(field[8:])
		if value != ^complement && value|complement != 0 {
			return progress{}, errors.New("fails its check")
		}
		fields[i] = value
	}
	return progress{fields[0], manifestPosition{fields[1], fields[2]}}, nil
}

// readProgress returns the zero value if dir has no progress file.
func readProgress(fsys vfs.FS, dir string) (progress, error) {
	path := fsys.PathJoin(dir, progressFileName)
	file, err := fsys.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return progress{}, nil
	}
	if err != nil {
		return progress{}, err
	}
	content, err := io.ReadAll(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return progress{}, err
	}
	recorded, err := decodeProgress(content)
	if err != nil {
		return recorded, fmt.Errorf("%s %w; it holds no data, so you can delete it to go on", path, err)
	}
	return recorded, nil
}

// progressWriter numbers the batches and keeps the progress file up to date. It belongs to the committing goroutine.
type progressWriter struct {
	file     vfs.File
	fs       *watchedFS
	batches  uint64 // the number of synced batches
	recorded progress
}

func openProgress(db *pebble.DB, fsys *watchedFS, dir string) (w progressWriter, err error) {
	w.fs = fsys
	if w.batches, err = batchCount(db, nil); err != nil {
		return w, err
	}
	if w.recorded, err = readProgress(fsys, dir); err != nil {
		return w, err
	}
	if w.file, err = fsys.OpenReadWrite(fsys.PathJoin(dir, progressFileName), vfs.WriteCategoryUnspecified); err != nil {
		return w, fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	w.record()
	return w, nil
}

// numberBatch adds its number to a batch that is about to be written.
func (w *progressWriter) numberBatch(batch *pebble.Batch) {
	_ = batch.Set(batchCountKey(), binary.BigEndian.AppendUint64(nil, w.batches+1), nil)
}

// record updates the file. If the write fails the file lags, which only makes the checks at the next start weaker.
func (w *progressWriter) record() {
	now := progress{w.batches, w.recorded.manifest}
	if position, known := w.fs.syncedManifest(); known {
		now.manifest = position
	}
	if now != w.recorded {
		w.recorded = now
		_, _ = w.file.WriteAt(now.encode(), 0)
	}
}

func (w *progressWriter) close() {
	w.record()
	_ = w.file.Close()
}

// batchCount is the number of the last batch that an iterator with these options sees, or 0.
func batchCount(db *pebble.DB, options *pebble.IterOptions) (uint64, error) {
	it, err := db.NewIter(options)
	if err != nil {
		return 0, err
	}
	var count uint64
	if it.SeekPrefixGE(batchCountKey()) {
		count = decodeBatchCount(it.Value())
	}
	return count, it.Close()
}

func decodeBatchCount(value []byte) uint64 {
	var count [8]byte
	copy(count[:], value)
	return binary.BigEndian.Uint64(count[:])
}
