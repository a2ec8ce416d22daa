package comet

// This file opens the block database, and makes its errors the failure of the ledger.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	dbm "github.com/cometbft/cometbft-db"

	"github.com/waybill-broker/waybill/internal/store"
)

const blocksName = "blocks"

// database is CometBFT's store. CometBFT panics at any error from it, often on a goroutine that nothing recovers,
// so an error is made the ledger's failure here, before CometBFT sees it.
type database struct {
	dbm.DB
	engine *Engine
	closed atomic.Bool
}

func openDatabase(e *Engine) (*database, error) {
	found, err := verifyDatabase(e.Dir, e.State.Head().Height)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("cannot open the blocks in %s: %w", e.Dir, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is %w (%w); it was left untouched: restore a backup, or if other nodes have the blocks, "+
			"move it away together with wal and state", databasePath(e.Dir), store.ErrDamaged, err)
	}
	if err := removeLeftovers(e.Dir, found); err != nil {
		return nil, err
	}
	return openUnverified(e)
}

// newDatabase replaces the database with an empty one.
func newDatabase(e *Engine) (*database, error) {
	if err := os.RemoveAll(databasePath(e.Dir)); err != nil {
		return nil, err
	}
	return openUnverified(e)
}

func openUnverified(e *Engine) (*database, error) {
	db, err := dbm.NewGoLevelDB(blocksName, e.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the blocks in %s: %w", e.Dir, err)
	}
	if e.Replicator != nil {
		return &database{DB: &replicatedDB{GoLevelDB: db, replicator: e.Replicator}, engine: e}, nil
	}
	return &database{DB: db, engine: e}, nil
}

// removeLeftovers removes what a crash has left in dir: the temporary copies of the signer's state, and a database whose
// creation was cut short, which LevelDB would refuse to open.
func removeLeftovers(dir string, hasDatabase bool) error {
	err := removeWithPrefix(dir, "write-file-atomic-")
	if !hasDatabase {
		err = errors.Join(err, removeWithPrefix(databasePath(dir), "CURRENT"), removeWithPrefix(databasePath(dir), "MANIFEST-"))
	}
	return err
}

func removeWithPrefix(dir, prefix string) (err error) {
	entries, _ := os.ReadDir(dir) // It need not exist.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// Get finds nothing once the database is closed, because the goroutines that gossip to peers outlive their reactor.
// It also finds nothing after an error, by which time the engine has failed and applies no further block.
func (d *database) Get(key []byte) ([]byte, error) {
	value, err := d.DB.Get(key)
	if err == nil || d.closed.Load() {
		return value, nil
	}
	d.engine.Fail(err)
	if d.engine.services.Load() == nil {
		return nil, err
	}
	return nil, nil
}

func (d *database) Set(key, value []byte) error     { return d.engine.halt(d.DB.Set(key, value)) }
func (d *database) SetSync(key, value []byte) error { return d.engine.halt(d.DB.SetSync(key, value)) }
func (d *database) NewBatch() dbm.Batch             { return batch{d.DB.NewBatch(), d.engine} }

func (d *database) Close() error {
	d.closed.Store(true)
	return d.DB.Close()
}

type batch struct {
	dbm.Batch
	engine *Engine
}

func (b batch) Write() error     { return b.engine.halt(b.Batch.Write()) }
func (b batch) WriteSync() error { return b.engine.halt(b.Batch.WriteSync()) }
