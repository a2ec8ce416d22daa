package comet

// This file copies CometBFT's database, out and in.

import (
	"errors"
	"fmt"

	dbm "github.com/cometbft/cometbft-db"

	"github.com/waybill-broker/waybill/internal/store"
)

// fillBytes is how much Fill gathers for one write.
const fillBytes = 1 << 20

// ErrNotRunning is the error of Snapshot while the blocks are not open.
var ErrNotRunning = errors.New("the ledger is not running")

// Snapshot is the blocks, CometBFT's state and its evidence at one moment, as a crash then would have left them.
type Snapshot struct{ it dbm.Iterator }

// Snapshot does not wait. Close it before the engine stops.
func (e *Engine) Snapshot() (*Snapshot, error) {
	running := e.services.Load()
	if running == nil {
		return nil, ErrNotRunning
	}
	it, err := running.db.Iterator(nil, nil)
	return &Snapshot{it}, err
}

// Rows may be called once.
func (s *Snapshot) Rows(visit func(key, value []byte) error) error {
	for ; s.it.Valid(); s.it.Next() {
		if err := visit(s.it.Key(), s.it.Value()); err != nil {
			return err
		}
	}
	if err := s.it.Error(); err != nil {
		return fmt.Errorf("cannot read the blocks: %w", err)
	}
	return nil
}

// Close lets go of the files.
func (s *Snapshot) Close() error { return s.it.Close() }

// Fill makes the database in dir from the rows of a Snapshot.
func Fill(dir string, rows store.Rows) error {
	db, err := dbm.NewGoLevelDB(blocksName, dir)
	if err != nil {
		return err
	}
	batch, gathered := db.NewBatch(), 0
	err = rows(func(key, value []byte) error {
		if err := batch.Set(key, value); err != nil {
			return err
		}
		if gathered += len(key) + len(value); gathered < fillBytes {
			return nil
		}
		full := batch
		batch, gathered = db.NewBatch(), 0
		return full.WriteSync()
	})
	if err == nil {
		err = batch.WriteSync()
	}
	return errors.Join(err, db.Close())
}
