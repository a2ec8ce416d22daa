package private

// This file removes from the disk what is erased, and the content of ops that took no effect.

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	// The content of a refused op goes within two of cleanInterval. cleanPause is the least time between two purges.
	cleanInterval = 3 * time.Second
	cleanPause    = time.Second
)

func (v *Vault) clean(ctx context.Context) {
	for {
		if err := v.cleanOnce(ctx); err != nil && ctx.Err() == nil {
			v.opt.Log.Error("cannot remove erased private data from the disk, and will try again", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(cleanPause):
		}
		select {
		case <-ctx.Done():
			return
		case <-v.cleanDue:
		case <-time.After(cleanInterval - cleanPause):
		}
	}
}

func (v *Vault) cleanOnce(ctx context.Context) error {
	// The ticket is read first, so that every op before it has its events at or before the seq.
	unsettled := v.opt.Ledger.Unsettled()
	seq := v.opt.Ledger.Seq()
	v.awaitFollowed(ctx, seq)

	v.writing.Lock()
	var err error
	if v.followed.Load() >= seq {
		// The ticket of the previous pass is used, which leaves Conflicts the time to compare a retry.
		err, v.unsettled = v.dropStaged(v.unsettled), unsettled
	}
	err = errors.Join(err, v.collectFiles())
	purge := v.purgeDue
	v.purgeDue = false
	v.writing.Unlock()
	if !purge {
		return err
	}
	if failure := v.opt.Store.Purge(ctx); failure != nil {
		v.writing.Lock()
		defer v.writing.Unlock()
		v.purgeDue = true
		return errors.Join(err, failure)
	}
	return err
}

// dropStaged deletes the content of the ops before a ticket. What took effect has been moved to an item by then.
func (v *Vault) dropStaged(unsettled ledger.Ticket) error {
	c := v.newChange()
	err := v.scan(tableStaged, nil, func(key []byte, it *Item) error {
		t := ledger.ParseTicket(key[len(key)-ticketSize:])
		if t.Epoch < unsettled.Epoch || t.Epoch == unsettled.Epoch && t.N < unsettled.N {
			c.writes = append(c.writes, func(batch *store.Batch) { batch.Delete(key) })
			v.collectDue = v.collectDue || it.Kind == File
		}
		return nil
	})
	if len(c.writes) > 0 {
		c.writes = append(c.writes, func(batch *store.Batch) { batch.MarkForPurge(v.table(tableStaged), v.table(tableStaged+1)) })
		v.purgeDue = true
	}
	return errors.Join(err, c.commit())
}

// collectFiles removes the files that no row names, and has those fetched again that a row names and that are
// gone, as they are after a replica has taken over.
func (v *Vault) collectFiles() error {
	v.mu.Lock()
	v.collectDue, v.filesChanged = v.collectDue || v.filesChanged, false
	v.mu.Unlock()
	if !v.collectDue {
		return nil
	}
	// A file is open from before it exists until its row is on disk, so one that is listed and not open has its row by now.
	present, open, err := v.listFiles()
	if err != nil {
		return err
	}
	unnamed, c := maps.Clone(present), v.newChange()
	err = v.scan(tableStaged, []byte{byte(File)}, func(_ []byte, it *Item) error {
		delete(unnamed, string(it.Content))
		return nil
	})
	err = errors.Join(err, v.scan(tableItems, []byte{byte(File)}, func(_ []byte, it *Item) error {
		delete(unnamed, string(it.Content))
		if it.HasContent() && !present[string(it.Content)] {
			c.replace(it, &Item{Ref: it.Ref, Seq: it.Seq, Size: it.Size, Readers: it.Readers})
		}
		return nil
	}))
	if err != nil {
		return err
	}
	for name := range unnamed {
		if !open[name] {
			err = errors.Join(err, v.opt.Replicas.Remove(filepath.Join(v.dir, name)))
		}
	}
	durable.SyncDir(v.dir)
	v.collectDue = err != nil
	return errors.Join(err, c.commit())
}

// listFiles returns the names in the vault's directory, and those that were open just after.
func (v *Vault) listFiles() (present, open map[string]bool, err error) {
	entries, err := os.ReadDir(v.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	present = map[string]bool{}
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return present, maps.Clone(v.open), nil
}
