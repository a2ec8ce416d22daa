package comet

// This file replicates the block database. What a replicator is given is a LevelDB batch.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// BlocksDir is the block database, in the engine's directory.
const BlocksDir = blocksName + ".db"

// replicatedDB writes nothing until a majority of the node's replicas have it.
type replicatedDB struct {
	*dbm.GoLevelDB
	mu         sync.Mutex // keeps the writes here in the order in which they were replicated
	replicator store.Replicator
}

func (d *replicatedDB) Set(key, value []byte) error {
	var b leveldb.Batch
	b.Put(key, value)
	return d.write(&b)
}

func (d *replicatedDB) Delete(key []byte) error {
	var b leveldb.Batch
	b.Delete(key)
	return d.write(&b)
}

func (d *replicatedDB) SetSync(key, value []byte) error { return d.Set(key, value) }
func (d *replicatedDB) DeleteSync(key []byte) error     { return d.Delete(key) }
func (d *replicatedDB) NewBatch() dbm.Batch             { return &replicatedBatch{db: d} }

func (d *replicatedDB) write(b *leveldb.Batch) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.replicator.Replicate(b.Dump()); err != nil {
		return err
	}
	if err := d.DB().Write(b, &opt.WriteOptions{Sync: true}); err != nil {
		// The standbys have a batch that this database lacks, so no later one may count as written here.
		d.replicator = failedReplicator{err}
		return err
	}
	d.replicator.Synced()
	return nil
}

type failedReplicator struct{ cause error }

func (r failedReplicator) Replicate([]byte) error { return r.cause }
func (failedReplicator) Synced()                  {}

type replicatedBatch struct {
	db     *replicatedDB
	writes leveldb.Batch
}

func (b *replicatedBatch) Set(key, value []byte) error {
	b.writes.Put(key, value)
	return nil
}

func (b *replicatedBatch) Delete(key []byte) error {
	b.writes.Delete(key)
	return nil
}

func (b *replicatedBatch) Write() error     { return b.db.write(&b.writes) }
func (b *replicatedBatch) WriteSync() error { return b.Write() }
func (b *replicatedBatch) Close() error     { return nil }

// checkReplicable refuses a start from a peer's snapshot, which replaces the stores behind the other replicas' backs.
func (e *Engine) checkReplicable() error {
	if e.Replicator != nil && AwaitsSnapshot(e.Dir) {
		return errors.New("a replica cannot start from a peer's snapshot: start the node without replication.listen until it has caught up")
	}
	return nil
}

// AwaitsSnapshot reports whether the node in dir was told to start from a peer's snapshot, and has yet to finish that.
func AwaitsSnapshot(dir string) bool {
	return durable.Exists(dir, trustFile) || durable.Exists(dir, manifestFile)
}

// StandbyBlocks is the block database of a standby.
type StandbyBlocks struct{ db *dbm.GoLevelDB }

// OpenStandbyBlocks opens the database at a path that ends in BlocksDir. Until a standby has replayed its log the
// blocks need not agree with each other, so only the files are checked.
func OpenStandbyBlocks(path string) (*StandbyBlocks, error) {
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(path) // It need not exist.
	if err := checkRecordFiles(path, entries); err != nil {
		return nil, store.Damaged(path, err)
	}
	if err := removeLeftovers(dir, slices.ContainsFunc(entries, isDataFile)); err != nil {
		return nil, err
	}
	db, err := dbm.NewGoLevelDB(blocksName, dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the blocks in %s: %w", dir, err)
	}
	return &StandbyBlocks{db}, nil
}

// Apply writes batches that Options.Replicator was given on another replica, and returns when they are on disk.
func (s *StandbyBlocks) Apply(batches [][]byte) error {
	var all leveldb.Batch
	for _, dump := range batches {
		var b leveldb.Batch
		if err := errors.Join(b.Load(dump), b.Replay(&all)); err != nil {
			return err
		}
	}
	return s.db.DB().Write(&all, &opt.WriteOptions{Sync: true})
}

// Rows visits every key.
func (s *StandbyBlocks) Rows(visit func(key, value []byte) error) error {
	it, err := s.db.Iterator(nil, nil)
	if err != nil {
		return err
	}
	snapshot := Snapshot{it}
	return errors.Join(snapshot.Rows(visit), snapshot.Close())
}

// Close follows the last call of the other methods.
func (s *StandbyBlocks) Close() error { return s.db.Close() }
