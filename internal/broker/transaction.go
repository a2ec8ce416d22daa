package broker

// This file has what a protocol's adapter needs to run a transaction, and to wait for its result.

import (
	"context"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/report"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// BackpressureInterval is how often a publisher that waits for a full queue should look at it again.
const BackpressureInterval = 2 * time.Millisecond

// Update runs work in a transaction. work must not wait or do I/O. Whoever takes requests from the network calls
// Throttle between transactions.
func (b *Broker) Update(work func(*Txn)) {
	b.store.Update(func(batch *store.Batch) { work(b.runner.Begin(batch)) })
}

// Workers is how many goroutines may call UpdateShared.
func (b *Broker) Workers() int { return b.runner.Slots() - 1 }

// UpdateShared is Update for the worker with this number, beside the transactions of the other workers. Any call to
// the broker may upgrade the transaction, and find that an attachment has been closed meanwhile.
func (b *Broker) UpdateShared(worker int, work func(*Txn)) {
	if b.Workers() == 1 {
		b.Update(work)
		return
	}
	b.runner.RunShared(worker, work)
}

// Behind reports whether the store, and whether the audit trail, has far more to write than its disk has taken.
func (b *Broker) Behind() (store, audit bool) {
	return b.store.Behind(), slices.ContainsFunc(b.recorders, report.Recorder.Behind)
}

// Throttle waits while either is behind. The caller does not hold the lock.
func (b *Broker) Throttle() {
	b.store.Throttle()
	for _, recorder := range b.recorders {
		recorder.Throttle()
	}
}

// Wait returns nil once a request may be acknowledged, and otherwise its refusal or why it could not be stored. It is
// for adapters that have a goroutine for each request or client. The caller does not hold the lock.
func (b *Broker) Wait(ctx context.Context, result Result) error {
	if result.Refusal != nil {
		return result.Refusal
	}
	if err := b.store.WaitSynced(ctx, result.Commit); err != nil {
		return err
	}
	for deadline := time.Now().Add(mqtt.BackpressureTimeout); len(result.Full) > 0 && time.Now().Before(deadline); {
		b.Update(func(tx *Txn) {
			result.Full = slices.DeleteFunc(result.Full, func(queue *mqtt.Backpressure) bool { return !queue.Throttles(tx.Now) })
		})
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(BackpressureInterval):
		}
	}
	return nil
}
