// Package txn runs the broker's work under the store's lock, whether a client, a timer or a read of the disk starts it.
package txn

import (
	"time"

	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/report"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// scanBudget is how many retained topics one transaction looks at, which bounds how long others wait for it.
	scanBudget = 256
	// idBlock is how many message ids a worker takes at a time.
	idBlock = 1024
)

// Txn is a piece of work under the store's lock. What it writes for one request reaches the disk together. It must not
// be kept after the function that it was passed to has returned.
//
// Most transactions have the lock to themselves. One that is Shared runs beside others, and may change only the
// sessions that it has locked and what belongs to its worker. It calls Upgrade before it changes anything else.
type Txn struct {
	Batch  *store.Batch
	Queues *queue.Writer
	Report *report.Reporter
	// Wall is the system clock at the start, and Now the same moment in node time. The broker keeps and stores every
	// time in node time, which does not jump with the system clock.
	Wall time.Time
	Now  mqtt.Millis
	// ScanBudget is how many more retained topics may be looked at before others must be given the lock.
	ScanBudget int
	// Work is about the bytes that the transaction has had stored and sent.
	Work int
	// Slot is below Runner.Slots, and differs between transactions that run at the same time.
	Slot   int
	Shared bool

	runner          *Runner
	updater         store.Updater
	lastID, idLimit uint64

	_ [64]byte // Each worker writes to its own Txn, which must not share a cache line with the next.
}

func (tx *Txn) begin(batch *store.Batch) {
	tx.Batch, tx.ScanBudget, tx.Work = batch, scanBudget, 0
	tx.Queues.Use(batch)
	tx.readClock()
}

func (tx *Txn) readClock() {
	tx.Wall = time.Now()
	tx.Now = mqtt.MillisOf(tx.runner.clock.At(tx.Wall))
	tx.Report.SetTime(mqtt.MillisOf(tx.Wall))
}

// Upgrade gives the transaction the lock to itself, for the rest of its work. If it was Shared, other transactions and
// a commit may have come between, so check again whatever they can have changed.
func (tx *Txn) Upgrade() {
	if tx.Shared {
		tx.endShared()
		tx.updater.Upgrade()
		tx.readClock()
	}
}

func (tx *Txn) endShared() {
	if tx.Shared {
		tx.Shared = false
		tx.Report.EndBuffering()
	}
}

// NewMessageID returns an id that no other message of any node has.
func (tx *Txn) NewMessageID() mqtt.MessageID {
	r := tx.runner
	if tx.lastID == tx.idLimit {
		tx.idLimit = r.lastID.Add(idBlock)
		tx.lastID = tx.idLimit - idBlock
	}
	tx.lastID++
	return mqtt.MessageID{Run: r.run, N: tx.lastID}
}

// After is the node time so many seconds from now.
func (tx *Txn) After(seconds uint32) mqtt.Millis { return tx.Now + 1000*mqtt.Millis(seconds) }
