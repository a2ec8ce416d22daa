package store

// This file collects the writes of the next commit.

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// The states of a batch.
const (
	batchIdle = iota
	batchNeedsCommit
	batchAnnounced // the committer has been woken for it
)

// Batch collects the writes that the next commit makes. It is valid only inside Update or UpdateShared, and safe for
// concurrent use there. Keys and values are copied.
//
// Pebble's batch methods fail only for an indexed batch, which this is not, so their errors are dropped.
type Batch struct {
	db     *pebble.DB
	number uint64
	state  atomic.Int32
	size   atomic.Int64

	mu           sync.Mutex
	writes       *pebble.Batch
	beforeCommit []func(*Batch)
	afterSync    []func()
}

// Set stages a value.
func (b *Batch) Set(key, value []byte) {
	b.mu.Lock()
	_ = b.writes.Set(key, value, nil)
	b.finishAddition(len(key) + len(value))
}

// Delete stages the removal of a key.
func (b *Batch) Delete(key []byte) {
	b.mu.Lock()
	_ = b.writes.Delete(key, nil)
	b.finishAddition(len(key))
}

// DeleteRange stages the removal of the keys in [start, end).
func (b *Batch) DeleteRange(start, end []byte) {
	b.mu.Lock()
	_ = b.writes.DeleteRange(start, end, nil)
	b.finishAddition(len(start) + len(end))
}

// BeforeCommit runs f with the lock to itself just before the batch is written, so that many changes in memory can
// become one value.
func (b *Batch) BeforeCommit(f func(*Batch)) {
	b.mu.Lock()
	b.beforeCommit = append(b.beforeCommit, f)
	b.finishAddition(0)
}

// AfterSync runs f once the batch is on disk, and never if that fails. Such functions run in the order in which they
// were added, on the committing goroutine and without the lock: they may call Update, and must not wait.
func (b *Batch) AfterSync(f func()) {
	b.mu.Lock()
	b.afterSync = append(b.afterSync, f)
	b.finishAddition(0)
}

// finishAddition releases b.mu, counts the added bytes, and asks for a commit.
func (b *Batch) finishAddition(addedBytes int) {
	b.mu.Unlock()
	b.AddPending(addedBytes)
	b.requireCommit()
}

func (b *Batch) requireCommit() {
	if b.state.Load() == batchIdle {
		b.state.CompareAndSwap(batchIdle, batchNeedsCommit)
	}
}

// AddPending counts in Size the bytes that a BeforeCommit function will write.
func (b *Batch) AddPending(bytes int) { b.size.Add(int64(bytes)) }

// Grow makes room for this many bytes in a batch that is still empty, so that a large one is not copied as it fills.
func (b *Batch) Grow(bytes int) {
	const spare = 1 << 10 // for the batch's header and its number
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > spare && b.writes.Empty() {
		_ = b.writes.Close()
		b.writes = b.db.NewBatchWithSize(bytes + spare)
	}
}

// Number is that of the commit that writes the batch. Numbers start at 1 each time the store is opened.
func (b *Batch) Number() uint64 { return b.number }

// Barrier returns the commit after which all that has been staged so far is on disk, for a caller that will wait for
// it. That commit is made even if the batch stays empty.
func (b *Batch) Barrier() uint64 {
	b.requireCommit()
	return b.number
}

// Size is about the number of bytes in the batch. Pebble panics at 4 GiB.
func (b *Batch) Size() int64 { return b.size.Load() }

// complete returns the batch's writes and what is to run after their sync, and starts the next batch. The caller has
// the store's lock to itself.
func (b *Batch) complete(spare []func()) (writes *pebble.Batch, afterSync []func()) {
	for i := 0; i < len(b.beforeCommit); i++ { // one may add another
		b.beforeCommit[i](b)
	}
	writes, afterSync = b.writes, b.afterSync
	b.writes, b.beforeCommit, b.afterSync = b.db.NewBatch(), reset(b.beforeCommit), spare
	b.number++
	b.size.Store(0)
	b.state.Store(batchIdle)
	return writes, afterSync
}
