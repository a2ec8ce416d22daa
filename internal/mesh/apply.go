package mesh

// This file holds a link's applier: the goroutine that stores and applies the log entries that the peer sends.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// These are the indexes into peerLink.remoteLogs.
const (
	wantLogSlot = iota
	outboxSlot
)

// runApplier applies queued frames and does the link's maintenance, until the link ends.
func (pl *peerLink) runApplier() error {
	for {
		select {
		case <-pl.ctx.Done():
			return nil
		case <-pl.maintenanceDue:
			pl.requestRemoteLogs()
			pl.mesh.update(func(batch *store.Batch) {
				pl.syncRetained(batch)
				pl.relayRetained(batch)
			})
		case body := <-pl.applyQueue:
			if err := pl.applyFrame(body); err != nil {
				return classifyError(err)
			}
		}
		pl.mesh.throttle()
	}
}

// classifyError wraps an error as a protocolError, unless it comes from this node's store.
func classifyError(err error) error {
	if errors.Is(err, store.ErrClosed) || errors.Is(err, store.ErrDamaged) {
		return err
	}
	return protocolError{err}
}

func (pl *peerLink) applyFrame(body aop.Body) error {
	switch b := body.(type) {
	case *aop.Have:
		return pl.handleHave(b)
	case *aop.Fork:
		pl.mesh.update(func(batch *store.Batch) { pl.handleFork(batch, b) })
	case *aop.Entry:
		if b.Entry.Count > maxRecords {
			return errTooManyRecords
		}
		if b.Log.Name == pl.remoteLogName(kindWants) {
			return pl.applyWantLog(b)
		}
		return pl.applyData(b.Log, b)
	case *aop.Gap:
		return pl.applyData(b.Log, b)
	case *aop.Excerpt:
		return pl.applyData(b.Log, b)
	}
	return nil
}

func (pl *peerLink) remoteLogName(kind string) string {
	return logName(kind, pl.peer.Name, pl.mesh.opt.Name)
}

// completeAfterSync reports to the session whether the current frame was accepted, once the batch is on disk.
func (pl *peerLink) completeAfterSync(batch *store.Batch, accepted bool) {
	batch.AfterSync(func() { pl.withSession(func(s *aop.Session) { s.Complete(accepted) }) })
}

func (pl *peerLink) handleHave(have *aop.Have) error {
	slot := wantLogSlot
	switch name := have.Log.Name; {
	case policy.IsFeed(name):
		return pl.mesh.feeds.HandleHave(&pl.feeds, have)
	case name == pl.remoteLogName(kindOutbox):
		slot = outboxSlot
	case name != pl.remoteLogName(kindWants):
		return fmt.Errorf("it offers the log %q, which is not for this node", name)
	}
	if have.Head.Seq == 0 {
		return nil
	}
	if old := pl.remoteLogs[slot]; old != have.Log {
		var known bool
		pl.mesh.store.Locked(func() { known = slices.Contains(pl.peer.state.keys, have.Log.Producer) })
		if !known {
			return fmt.Errorf("%w: the directory has never given it the one that signed %q", aop.ErrForeign, have.Log.Name)
		}
		pl.Unwant(old)
		pl.remoteLogs[slot] = have.Log
	}
	pl.requestRemoteLogs()
	return nil
}

// requestRemoteLogs makes sure that the peer's want-log is requested, and also its outbox while our disk has room.
func (pl *peerLink) requestRemoteLogs() {
	for slot, id := range pl.remoteLogs {
		if id.Name == "" || pl.Wants(id) || slot == outboxSlot && pl.mesh.store.DiskLow() {
			continue
		}
		stored := &logstore.Range{}
		if l := pl.mesh.logs.Find(id); l != nil {
			stored = l.Durable()
		}
		if stored.Fork == nil {
			pl.Want(id, stored.Head)
		} else {
			pl.ReportFork(&aop.Fork{Log: id, Proof: stored.Fork})
		}
	}
}

