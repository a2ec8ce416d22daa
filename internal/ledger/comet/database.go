package comet

import (
	"fmt"
	"sync/atomic"

	dbm "github.com/cometbft/cometbft-db"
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
	db, err := dbm.NewGoLevelDB(blocksName, e.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the blocks in %s: %w", e.Dir, err)
	}
	return &database{DB: db, engine: e}, nil
}

// Get finds nothing once the database is closed, because the goroutines that gossip to peers outlive their reactor.
// It also finds nothing after an error, by which time the engine has failed and applies no further block.
func (d *database) Get(key []byte) ([]byte, error) {
	value, err := d.DB.Get(key)
	if err == nil || d.closed.Load() {
		return value, nil
	}
	d.engine.Fail(err)
	if d.engine.parts.Load() == nil {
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
