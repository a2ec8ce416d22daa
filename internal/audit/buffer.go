package audit

// This file takes the actions of broker transactions that run side by side.

import (
	"slices"
	"sync/atomic"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// buffer is one worker's mqtt.ActionBuffer.
//
// A query looks for a message's progress only after its record. Another worker can deliver a message, and take its
// acknowledgement, before the transaction that published it has ended. So progress is deferred until every transaction
// that began before the end of its own has ended too.
type buffer struct {
	recorder          *Recorder
	records, progress *trail.Runs
	// transaction is the number of the one that is open, or 0.
	transaction atomic.Uint64

	_ [64]byte // It must not share a cache line with the next.
}

// buffers is what the Recorder knows of them. Its lock guards all but lastTransaction.
type buffers struct {
	all             []*buffer
	lastTransaction atomic.Uint64
	deferred        []deferredProgress
	spare           []*trail.Runs
}

type deferredProgress struct {
	runs  *trail.Runs
	after uint64 // the last transaction that had begun
}

// NewBuffer is part of broker.Recorder.
func (r *Recorder) NewBuffer() mqtt.ActionBuffer {
	b := &buffer{recorder: r, records: trail.NewRuns(r.key), progress: trail.NewRuns(r.key)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.buffers.all = append(r.buffers.all, b)
	return b
}

func (b *buffer) Begin() { b.transaction.Store(b.recorder.buffers.lastTransaction.Add(1)) }

func (b *buffer) Observe(a *mqtt.Action) {
	r := b.recorder
	switch {
	case a.Kind == mqtt.Progress:
		b.progress.Add(a)
	case a.Conn == nil && !r.needsEvidence(a):
		b.records.Add(a)
	default:
		r.mu.Lock()
		r.addRuns(b.records)
		r.mu.Unlock()
		r.Observe(a)
	}
}

func (b *buffer) End() {
	r, all := b.recorder, &b.recorder.buffers
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addRuns(b.records)
	b.transaction.Store(0)
	if !b.progress.Empty() {
		all.deferred = append(all.deferred, deferredProgress{b.progress, all.lastTransaction.Load()})
		if last := len(all.spare) - 1; last >= 0 {
			b.progress, all.spare = all.spare[last], all.spare[:last]
		} else {
			b.progress = trail.NewRuns(r.key)
		}
	}
	released := 0
	for ; released < len(all.deferred) && all.haveEnded(all.deferred[released].after); released++ {
		r.addRuns(all.deferred[released].runs)
		all.spare = append(all.spare, all.deferred[released].runs)
	}
	all.deferred = slices.Delete(all.deferred, 0, released)
}

// haveEnded reports whether no transaction up to this one is open.
func (all *buffers) haveEnded(last uint64) bool {
	return !slices.ContainsFunc(all.all, func(b *buffer) bool {
		open := b.transaction.Load()
		return open != 0 && open <= last
	})
}

func (r *Recorder) addRuns(runs *trail.Runs) {
	if runs.Empty() {
		return
	}
	if r.closed {
		*runs = *trail.NewRuns(r.key)
		return
	}
	for runs.MoveTo(r.open) {
		r.rotateFull()
	}
	if !r.needsAnchor.Load() {
		r.needsAnchor.Store(true)
	}
}
