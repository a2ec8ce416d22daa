package wantlog

// This file writes a want-log, and replays one into the facts that are in force.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

const (
	completeMeta = "whole" // the Meta of the entries after a snapshot

	// slack is how far a log may grow beyond twice its snapshot.
	slack = 1 << 20
	// MaxBytes bounds a peer's want-log on our disk. One that is compacted as ours are stays well below.
	MaxBytes = 2*route.MaxBytes + 64<<20
	// maxFacts bounds the memory of a replay. The routing table takes fewer.
	maxFacts = 1_200_000

	readEntries = 1024
	readBytes   = 1 << 20
)

// IsComplete reports whether a log that ends with this seal holds all of its snapshot.
func IsComplete(head siglog.Seal) bool { return head.Meta == completeMeta }

// Facts decodes an entry.
func Facts(e *siglog.Entry) ([]Fact, error) {
	if err := e.CheckRecords(); err != nil {
		return nil, err
	}
	var facts []Fact
	for _, rec := range e.All() {
		f, err := Decode(rec)
		if err != nil {
			return nil, fmt.Errorf("a fact in a want-log: %w", err)
		}
		facts = append(facts, f)
	}
	return facts, nil
}

// Replay reads a log from the disk, and returns the facts that stand at its end, in an order that is safe to apply.
func Replay(l *logstore.Log) ([]Fact, error) {
	set := map[Want]Fact{}
	for after := uint64(0); ; {
		entries, gap, err := l.Read(after, readEntries, readBytes)
		switch {
		case err != nil:
			return nil, err
		case gap != nil:
			return nil, errors.New("a want-log has lost its start")
		case len(entries) == 0:
			return inOrder(set), nil
		}
		for i := range entries {
			if err := applyEntry(set, &entries[i]); err != nil {
				return nil, err
			}
		}
		after = entries[len(entries)-1].Seq
	}
}

func applyEntry(set map[Want]Fact, e *siglog.Entry) error {
	facts, err := Facts(e)
	for _, f := range facts {
		set[f.key()] = f
		if f.Gone {
			delete(set, f.key())
		}
	}
	if len(set) > maxFacts {
		return route.ErrTooMuch
	}
	return err
}

func inOrder(set map[Want]Fact) []Fact {
	keys := slices.SortedFunc(maps.Keys(set), func(a, b Want) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Text, b.Text))
	})
	facts := make([]Fact, len(keys))
	for i, key := range keys {
		facts[i] = set[key]
	}
	return facts
}

// Writer writes our want-log for one peer. Methods run under the store's lock, unless they say otherwise.
type Writer struct {
	Logs *logstore.Logs
	Name string

	log      atomic.Pointer[logstore.Log]
	snapshot uint64 // about the bytes of the facts that stood when the log was begun, or resumed
	record   []byte
}

// Log is the epoch to offer the peer, or nil. It may be called without the lock.
func (w *Writer) Log() *logstore.Log { return w.log.Load() }

// Resume continues a stored log, in which these facts are in force.
func (w *Writer) Resume(l *logstore.Log, facts []Fact) {
	w.log.Store(l)
	for _, f := range facts {
		w.record = f.Append(w.record[:0])
		w.snapshot += uint64(len(w.record))
	}
}

// Begin replaces the log by a new epoch with these facts.
func (w *Writer) Begin(batch *store.Batch, facts []Fact) {
	l := w.Logs.NewEpoch(batch, w.Name, 0, 0)
	w.Drop(batch)
	w.log.Store(l)
	for _, f := range facts {
		w.Append(batch, f)
	}
	w.snapshot = l.Bytes()
	l.SetMeta(batch, completeMeta)
}

// Append appends a change.
func (w *Writer) Append(batch *store.Batch, f Fact) {
	w.record = f.Append(w.record[:0])
	w.Log().Append(batch, w.record)
}

// NeedsCompaction reports whether the log has grown so far beyond its snapshot that Begin should replace it.
func (w *Writer) NeedsCompaction() bool {
	return w.Log().Bytes() > 2*w.snapshot+slack
}

// Drop forgets the log.
func (w *Writer) Drop(batch *store.Batch) {
	if old := w.log.Swap(nil); old != nil {
		old.Drop(batch)
	}
}
