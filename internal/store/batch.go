package store

import "github.com/cockroachdb/pebble/v2"

// Batch collects the writes that the next commit makes. It is valid only inside Update. Keys and values are copied.
//
// Pebble's batch methods fail only for an indexed batch, which this is not, so their errors are dropped.
type Batch struct {
	db     *pebble.DB
	writes *pebble.Batch
	number uint64

	pendingBytes int
	awaited      bool // see Barrier
	announced    bool // the committer has been woken for it
	beforeCommit []func(*Batch)
	afterSync    []func()
}

// Set stages a value.
func (b *Batch) Set(key, value []byte) { _ = b.writes.Set(key, value, nil) }

// Delete stages the removal of a key.
func (b *Batch) Delete(key []byte) { _ = b.writes.Delete(key, nil) }

// DeleteRange stages the removal of the keys in [start, end).
func (b *Batch) DeleteRange(start, end []byte) { _ = b.writes.DeleteRange(start, end, nil) }

// Grow makes room for this many bytes in a batch that is still empty, so that a large one is not copied as it fills.
func (b *Batch) Grow(bytes int) {
	const spare = 1 << 10 // for the batch's header and its number
	if bytes > spare && b.writes.Empty() {
		_ = b.writes.Close()
		b.writes = b.db.NewBatchWithSize(bytes + spare)
	}
}

// BeforeCommit runs f under the lock just before the batch is written, so that many changes in memory can become one value.
func (b *Batch) BeforeCommit(f func(*Batch)) { b.beforeCommit = append(b.beforeCommit, f) }

// AddPending counts in Size the bytes that a BeforeCommit function will write.
func (b *Batch) AddPending(bytes int) { b.pendingBytes += bytes }

// AfterSync runs f once the batch is on disk, and never if that fails. Such functions run in the order in which they
// were added, on the committing goroutine and without the lock: they may call Update, and must not wait.
func (b *Batch) AfterSync(f func()) { b.afterSync = append(b.afterSync, f) }

// Number is that of the commit that writes the batch. Numbers start at 1 each time the store is opened.
func (b *Batch) Number() uint64 { return b.number }

// Barrier returns the commit after which all that has been staged so far is on disk, for a caller that will wait for
// it. That commit is made even if the batch stays empty.
func (b *Batch) Barrier() uint64 {
	b.awaited = true
	return b.number
}

// Size is about the number of bytes in the batch. Pebble panics at 4 GiB.
func (b *Batch) Size() int64 { return int64(b.writes.Len()) + int64(b.pendingBytes) }

// Empty reports whether the batch has nothing to write, now or before its commit.
func (b *Batch) Empty() bool { return len(b.beforeCommit) == 0 && b.writes.Empty() }

func (b *Batch) needsCommit() bool { return b.awaited || len(b.afterSync) > 0 || !b.Empty() }
