package logstore

// This file appends to one log, and trims it.

import (
	"sync/atomic"

	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// EntryTarget is the most that Append puts in one body, unless a single record is larger.
	EntryTarget = 256 << 10
	// maxIdleBuffer is the most that a log keeps allocated between commits.
	maxIdleBuffer = 32 << 10
	// maxPointDeletes is how many entries are deleted one by one. Every range deletion slows Pebble's reads until the
	// next flush, and an outbox is trimmed at each acknowledgement.
	maxPointDeletes = 64
)

// Log is one epoch of one signed log.
type Log struct {
	logs    *Logs
	number  uint64
	id      siglog.ID
	durable atomic.Pointer[Range]

	// The fields below are guarded by the store's lock.

	staged  Range
	open    bool // this node appends to it
	dropped bool
	dirty   bool   // flush will run in this commit
	meta    string // for the entries to come
	body    []byte // records that wait for their entry
	count   uint64
}

func (ls *Logs) newLog(number uint64, id siglog.ID, stored Range) *Log {
	l := &Log{logs: ls, number: number, id: id, staged: stored, meta: stored.Head.Meta}
	l.durable.Store(&stored)
	return l
}

// ID names the log.
func (l *Log) ID() siglog.ID { return l.id }

// Staged is what will be held after this commit, but for records that still wait for their entry.
// Nothing of it may leave the process: see Durable.
func (l *Log) Staged() Range { return l.staged }

// Bytes is the size of all that is held or staged.
func (l *Log) Bytes() uint64 { return l.staged.Bytes() + uint64(len(l.body)) }

// LastRecord is the number of the last record that was appended or accepted.
func (l *Log) LastRecord() uint64 { return l.staged.Head.Records + l.count }

// Open reports whether this node may append to the log.
func (l *Log) Open() bool { return l.open }

// Append copies a record into the log, which must be open, and returns its number. The records of one commit share an
// entry, and so one signature, as far as EntryTarget allows.
func (l *Log) Append(batch *store.Batch, rec []byte) uint64 {
	l.mustBeOpen()
	if len(l.body)+len(rec) > EntryTarget {
		l.cut(batch)
	}
	l.body = siglog.AppendRecord(l.body, rec)
	l.count++
	l.markDirty(batch)
	batch.AddPending(len(rec))
	return l.LastRecord()
}

// AppendEntry adds a whole entry, whose body holds count records in a layout of the caller's own.
func (l *Log) AppendEntry(batch *store.Batch, count uint64, body []byte) siglog.Seal {
	l.mustBeOpen()
	l.cut(batch)
	l.sign(batch, count, body)
	return l.staged.Head
}

// SetMeta sets the Meta, of at most siglog.MaxMeta bytes, of the records appended from now on. A change is signed in
// this commit even if no record follows.
func (l *Log) SetMeta(batch *store.Batch, meta string) {
	l.mustBeOpen()
	if meta != l.meta {
		l.cut(batch)
		l.meta = meta
		l.markDirty(batch)
	}
}

// Cut signs the records that wait, so that the next one starts an entry. It returns the log's last seal:
// trimming through that leaves exactly what is appended from now on.
func (l *Log) Cut(batch *store.Batch) siglog.Seal {
	l.cut(batch)
	return l.staged.Head
}

// End signs the records that wait, and closes the epoch to appends for good. What it holds can still be read.
func (l *Log) End(batch *store.Batch) {
	if l.open {
		l.cut(batch)
		l.open = false
		l.markDirty(batch)
	}
}

// Trim forgets the entries up to and including the one with this seal, which came from this log.
func (l *Log) Trim(batch *store.Batch, through siglog.Seal) {
	if l.dropped || through.Seq <= l.staged.Base.Seq || through.Seq > l.staged.Head.Seq {
		return
	}
	l.deleteEntries(batch, through.Seq)
	l.staged.Base = through
	l.markDirty(batch)
}

// Drop forgets the log altogether, with any proof of a fork.
func (l *Log) Drop(batch *store.Batch) {
	if l.dropped {
		return
	}
	l.deleteEntries(batch, l.staged.Head.Seq)
	batch.Delete(l.stateKey())
	l.staged.Base = l.staged.Head
	l.dropped, l.open, l.body, l.count = true, false, nil, 0
	l.logs.remove(l)
	l.markDirty(batch)
}

func (l *Log) deleteEntries(batch *store.Batch, through uint64) {
	first := l.staged.Base.Seq + 1
	if through+1-first > maxPointDeletes {
		batch.DeleteRange(l.entryKey(first), l.entryKey(through+1))
		return
	}
	for seq := first; seq <= through; seq++ {
		batch.Delete(l.entryKey(seq))
	}
}

func (l *Log) mustBeOpen() {
	if !l.open {
		panic("logstore: append to " + l.id.String() + ", which is not open")
	}
}

func (l *Log) cut(batch *store.Batch) {
	if l.count == 0 {
		return
	}
	l.sign(batch, l.count, l.body)
	l.body, l.count = l.body[:0], 0
}

func (l *Log) sign(batch *store.Batch, count uint64, body []byte) {
	e := siglog.Sign(l.logs.opt.Key, l.id, l.staged.Head.Position, l.meta, count, body)
	batch.Set(l.entryKey(e.Seq), e.Raw)
	l.staged.Head = e.Seal
	l.markDirty(batch)
}

// markDirty makes this commit write the log's state, and publishes that state once it is on disk. It is published
// before any AfterSync function runs that is added after the change.
func (l *Log) markDirty(batch *store.Batch) {
	if l.dirty {
		return
	}
	l.dirty = true
	stored := new(Range)
	batch.BeforeCommit(func(batch *store.Batch) { *stored = l.flush(batch) })
	batch.AfterSync(func() {
		l.durable.Store(stored)
		if notify := l.logs.opt.OnDurable; notify != nil {
			notify(l)
		}
	})
}

func (l *Log) flush(batch *store.Batch) Range {
	l.cut(batch)
	if l.open && l.meta != l.staged.Head.Meta {
		l.sign(batch, 0, nil)
	}
	if cap(l.body) > maxIdleBuffer {
		l.body = nil
	}
	if !l.dropped {
		batch.Set(l.stateKey(), l.encodeState())
	}
	l.dirty = false
	return l.staged
}
