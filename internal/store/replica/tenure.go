package replica

// This file is the active replica's side: it takes the node's batches, and says when the node must stop.

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// commitTimeout ends a tenure whose batches do not commit although it still leads, as when its own disk hangs.
	commitTimeout = 10 * time.Second
	// syncTimeout ends a replica one of whose stores has failed, because the log would otherwise grow without end. It is
	// counted in rounds of maintenance, so that it does not pass while the process is paused.
	syncTimeout = 2 * time.Minute
	syncRounds  = int(syncTimeout / (heartbeatTicks * tickInterval))
)

// Tenure is one period in which this replica is the active one. Only its Replicators write to the stores meanwhile.
type Tenure struct {
	group *Group
	ctx   context.Context // its cause wraps store.ErrNotActive
	stop  context.CancelCauseFunc

	switching chan struct{}

	// Group.mu guards the rest.
	started     bool
	successor   uint64
	replicators []*replicator
	proposals   []proposal // in the order of their entries
}

type proposal struct {
	index     uint64
	at        time.Time
	committed chan<- struct{}
}

// replicator is a store.Replicator.
type replicator struct {
	tenure    *Tenure
	store     string
	committed chan struct{}
	// unsynced is at most the first entry that the store does not have on disk, or 0 if it has all. Group.mu guards it.
	unsynced       uint64
	unsyncedRounds int
}

func (g *Group) beginTenure() *Tenure {
	t := &Tenure{group: g, switching: make(chan struct{})}
	t.ctx, t.stop = context.WithCancelCause(context.Background())
	g.tenure = t
	g.announce()
	return t
}

// Replicator returns the replicator of one of Options.Stores.
func (t *Tenure) Replicator(storeName string) store.Replicator {
	r := &replicator{tenure: t, store: storeName, committed: make(chan struct{}, 1)}
	t.group.locked(func() { t.replicators = append(t.replicators, r) })
	return r
}

// Started says that the node takes clients. The standbys are told at once.
func (t *Tenure) Started() {
	t.group.locked(func() {
		t.started = true
		for l := range t.group.links {
			signal(l.reportNow)
		}
	})
}

// Revoked is closed when no further batch will be replicated. Stop the node then.
func (t *Tenure) Revoked() <-chan struct{} { return t.ctx.Done() }

// Err says why the tenure was revoked, or is nil.
func (t *Tenure) Err() error { return context.Cause(t.ctx) }

// Switching is closed when an operator has asked for another replica to take over. Stop the node in good order then.
func (t *Tenure) Switching() <-chan struct{} { return t.switching }

// Serving reports whether no other replica can be active at this moment.
func (t *Tenure) Serving() (serving bool) {
	t.group.locked(func() { serving = t.ctx.Err() == nil && t.successor == 0 && t.group.hasLease() })
	return serving
}

// End follows the closing of the node's stores. After Switching it hands over.
func (t *Tenure) End() {
	g := t.group
	g.locked(func() {
		t.maintain()
		t.revoke("it has stopped serving")
		g.tenure, g.nodeTime = nil, g.nodeTime.frozen()
		if t.successor != 0 && g.isLeader() {
			g.transferTo(t.successor)
		}
	})
}

func (t *Tenure) revoke(why string) {
	t.stop(fmt.Errorf("%w: %s", store.ErrNotActive, why))
	t.proposals = nil
}

// maintain advances the checkpoint. Once the tenure is revoked, entries may commit that no store has been given.
func (t *Tenure) maintain() {
	g := t.group
	if t.ctx.Err() != nil {
		return
	}
	checkpoint := g.committed
	for _, r := range t.replicators {
		if r.unsynced == 0 {
			continue
		}
		checkpoint = min(checkpoint, r.unsynced-1)
		r.unsyncedRounds++
		if r.unsyncedRounds > syncRounds {
			g.fail(fmt.Errorf("the store %s has written nothing for %v: check the disk, then start this replica again", r.store, syncTimeout))
		}
	}
	g.advanceCheckpoint(checkpoint)
	if len(t.proposals) > 0 && time.Since(t.proposals[0].at) > commitTimeout {
		t.revoke(fmt.Sprintf("a write has not reached a majority of the replicas' disks in %v", commitTimeout))
		if best := g.bestSuccessor(); best != nil {
			g.transferTo(best.ID)
		}
	}
}

// release answers the proposals that have committed.
func (t *Tenure) release() {
	for len(t.proposals) > 0 && t.proposals[0].index <= t.group.committed {
		t.proposals[0].committed <- struct{}{}
		t.proposals = t.proposals[1:]
	}
}

func (r *replicator) Replicate(batch []byte) error {
	t, g := r.tenure, r.tenure.group
	if len(batch) == 0 {
		if g.await(t.ctx, func() (bool, error) { return g.hasLease(), t.Err() }) != nil {
			return r.stopped()
		}
		return nil
	}
	part := batchPart{store: r.store, last: uint64(len(batch)-1) / maxPartBytes}
	erases := store.MarksForPurge(batch)
	for ; len(batch) > 0; part.number++ {
		size := min(len(batch), maxPartBytes)
		part.data, batch = batch[:size], batch[size:]
		entry := part.encode()
		g.locked(func() { r.propose(entry) })
		if err := r.awaitCommit(); err != nil {
			return err
		}
	}
	if erases {
		g.locked(func() { g.noteErasure(g.committed) })
	}
	return nil
}

func (r *replicator) propose(entry []byte) {
	t, g := r.tenure, r.tenure.group
	if t.ctx.Err() != nil {
		return
	}
	if err := g.raft.Propose(entry); err != nil {
		t.revoke(err.Error())
		return
	}
	index := g.log.last() + 1 // The log has all that Raft appended before this call.
	if r.unsynced == 0 {
		r.unsynced, r.unsyncedRounds = index, 0
	}
	t.proposals = append(t.proposals, proposal{index, time.Now(), r.committed})
}

func (r *replicator) awaitCommit() error {
	select {
	case <-r.committed:
		return nil
	case <-r.tenure.ctx.Done():
	case <-r.tenure.group.ctx.Done():
	}
	return r.stopped()
}

func (r *replicator) stopped() error {
	if err := r.tenure.Err(); err != nil {
		return err
	}
	return fmt.Errorf("%w: %w", store.ErrNotActive, r.tenure.group.Err())
}

func (r *replicator) Synced() { r.tenure.group.locked(func() { r.unsynced = 0 }) }
