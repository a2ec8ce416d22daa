package ledger

// Deleting events that are older than Options.KeepEvents.

import (
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// maxPruneInterval is the longest wait between two looks for old events.
const maxPruneInterval = time.Minute

// ReleaseEvents lets the events up to a seq be pruned once they are old enough. The caller has staged in the journal's
// store all that it needs of them. It does not wait.
func (l *Ledger) ReleaseEvents(upTo uint64) { l.releasedEvents.Store(upTo) }

// PrunedTo is the seq up to which this node has no events, because it pruned them or began at a snapshot. It never waits.
func (l *Ledger) PrunedTo() uint64 { return l.state.PrunedTo() }

func (l *Ledger) pruneEvents() {
	if l.opt.KeepEvents <= 0 {
		return
	}
	ticker := time.NewTicker(min(max(l.opt.KeepEvents/4, pollInterval), maxPruneInterval))
	defer ticker.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-ticker.C:
		}
		if err := l.pruneOldEvents(); err != nil && l.ctx.Err() == nil {
			l.opt.Log.Error("cannot prune old events: they stay until the next try", "error", err)
		}
	}
}

func (l *Ledger) pruneOldEvents() error {
	released := l.releasedEvents.Load()
	if released <= l.PrunedTo() {
		return nil
	}
	// What was staged for those events must be on disk, or a crash would need them again.
	if err := l.opt.Journal.Sync(l.ctx); err != nil {
		return err
	}
	before := op.TimeOf(l.opt.Clock.StableDate().Add(-l.opt.KeepEvents))
	for l.ctx.Err() == nil {
		if pruned, err := l.state.Prune(before, released); pruned == 0 || err != nil {
			return err
		}
	}
	return nil
}
