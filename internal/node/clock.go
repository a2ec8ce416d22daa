package node

// This file keeps the node's clock in the broker's store, so that it commits and is backed up with the times that it gave.

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	clockCheckInterval = time.Second
	// clockSaveInterval is the most by which a crash can delay an expiry, if the clock is also wrong after the reboot.
	clockSaveInterval = time.Minute
)

// readLastWrite is for a store that holds no clock, as one of the first release. It comes before any store is opened.
func (n *Node) readLastWrite() error {
	for _, name := range []string{BrokerStore, AuditStore} {
		files, _ := os.ReadDir(filepath.Join(n.cfg.Dir, name)) // Opening the store reports what is wrong with it.
		for _, file := range files {
			if info, err := file.Info(); err == nil && info.ModTime().After(n.lastWrite) {
				n.lastWrite = info.ModTime()
			}
		}
	}
	return nil
}

func (n *Node) openClock() error {
	saved, _, err := n.store.Get(store.NodeClock.Key())
	if err != nil {
		return err
	}
	n.clock, err = clock.Open(clock.Options{Saved: saved, LastWrite: n.lastWrite, Resume: n.sharedTime(), Log: n.log})
	if err != nil {
		return store.Damaged("the node's clock", err)
	}
	return nil
}

// startClock comes before the broker stores any time.
func (n *Node) startClock() error {
	n.saveClock()
	n.run(func(ctx context.Context) {
		for saved := time.Now(); ctx.Err() == nil; {
			select {
			case <-clock.NextTick(clockCheckInterval):
			case <-ctx.Done():
			}
			if n.clock.Check() || ctx.Err() != nil || time.Since(saved) >= clockSaveInterval {
				n.saveClock()
				saved = time.Now()
			}
		}
	})
	return nil
}

func (n *Node) saveClock() {
	n.store.Update(func(batch *store.Batch) { batch.Set(store.NodeClock.Key(), n.clock.Save()) })
}
