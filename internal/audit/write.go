package audit

// This file is the goroutine that takes blocks to the disk.

import (
	"context"
	"slices"

	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// commitBytes is how much is gathered for one sync. On a single core each sync stalls the broker too.
const commitBytes = 2 << 20

// commitSize is less for a small trail, whose write-ahead logs would otherwise outgrow it.
func (r *Recorder) commitSize() int {
	if r.opt.MaxSize > 0 {
		return int(min(commitBytes, r.opt.MaxSize/trimFraction))
	}
	return commitBytes
}

// write runs until Close, or until the store fails, which stops the node.
func (r *Recorder) write() {
	defer close(r.stopped)
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.closed = true
		r.room.Broadcast()
	}()
	tick := clock.NextTick(flushInterval)
	for r.opt.Store.Err() == nil {
		select {
		case <-r.wake:
			r.pack()
			if r.packedBytes >= r.commitSize() {
				r.commit()
			}
		case <-tick:
			tick = clock.NextTick(flushInterval)
			r.writeAll(false)
		case then := <-r.flushes:
			r.writeAll(true)
			then()
		case <-r.stop:
			r.reportTrimmed()
			r.note(trail.Stopped, 0, "")
			r.writeAll(true)
			return
		}
	}
}

// writeAll also writes the block that is not full. Unless urgent, counted refusals wait for their interval.
func (r *Recorder) writeAll(urgent bool) {
	date, now := r.now(), r.nodeTime()
	r.mu.Lock()
	if urgent || now >= r.refusals.due {
		r.addAggregates(date, now)
	}
	if r.open.Len() > 0 {
		r.rotate()
	} else {
		r.spare = nil // A quiet node gives back the memory of a burst.
	}
	r.mu.Unlock()
	r.pack()
	r.commit()
}

// pack finishes the blocks that wait, while they are still in the processor's cache.
func (r *Recorder) pack() {
	r.mu.Lock()
	builders := r.waiting
	r.mu.Unlock()
	for _, b := range builders {
		block := b.Finish(r.codec, r.opt.Node)
		r.packed, r.packedBytes = append(r.packed, block), r.packedBytes+len(block.Body)+keyCost*len(block.Terms)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spare, r.waiting = append(r.spare, builders...), slices.Clone(r.waiting[len(builders):])
	r.behind.Store(len(r.waiting) > maxWaiting)
	r.room.Broadcast()
}

// commit signs and syncs what has been packed, and makes room for it.
func (r *Recorder) commit() {
	if len(r.packed) > 0 {
		_ = r.opt.Store.UpdateSync(context.Background(), func(batch *store.Batch) { // write asks the store for its error.
			for i := range r.packed {
				r.append(batch, &r.packed[i])
			}
		})
		r.packed, r.packedBytes = nil, 0
	}
	if err := r.retain(); err != nil && !r.retainer.failing {
		r.retainer.failing = true
		r.opt.Log.Error("cannot trim the audit trail, which may now grow past audit.max_size", "error", err)
	}
}

func (r *Recorder) append(batch *store.Batch, block *trail.Finished) {
	r.log.SetMeta(batch, evidence.Meta(r.link, block.Root))
	seal := r.log.AppendEntry(batch, block.Records, block.Body)
	r.index.add(batch, r.log.ID().Epoch, &seal, block, r.nodeTime())
	r.savePeople(batch, block.People)
}
