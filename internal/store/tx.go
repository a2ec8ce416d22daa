package store

import "github.com/cockroachdb/pebble/v2"

// Tx is the open batch. It is valid only inside Update. Keys and values are copied.
//
// Pebble's batch methods fail only for an indexed batch, which this is not, so their errors are dropped.
type Tx struct {
	store  *Store
	batch  *pebble.Batch
	commit uint64
	writes uint64

	deferredBytes int
	announced     bool // the committer has been woken for this batch
	beforeCommit  []func(*Tx)
	afterSync     []func()
	afterUpdate   []func()
}

// Set stages a value.
func (tx *Tx) Set(key, value []byte) {
	tx.writes++
	_ = tx.batch.Set(key, value, nil)
}

// Delete stages the removal of a key.
func (tx *Tx) Delete(key []byte) {
	tx.writes++
	_ = tx.batch.Delete(key, nil)
}

// DeleteRange stages the removal of the keys in [start, end).
func (tx *Tx) DeleteRange(start, end []byte) {
	tx.writes++
	_ = tx.batch.DeleteRange(start, end, nil)
}

// Reserve makes room for this many bytes in a batch that is still empty, which spares a large one its growing.
func (tx *Tx) Reserve(bytes int) {
	const spare = 1 << 10 // for the batch's header and its number
	if bytes > spare && tx.batch.Empty() {
		_ = tx.batch.Close()
		tx.batch = tx.store.db.NewBatchWithSize(bytes + spare)
	}
}

// BeforeCommit runs f under the lock just before this batch is written, so that many changes in memory can
// become one value. Call Defer for each of those changes.
func (tx *Tx) BeforeCommit(f func(*Tx)) { tx.beforeCommit = append(tx.beforeCommit, f) }

// Defer declares a change of about this many bytes that a BeforeCommit function will write.
func (tx *Tx) Defer(bytes int) {
	tx.writes++
	tx.deferredBytes += bytes
}

// AfterSync runs f once all that is staged so far is on disk, and never if that fails. Callbacks run in staging
// order on the committing goroutine, without the lock: they may call Update, and must not wait.
func (tx *Tx) AfterSync(f func()) { tx.afterSync = append(tx.afterSync, f) }

// AfterUpdate runs f on the calling goroutine as soon as this Update has released the lock.
func (tx *Tx) AfterUpdate(f func()) { tx.afterUpdate = append(tx.afterUpdate, f) }

// Commit is the number of this batch. Numbers start at 1 each time the store is opened.
func (tx *Tx) Commit() uint64 { return tx.commit }

// Writes counts the changes staged since the store was opened. If it has risen across a call, then that call
// owes something to the disk and its acknowledgement must wait for the sync.
func (tx *Tx) Writes() uint64 { return tx.writes }

// Staged is about the size of this batch, in bytes. Pebble panics at 4 GiB.
func (tx *Tx) Staged() int64 { return int64(tx.batch.Len()) + int64(tx.deferredBytes) }

// DiskLow reports whether free space is below the reserve. New durable work must then be refused.
func (tx *Tx) DiskLow() bool { return tx.store.DiskLow() }

func (tx *Tx) hasWork() bool {
	return len(tx.afterSync) > 0 || len(tx.beforeCommit) > 0 || !tx.batch.Empty()
}
