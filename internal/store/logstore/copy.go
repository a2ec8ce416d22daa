package logstore

// This file adds to the copies of other nodes' logs, and detects forks.

import (
	"errors"

	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
)

// These are the reasons why a copy does not accept an entry or a gap. The others are siglog.ErrChain and a *siglog.Fork.
var (
	ErrOld         = errors.New("the entry has been taken already")
	ErrAhead       = errors.New("earlier entries are missing")
	ErrQuarantined = errors.New("the log is quarantined, because its producer forked it")
	ErrNotACopy    = errors.New("the log is written here, or has been dropped")
)

// Accept adds an entry that siglog.Verify has passed to a copy. If it contradicts the head, the log is quarantined and
// the error is the *siglog.Fork. On any other error nothing is staged.
func (l *Log) Accept(batch *store.Batch, e *siglog.Entry) error {
	if err := l.advance(batch, e); err != nil {
		return err
	}
	batch.Set(l.entryKey(e.Seq), e.Raw)
	return nil
}

// Consume is Accept for a log that is acted on and not kept, such as a peer's outbox. Only the position is stored.
func (l *Log) Consume(batch *store.Batch, e *siglog.Entry) error {
	before := l.staged.Head.Seq
	if err := l.advance(batch, e); err != nil {
		return err
	}
	l.deleteEntries(batch, before)
	l.staged.Base = e.Seal
	return nil
}

func (l *Log) advance(batch *store.Batch, e *siglog.Entry) error {
	if err := l.checkSeal(batch, e.Seal); err != nil {
		return err
	}
	if e.Seq > l.staged.Head.Seq+1 {
		return ErrAhead
	}
	if err := e.Follows(l.staged.Head.Position); err != nil {
		return err
	}
	l.staged.Head = e.Seal
	l.markDirty(batch)
	return nil
}

// Skip moves a copy past a gap that siglog.VerifyGap has passed, and returns the number of records missed. A copy has
// no holes, so what it held before the gap is forgotten. A copy that was empty counts the missed records from 1.
func (l *Log) Skip(batch *store.Batch, gap *siglog.Gap) (missed uint64, err error) {
	if err := l.checkSeal(batch, gap.Last); err != nil {
		return 0, err
	}
	head := l.staged.Head
	if gap.Last.Records < head.Records || gap.Last.Bytes < head.Bytes {
		return 0, siglog.ErrChain
	}
	l.deleteEntries(batch, head.Seq)
	l.staged.Base, l.staged.Head = gap.Last, gap.Last
	l.markDirty(batch)
	return gap.Last.Records - head.Records, nil
}

// checkSeal checks that a seal lies beyond the head of a copy, and does not contradict it.
func (l *Log) checkSeal(batch *store.Batch, seal siglog.Seal) error {
	switch {
	case l.open || l.dropped:
		return ErrNotACopy
	case l.staged.Fork != nil:
		return ErrQuarantined
	}
	if fork := siglog.FindFork(l.staged.Head, seal); fork != nil {
		l.Quarantine(batch, fork)
		return fork
	}
	if seal.Seq <= l.staged.Head.Seq {
		return ErrOld
	}
	return nil
}

// Quarantine keeps a verified proof, and stops the log from taking or giving entries. The first proof stays.
func (l *Log) Quarantine(batch *store.Batch, fork *siglog.Fork) {
	if l.staged.Fork == nil {
		l.End(batch)
		l.staged.Fork = fork
		l.markDirty(batch)
	}
}