// handleFork quarantines a log of the peer's that has forked. If the log is one of ours, it continues in a new epoch.
func (pl *peerLink) handleFork(batch *store.Batch, fork *aop.Fork) {
	switch name := fork.Log.Name; {
	case policy.IsFeed(name):
		pl.mesh.feeds.HandleFork(batch, fork)
	case name != pl.remoteLogName(kindWants) && name != pl.remoteLogName(kindOutbox):
		pl.peer.abandonEpoch(batch, fork.Log)
	default:
		if l := pl.mesh.logs.Find(fork.Log); l != nil && l.Staged().Fork == nil {
			l.Quarantine(batch, fork.Proof)
			pl.peer.refusals.Add(1)
			pl.mesh.store.AfterUnlock(func() {
				pl.peer.log.Error("refused a log that has forked; this epoch is quarantined with the proof", "log", name, "reason", fork.Proof)
			})
		}
	}
}

// applyData applies an entry, a gap or an excerpt of the peer's outbox or of a feed.
func (pl *peerLink) applyData(id siglog.ID, body aop.Body) (err error) {
	if id.Name == pl.remoteLogName(kindWants) {
		return errors.New("it left out part of its want-log")
	}
	var envelopes []byte
	var records uint64
	switch b := body.(type) {
	case *aop.Entry:
		if err := b.Entry.CheckRecords(); err != nil {
			return fmt.Errorf("%s: %w", id.Name, err)
		}
		envelopes, records = b.Entry.Body, b.Entry.Count
	case *aop.Excerpt:
		envelopes = b.Kept
	}
	var accepted bool
	if policy.IsFeed(id.Name) {
		pl.mesh.update(func(batch *store.Batch) {
			accepted, err = pl.mesh.feeds.Accept(batch, id, body)
			if accepted {
				pl.peer.received.Add(records)
			}
			pl.completeAfterSync(batch, accepted)
		})
		return err
	}
	pl.outboxDecoder.process(envelopes, false, func(batch *store.Batch) {
		if !pl.mesh.store.DiskLow() {
			accepted, err = classifyAppend(id, pl.applyOutbox(batch, body))
		}
		pl.completeAfterSync(batch, accepted)
	})
	return err
}

// classifyAppend interprets the result of adding an entry to our copy of one of the peer's logs.
func classifyAppend(id siglog.ID, err error) (accepted bool, violation error) {
	switch {
	case err == nil, errors.Is(err, logstore.ErrOld): // The previous link has delivered it already.
		return true, nil
	case errors.Is(err, logstore.ErrAhead), errors.Is(err, logstore.ErrQuarantined):
		return false, nil
	}
	return false, fmt.Errorf("%s: %w", id.Name, err)
}

// applyOutbox delivers the messages in an entry of the peer's outbox. Our position in that outbox moves in the same
// commit, so each message is delivered exactly once.
func (pl *peerLink) applyOutbox(batch *store.Batch, body aop.Body) (err error) {
	p := pl.peer
	var missed uint64
	switch b := body.(type) {
	case *aop.Entry:
		missed, err = p.inbox.Accept(batch, b.Log, &b.Entry)
	case *aop.Excerpt:
		missed, err = p.inbox.Excerpt(batch, b.Log, b.Seal)
	case *aop.Gap:
		missed, err = p.inbox.Skip(batch, b.Log, &b.Gap)
	}
	if err != nil {
		return err
	}
	if missed > 0 {
		p.recordGap(batch, missed)
	}
	return pl.outboxDecoder.deliver(batch, false)
}

func (p *peer) recordGap(batch *store.Batch, missed uint64) {
	p.missed.Add(missed)
	p.dropFragments(batch)
	p.state.renewNonce()
	p.save(batch)
	p.mesh.scheduleWantsUpdate(batch)
	p.mesh.store.AfterUnlock(func() {
		p.log.Warn("a gap: the peer no longer holds messages that this node lacks, as after a restore here; "+
			"its retained messages are asked for again", "messages", missed)
	})
}
