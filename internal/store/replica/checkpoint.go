package replica

// This file records how far the stores have got, and removes the entries that are no longer needed.

import (
	"time"

	"github.com/waybill-broker/waybill/internal/store"
)

// saveState stages the state, and does not wait for the disk.
func (g *Group) saveState() { g.log.db.Update(g.stageState) }

func (g *Group) stageState(batch *store.Batch) {
	g.log.stageState(batch, &g.state)
	g.stateChanged = false
	var checkpoint uint64
	if g.state.isMember() { // Otherwise it is that of an earlier id, and perhaps of another group.
		checkpoint = g.state.Checkpoint
	}
	batch.AfterSync(func() { g.locked(func() { g.durableCheckpoint = checkpoint }) })
}

func (g *Group) advanceCheckpoint(index uint64) {
	if index > g.state.Checkpoint {
		g.state.Checkpoint, g.stateChanged = index, true
	}
}

// The log is kept for a member that lacks it, unless that would take more than this. It then needs a snapshot.
const (
	maxLogForConnected = 8 << 30
	maxLogForAbsent    = 512 << 20
	maxAbsence         = time.Hour
)

// trimLog removes the entries that this replica's stores hold, and that no other is likely to ask for.
func (g *Group) trimLog() {
	if !g.state.isMember() {
		return
	}
	index := g.state.Checkpoint
	for _, m := range g.state.Group.Members {
		if m.ID == g.state.ID || g.log.db.DiskLow() {
			continue
		}
		has, limit := g.state.Seen[m.ID], uint64(maxLogForConnected)
		if g.routes[m.ID] == nil {
			limit = maxLogForAbsent
			if has < g.log.base.Index || has < g.state.PurgeUpTo || time.Since(g.peers[m.Address].heard) > maxAbsence {
				continue
			}
		}
		if g.log.sizeAfter(has) <= limit {
			index = min(index, has)
		}
	}
	if index > g.log.base.Index {
		g.log.db.Update(func(batch *store.Batch) {
			g.log.truncate(batch, index)
			if g.state.PurgeUpTo != 0 && index >= g.state.PurgeUpTo {
				g.markLogForPurge(batch)
			}
			g.stageState(batch)
		})
	}
}

// noteErasure is for an entry whose batch marks data for a purge. Earlier entries may hold that data.
func (g *Group) noteErasure(index uint64) {
	if index > max(g.state.PurgeUpTo, g.log.base.Index) {
		g.state.PurgeUpTo, g.stateChanged = index, true
	}
}

func (g *Group) markLogForPurge(batch *store.Batch) {
	markEntriesForPurge(batch)
	g.state.PurgeUpTo = 0
	signal(g.purgeDue)
}

func markEntriesForPurge(batch *store.Batch) {
	batch.MarkForPurge([]byte(entryPrefix), store.PrefixEnd([]byte(entryPrefix)))
}

// purgeLog begins with what an earlier run has left marked.
func (g *Group) purgeLog() {
	for {
		if err := g.log.db.Purge(g.ctx); err != nil && g.ctx.Err() == nil {
			g.opt.Log.Error("cannot remove erased data from the files of the replication log; check the disk, and restart", "error", err)
		}
		select {
		case <-g.purgeDue:
		case <-g.ctx.Done():
			return
		}
	}
}
