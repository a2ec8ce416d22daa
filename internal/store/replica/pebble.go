package replica

// This file makes a Store of a database of package store.

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/store"
)

// A takeover opens the stores again, which replays all that is not yet in a table. So a standby flushes long before its
// write buffer is full: once it has this much, but no more often than this.
const (
	flushBytes    = 512 << 10
	flushInterval = time.Second
)

// PebbleStore describes a store that the node opens with these options.
func PebbleStore(name string, opt store.Options) Store {
	opt.Standby = true
	return Store{
		Name: name,
		Open: func(path string, verified bool) (Database, error) {
			opt := opt
			opt.Verified = verified
			s, err := store.Open(path, opt)
			if err != nil {
				return nil, err
			}
			// The last run may have left a purge undone.
			if err := errors.Join(markStore(path), s.Purge(context.Background())); err != nil {
				return nil, errors.Join(err, s.Close())
			}
			ctx, stop := context.WithCancel(context.Background())
			d := &pebbleDatabase{Store: s, stopReclaiming: stop, flushesEarly: !opt.Scattered}
			d.reclaiming.Go(func() { s.ReclaimOnStandby(ctx) })
			return d, nil
		},
		Fill: func(path string, rows store.Rows) error { return store.Fill(path, opt, rows, nil) },
	}
}

// StoreOf returns the store behind the Database of a PebbleStore, for reading.
func StoreOf(db Database) *store.Store { return db.(*pebbleDatabase).Store }

// RowsOf reads all of an open store. Unlike a backup it waits for no commit, which may need the receiver's vote.
func RowsOf(s *store.Store) store.Rows { return (&pebbleDatabase{Store: s}).Rows }

type pebbleDatabase struct {
	*store.Store
	stopReclaiming context.CancelFunc
	reclaiming     sync.WaitGroup

	flushesEarly bool // It is off for scattered keys, of which each small table would be merged into all the others.
	unflushed    int
	flushedAt    time.Time
}

func (d *pebbleDatabase) Close() error {
	d.stopReclaiming()
	d.reclaiming.Wait()
	return d.Store.Close()
}

// Apply purges what a batch has marked before it goes on, because a later batch removes the marks.
func (d *pebbleDatabase) Apply(batches [][]byte) error {
	for {
		i := slices.IndexFunc(batches, store.MarksForPurge)
		if i < 0 {
			return d.write(batches)
		}
		if err := d.write(batches[:i+1]); err != nil {
			return err
		}
		if err := d.Purge(context.Background()); err != nil {
			return err
		}
		batches = batches[i+1:]
	}
}

func (d *pebbleDatabase) write(batches [][]byte) error {
	var malformed error
	err := d.UpdateSync(context.Background(), func(batch *store.Batch) {
		for i := 0; i < len(batches) && malformed == nil; i++ {
			malformed = batch.Apply(batches[i])
			d.unflushed += len(batches[i])
		}
	})
	if err == nil && d.flushesEarly && d.unflushed >= flushBytes && time.Since(d.flushedAt) >= flushInterval {
		d.unflushed, d.flushedAt = 0, time.Now()
		err = d.StartFlush()
	}
	return errors.Join(malformed, err)
}

func (d *pebbleDatabase) Rows(visit func(key, value []byte) error) error {
	return d.Scan(nil, nil, func(key, value []byte) (bool, error) { return true, visit(key, value) })
}
