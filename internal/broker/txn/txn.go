// Package txn runs the broker's work under the store's lock, whether a client, a timer or a read of the disk starts it.
package txn

import (
	"crypto/rand"
	"encoding/binary"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/report"
	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// maxDiskReaders is how many queue loads and replays may read the disk at a time.
const maxDiskReaders = 4

// Txn is a piece of work that holds the store's lock throughout, and whose writes reach the disk together.
// It must not be kept after the function that it was passed to has returned.
type Txn struct {
	Batch  *store.Batch
	Report *report.Reporter
	// Wall is the system clock at the start, and Now the same moment in node time. The broker keeps and stores every
	// time in node time, which does not jump with the system clock.
	Wall time.Time
	Now  mqtt.Millis
	// ScanBudget is how many more retained topics may be looked at before others must be given the lock.
	ScanBudget int

	runner *Runner
}

// NewMessageID returns an id that no other message of any node has.
func (tx *Txn) NewMessageID() mqtt.MessageID {
	tx.runner.lastID.N++
	return tx.runner.lastID
}

// After is the node time so many seconds from now.
func (tx *Txn) After(seconds uint32) mqtt.Millis { return tx.Now + 1000*mqtt.Millis(seconds) }

// ExportDeadline converts a deadline from node time to a date, which is what other parts and other nodes read in
// Message.Expires. 0 stays 0.
func (r *Runner) ExportDeadline(deadline mqtt.Millis) mqtt.Millis {
	if deadline == 0 {
		return 0
	}
	return max(1, mqtt.MillisOf(r.clock.ExportDeadline(deadline.Time())))
}

// ImportDeadline converts the other way.
func (r *Runner) ImportDeadline(date mqtt.Millis) mqtt.Millis {
	if date == 0 {
		return 0
	}
	return max(1, mqtt.MillisOf(r.clock.ImportDeadline(date.Time())))
}

// Runner starts transactions.
type Runner struct {
	store       *store.Store
	clock       *clock.Clock
	diskReaders chan struct{}
	reading     sync.WaitGroup

	// The store's lock guards these.
	txn     Txn
	lastID  mqtt.MessageID
	stopped bool
}

// NewRunner makes a Runner whose transactions report to reporter.
func NewRunner(st *store.Store, nodeClock *clock.Clock, reporter *report.Reporter) *Runner {
	r := &Runner{store: st, clock: nodeClock, diskReaders: make(chan struct{}, maxDiskReaders)}
	r.txn = Txn{Report: reporter, runner: r}
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	r.lastID.Run = binary.BigEndian.Uint64(random[:]) | 1
	return r
}

// Begin starts a transaction for a caller that is inside store.Update.
func (r *Runner) Begin(batch *store.Batch) *Txn {
	tx := &r.txn
	tx.Batch, tx.Wall, tx.ScanBudget = batch, time.Now(), retain.ScanItems
	tx.Now = mqtt.MillisOf(r.clock.At(tx.Wall))
	tx.Report.SetTime(mqtt.MillisOf(tx.Wall))
	return tx
}

// Run takes the lock and calls work, unless the runner has been stopped.
func (r *Runner) Run(work func(*Txn)) {
	r.store.Update(func(batch *store.Batch) {
		if !r.stopped {
			work(r.Begin(batch))
		}
	})
}

// RunAfter calls Run after a delay.
func (r *Runner) RunAfter(delay time.Duration, work func(*Txn)) *time.Timer {
	return time.AfterFunc(delay, func() { r.Run(work) })
}

// ReadDisk calls read without the lock, once the disk has all that tx has staged, and then apply in a new transaction.
func (r *Runner) ReadDisk(tx *Txn, read func() error, apply func(*Txn, error)) {
	tx.Batch.AfterSync(func() {
		r.Run(func(*Txn) {
			r.reading.Go(func() {
				r.diskReaders <- struct{}{}
				err := read()
				<-r.diskReaders
				r.Run(func(tx *Txn) { apply(tx, err) })
			})
		})
	})
}

// Stop makes Run do nothing from now on. The caller holds the lock.
func (r *Runner) Stop() { r.stopped = true }

// Stopped reports whether Stop has been called. The caller holds the lock.
func (r *Runner) Stopped() bool { return r.stopped }

// Wait waits for the reads of the disk that began before Stop.
func (r *Runner) Wait() { r.reading.Wait() }
