package comet

// This file looks for damage in the closed block database, and changes nothing. It must come before LevelDB opens the
// database for writing, because LevelDB skips the records that it cannot read, and then deletes their files.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	dbm "github.com/cometbft/cometbft-db"
	sm "github.com/cometbft/cometbft/state"
	blockstore "github.com/cometbft/cometbft/store"
	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"github.com/waybill-broker/waybill/internal/store"
)

const (
	journalBlockSize = 32 << 10
	sectorSize       = 512
	// blockMetaPrefix starts the key of each block's header: the block store's section, and then CometBFT's prefix.
	blockMetaPrefix = "bH:"
)

func databasePath(dir string) string { return filepath.Join(dir, BlocksDir) }

// verifyDatabase checks the database in dir, given the height that the ledger's state has applied. It finds none if a
// crash cut its creation short.
func verifyDatabase(dir string, applied int64) (found bool, err error) {
	entries, err := os.ReadDir(databasePath(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if !slices.ContainsFunc(entries, isDataFile) {
		if applied > 0 {
			return false, fmt.Errorf("it holds no blocks, although the state has applied %d", applied)
		}
		return false, nil
	}
	if err := checkRecordFiles(databasePath(dir), entries); err != nil {
		return true, err
	}
	db, err := dbm.NewGoLevelDBWithOpts(blocksName, dir, &opt.Options{ReadOnly: true, DisableBlockCache: true})
	if err != nil {
		return true, err
	}
	err = catchPanic(func() error { return checkContents(db, applied) })
	return true, errors.Join(err, db.Close())
}

func isDataFile(entry fs.DirEntry) bool {
	extension := filepath.Ext(entry.Name())
	return extension == ".log" || extension == ".ldb"
}

// checkRecordFiles checks the journals and the MANIFEST among the entries of a database's directory.
func checkRecordFiles(path string, entries []fs.DirEntry) error {
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".log") || strings.HasPrefix(entry.Name(), "MANIFEST-") {
			if err := checkRecords(filepath.Join(path, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkRecords reads a journal or a MANIFEST. It accepts only the kinds of damage that a crash can cause: a last record
// that the end of the file cuts short, and sectors that were never written. checkContents finds out whether those have
// cost a block.
func checkRecords(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var first firstDrop
	unread := bytes.NewReader(content)
	for records := journal.NewReader(unread, &first, true, true); err == nil; {
		var record io.Reader
		if record, err = records.Next(); err == nil {
			_, err = io.Copy(io.Discard, record)
		}
	}
	if first.drop == nil {
		return nil
	}
	// The reader has stopped at the end of the block with the damage.
	end := len(content) - unread.Len()
	block := content[(end-1)/journalBlockSize*journalBlockSize : end]
	truncated := unread.Len() == 0 && (first.drop.Reason == "missing chunk part" || first.drop.Reason == "chunk length overflows block")
	if truncated || first.drop.Reason == "zero header" || hasZeroSector(block) {
		return nil
	}
	return fmt.Errorf("%s: %s before byte %d", path, first.drop.Reason, end)
}

// hasZeroSector also counts a shorter last sector, unless it is so short that a number could fill it with zeros.
func hasZeroSector(block []byte) bool {
	const numberSize = 8
	for sector := range slices.Chunk(block, sectorSize) {
		if len(sector) > numberSize && len(bytes.TrimLeft(sector, "\x00")) == 0 {
			return true
		}
	}
	return false
}

// firstDrop keeps the first damage that a journal's reader reports.
type firstDrop struct{ drop *journal.ErrCorrupted }

func (f *firstDrop) Drop(err error) {
	if f.drop == nil {
		errors.As(err, &f.drop)
	}
}

// checkContents checks the tables' checksums, and that every block up to the applied one is there. A block is synced
// before it is applied, so no crash can lose one of those.
func checkContents(db dbm.DB, applied int64) error {
	read := 0
	err := scan(db, nil, nil, func(size int) bool {
		read += size
		return read < store.MaxVerifiedBytes
	})
	if err != nil {
		return err
	}
	blocks := blockstore.LoadBlockStoreState(dbm.NewPrefixDB(db, []byte("b")))
	last, err := sm.NewStore(dbm.NewPrefixDB(db, []byte("s")), sm.StoreOptions{}).Load()
	if err != nil {
		return err
	}
	if height := max(blocks.Height, last.LastBlockHeight); height < applied {
		return fmt.Errorf("it ends at block %d, although the state has applied %d", height, applied)
	}
	if blocks.Height == 0 {
		return nil
	}
	var headers int64
	err = scan(db, []byte(blockMetaPrefix), store.PrefixEnd([]byte(blockMetaPrefix)), func(int) bool {
		headers++
		return true
	})
	if want := blocks.Height - blocks.Base + 1; err == nil && headers < want {
		return fmt.Errorf("it holds only %d of the %d blocks from %d on", headers, want, blocks.Base)
	}
	return err
}

// scan passes the size of each row in a range to visit, until that returns false.
func scan(db dbm.DB, start, end []byte, visit func(size int) (more bool)) error {
	it, err := db.Iterator(start, end)
	if err != nil {
		return err
	}
	for it.Valid() && visit(len(it.Key())+len(it.Value())) {
		it.Next()
	}
	return errors.Join(it.Error(), it.Close())
}
