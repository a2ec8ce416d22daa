package broker

// This file removes, in the background, what has expired and what deleted queues have left on the disk.

import (
	"context"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const maintenanceInterval = time.Second

func (b *Broker) runMaintenance(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-clock.NextTick(maintenanceInterval):
			b.runner.Run(func(tx *Txn) {
				b.onceIDs.Expire(tx.Batch, tx.Now)
				b.retained.Sweep(tx.Batch, tx.Now)
				b.cleanUpQueues(tx)
			})
		}
	}
}

// cleanUpQueues frees what deleted queues have left on the disk, one after another.
func (b *Broker) cleanUpQueues(tx *Txn) {
	if b.cleaning {
		return
	}
	cleanup := b.sessions.Queues.NextCleanup()
	if cleanup == nil {
		return
	}
	b.cleaning = true
	b.runner.ReadDisk(tx, cleanup.Read, func(tx *Txn, err error) {
		if err != nil {
			tx.Report.Warn("cannot free the messages of a session that has ended", &mqtt.Action{Cause: mqtt.CauseDamaged, Detail: err.Error()})
		} else {
			cleanup.Finish(tx.Queues)
		}
		b.cleaning = false
		b.cleanUpQueues(tx)
	})
}
