package txn

// This file starts transactions: at once, after a delay, in the background, or after a read of the disk.

import (
	"crypto/rand"
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/report"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// maxDiskReaders is how many queue loads and replays may read the disk at a time.
const maxDiskReaders = 4

// Options configure NewRunner.
type Options struct {
	Store  *store.Store
	Clock  *clock.Clock
	Queues *queue.Set
	Log    *report.RateLimitedLog
	// Workers is how many goroutines may call RunShared.
	Workers int
}

// Runner starts transactions.
type Runner struct {
	store       *store.Store
	clock       *clock.Clock
	run         uint64 // of every message id
	txns        []*Txn // one for each worker, and the last for all others
	diskReaders chan struct{}
	goroutines  sync.WaitGroup
	stopped     bool // guarded by the store's lock

	_      [64]byte // The fields above are only read.
	lastID atomic.Uint64

	mu     sync.Mutex
	queued []func(*Txn) // see RunSoon; the first is running
}

// NewRunner makes a Runner.
func NewRunner(opt Options) *Runner {
	r := &Runner{store: opt.Store, clock: opt.Clock, diskReaders: make(chan struct{}, maxDiskReaders)}
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	r.run = binary.BigEndian.Uint64(random[:]) | 1
	for slot := range opt.Workers + 1 {
		r.txns = append(r.txns, &Txn{
			Queues: opt.Queues.NewWriter(), Report: report.NewReporter(opt.Log), Slot: slot, runner: r, updater: opt.Store.NewUpdater(),
		})
	}
	return r
}

// Slots is the number of values that Txn.Slot can have.
func (r *Runner) Slots() int { return len(r.txns) }

// Reporters returns that of each slot.
func (r *Runner) Reporters() (reporters []*report.Reporter) {
	for _, tx := range r.txns {
		reporters = append(reporters, tx.Report)
	}
	return reporters
}

// Begin starts a transaction for a caller that has the store's lock to itself.
func (r *Runner) Begin(batch *store.Batch) *Txn {
	tx := r.txns[len(r.txns)-1]
	tx.begin(batch)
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

// RunShared calls work in a transaction that runs beside those of the other workers. Each worker is one goroutine.
func (r *Runner) RunShared(worker int, work func(*Txn)) {
	tx := r.txns[worker]
	tx.updater.UpdateShared(func(batch *store.Batch) {
		tx.begin(batch)
		tx.Shared = true
		tx.Report.BeginBuffering()
		work(tx)
		tx.endShared()
	})
}

// RunAfter calls Run after a delay.
func (r *Runner) RunAfter(delay time.Duration, work func(*Txn)) *time.Timer {
	return time.AfterFunc(delay, func() { r.Run(work) })
}

// RunSoon calls Run in the background. Such work runs one piece at a time, so that however much of it there is, a
// client waits for one piece at most. The caller holds the lock.
func (r *Runner) RunSoon(work func(*Txn)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return
	}
	r.queued = append(r.queued, work)
	if len(r.queued) == 1 {
		r.goroutines.Go(func() { r.runQueued(work) })
	}
}

func (r *Runner) runQueued(work func(*Txn)) {
	for work != nil {
		r.Run(work)
		runtime.Gosched()
		r.mu.Lock()
		work, r.queued[0], r.queued = nil, nil, r.queued[1:]
		if len(r.queued) > 0 {
			work = r.queued[0]
		}
		r.mu.Unlock()
	}
}

// ReadDisk calls read without the lock, once the disk has all that tx has staged, and then apply in a new transaction.
func (r *Runner) ReadDisk(tx *Txn, read func() error, apply func(*Txn, error)) {
	tx.Batch.AfterSync(func() {
		r.Run(func(tx *Txn) { r.ReadSynced(tx, read, apply) })
	})
}

// ReadSynced is ReadDisk for data that is on disk already, and so waits for no commit.
func (r *Runner) ReadSynced(_ *Txn, read func() error, apply func(*Txn, error)) {
	if r.stopped {
		return
	}
	r.goroutines.Go(func() {
		r.diskReaders <- struct{}{}
		err := read()
		r.Run(func(tx *Txn) { apply(tx, err) })
		<-r.diskReaders
	})
}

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

// Stop makes Run do nothing from now on. The caller has the lock to itself.
func (r *Runner) Stop() { r.stopped = true }

// Stopped reports whether Stop has been called. The caller holds the lock.
func (r *Runner) Stopped() bool { return r.stopped }

// Wait waits for the background work that began before Stop.
func (r *Runner) Wait() { r.goroutines.Wait() }
