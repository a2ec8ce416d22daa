package store

// This file is the part of verification that reads tables and blob files.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
)

// MaxVerifiedBytes is how much of a database's tables a start reads to check their checksums, so that a large one
// still starts quickly. Damage in the rest is an error of the read that meets it.
const MaxVerifiedBytes = 256 << 20

func (v *verifier) checkTables() error {
	levels, err := v.db.SSTables()
	if err != nil {
		return err
	}
	v.tables = slices.Concat(levels...)
	slices.SortFunc(v.tables, func(a, b pebble.SSTableInfo) int { return cmp.Compare(b.BackingSSTNum, a.BackingSSTNum) })
	var read uint64
	for _, table := range v.tables {
		if read >= MaxVerifiedBytes {
			break
		}
		read += table.Size
		if err := v.checkFile(table.BackingSSTNum.String()+tableSuffix, checkTable); err != nil {
			return err
		}
	}
	return nil
}

// checkFile passes a file to check, which closes it, and adds its path to any error.
func (v *verifier) checkFile(name string, check func(objstorage.Readable) error) error {
	path := v.fs.PathJoin(v.dir, name)
	file, err := v.fs.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if err := check(readable); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func checkTable(file objstorage.Readable) error {
	table, err := sstable.NewReader(context.Background(), file, pebble.DefaultOptions().MakeReaderOptions())
	if err != nil {
		return errors.Join(err, file.Close())
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}

func checkBlobFooter(file objstorage.Readable) error {
	_, err := blob.NewFileReader(context.Background(), file, blob.FileReaderOptions{})
	return errors.Join(err, file.Close())
}

// checkBlobs counts the blob files that open, and then reads values. Pebble tells how many blob files are in use but
// not which, and an incomplete one that a crash has left is not damage.
func (v *verifier) checkBlobs() (err error) {
	inUse := v.db.Metrics().BlobFiles.LiveCount
	if inUse == 0 {
		return nil
	}
	var readable uint64
	var firstErr error
	for _, name := range v.names {
		if !strings.HasSuffix(name, blobSuffix) {
			continue
		}
		err := v.checkFile(name, checkBlobFooter)
		if err == nil {
			readable++
		}
		firstErr = cmp.Or(firstErr, err)
	}
	unreadable := cmp.Or(firstErr, errors.New("one of its "+blobSuffix+" files is missing"))
	if readable < inUse {
		return unreadable
	}
	// Pebble panics at a blob file that it cannot open, which an unused one may have hidden from the count.
	defer func() {
		if recover() != nil {
			err = unreadable
		}
	}()
	return v.readValues()
}

func (v *verifier) readValues() (err error) {
	it, err := v.db.NewIter(nil)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(it.Close(), err) }()
	read := 0
	for more := it.First(); more && read < MaxVerifiedBytes; more = it.Next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		read += len(it.Key()) + len(value)
	}
	return nil
}
