package logstore

// This file reads the part of a log that is on disk.

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
)

// ErrNotStored is the error for an entry that has been trimmed, or is not on disk yet.
var ErrNotStored = errors.New("the entry is not held")

// Durable is what the log holds on disk: the watermark that nothing may leave the process ahead of. It does no I/O.
// Do not change the value.
func (l *Log) Durable() *Range { return l.durable.Load() }

// Read returns the durable entries that follow entry after: at least one if there is any, and no more once they reach
// maxBytes or maxEntries. If the next has been trimmed, it returns no entry but the gap to continue from, signed by this node.
func (l *Log) Read(after uint64, maxEntries, maxBytes int) ([]siglog.Entry, *siglog.Gap, error) {
	stored := l.Durable()
	switch {
	case stored.Fork != nil:
		return nil, nil, ErrQuarantined
	case after < stored.Base.Seq:
		return nil, l.gap(stored.Base), nil
	case after >= stored.Head.Seq:
		return nil, nil, nil
	}
	var entries []siglog.Entry
	err := l.scan(after+1, stored.Head.Seq, func(e *siglog.Entry) bool {
		entries = append(entries, e.Clone())
		maxBytes -= len(e.Raw)
		return maxBytes > 0 && len(entries) < maxEntries
	})
	if err != nil || len(entries) > 0 {
		return entries, nil, err
	}
	base, err := l.trimmedThrough(after + 1)
	if err != nil {
		return nil, nil, err
	}
	return nil, l.gap(base), nil
}

func (l *Log) gap(last siglog.Seal) *siglog.Gap {
	gap := siglog.SignGap(l.logs.opt.Key, last)
	return &gap
}

// scan visits the entries from first to last, as long as there is no hole. They are valid only during the call.
func (l *Log) scan(first, last uint64, visit func(*siglog.Entry) bool) error {
	next := first
	return l.logs.opt.Store.Scan(l.entryKey(first), l.entryKey(last+1), func(_, value []byte) (bool, error) {
		e, err := siglog.Parse(l.id, value)
		if err != nil {
			return false, store.Damaged("signed log "+l.id.String(), err)
		}
		next++
		return e.Seq == next-1 && visit(&e), nil
	})
}

// trimmedThrough handles a durable entry that is missing because a trim has been written but not published yet. It
// waits for that, and returns the new base.
func (l *Log) trimmedThrough(seq uint64) (siglog.Seal, error) {
	if err := l.logs.opt.Store.Sync(context.Background()); err != nil {
		return siglog.Seal{}, err
	}
	if base := l.Durable().Base; base.Seq >= seq {
		return base, nil
	}
	return siglog.Seal{}, store.Damaged("signed log "+l.id.String(), fmt.Errorf("entry %d is missing", seq))
}

// Seal returns the seal of a durable entry, or of the last one trimmed. The head's costs no I/O.
func (l *Log) Seal(seq uint64) (siglog.Seal, error) {
	stored := l.Durable()
	switch {
	case seq == stored.Head.Seq:
		return stored.Head, nil
	case seq == stored.Base.Seq:
		return stored.Base, nil
	case seq < stored.Base.Seq || seq > stored.Head.Seq:
		return siglog.Seal{}, ErrNotStored
	}
	var seal siglog.Seal
	err := l.scan(seq, seq, func(e *siglog.Entry) bool {
		seal = e.Seal
		return false
	})
	if err == nil && seal.Seq == 0 {
		if _, err = l.trimmedThrough(seq); err == nil {
			err = ErrNotStored
		}
	}
	return seal, err
}

// Search returns the first seal, from the base on, for which reached is true; or the head if there is none. reached
// must stay true from there on.
func (l *Log) Search(reached func(*siglog.Seal) bool) (siglog.Seal, error) {
	stored := l.Durable()
	found := stored.Head
	for low := stored.Base.Seq; low < found.Seq; {
		middle := low + (found.Seq-low)/2
		seal, err := l.Seal(middle)
		switch {
		case errors.Is(err, ErrNotStored):
			low = middle + 1
		case err != nil:
			return siglog.Seal{}, err
		case reached(&seal):
			found = seal
		default:
			low = middle + 1
		}
	}
	return found, nil
}

// Before returns the position to Read after in order to get a record. If the record has been trimmed, that Read gives
// the gap; if it is yet to come, nothing.
func (l *Log) Before(record uint64) (seq uint64, err error) {
	seal, err := l.Search(func(s *siglog.Seal) bool { return s.Records >= record })
	if err != nil || seal.Records < record || seal.Seq == 0 {
		return seal.Seq, err
	}
	return seal.Seq - 1, nil
}

// TrimPoint returns the seal to Trim through so that at most this many of the durable bytes stay.
func (l *Log) TrimPoint(bytes uint64) (siglog.Seal, error) {
	end := l.Durable().Head.Bytes
	return l.Search(func(s *siglog.Seal) bool { return s.Bytes+bytes >= end })
}

// FindFork compares a verified seal from elsewhere with the entry held at its position. It returns the proof if
// they differ, and nil if they agree or that entry is not held.
func (l *Log) FindFork(seal siglog.Seal) (*siglog.Fork, error) {
	ours, err := l.Seal(min(seal.Seq, l.Durable().Head.Seq))
	if err != nil && !errors.Is(err, ErrNotStored) {
		return nil, err
	}
	return siglog.FindFork(ours, seal), nil
}
