package mesh

// This file holds a link's two writers: one for control frames, and one for data frames.

import (
	"errors"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// fairShareBytes is how much the datagrams, or one log, may send before the others have their turn.
const fairShareBytes = 256 << 10

func (pl *peerLink) writeControl() error {
	for pl.await(pl.controlDue) {
		pl.mu.Lock()
		frames := pl.session.Control()
		pl.mu.Unlock()
		if err := pl.send(link.Control, frames); err != nil {
			return err
		}
	}
	return nil
}

func (pl *peerLink) writeData() error {
	for pl.await(pl.dataDue) {
		for more := true; more; {
			var err error
			if more, err = pl.sendNextData(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (pl *peerLink) await(s signal) bool {
	select {
	case <-s:
		return true
	case <-pl.ctx.Done():
		return false
	}
}

// send writes frames. After a failure it waits a moment, because the reader may still receive the peer's close reason.
func (pl *peerLink) send(lane link.Lane, frames [][]byte) error {
	if len(frames) == 0 {
		return nil
	}
	err := pl.conn.Send(lane, frames...)
	if err != nil {
		select {
		case <-pl.ctx.Done():
		case <-time.After(tickInterval):
		}
	}
	return err
}

// sendNextData sends some datagrams, and then some entries of one log. It reports whether there was anything to send.
func (pl *peerLink) sendNextData() (more bool, err error) {
	pl.mu.Lock()
	pl.offerOwnLogs()
	frames := pl.datagrams.push(pl.session, pl.mesh.store.Synced())
	if mark := pl.session.Mark(); mark != nil {
		frames = append(frames, mark)
	}
	request, due := pl.session.Next()
	if pl.session.ControlDue() {
		pl.controlDue.notify()
	}
	pl.mu.Unlock()
	if err := pl.send(link.Data, frames); err != nil || !due {
		return len(frames) > 0, err
	}
	return true, pl.sendEntries(request)
}

// offerOwnLogs updates the session's offers of our want-log and outbox. The caller must hold pl.mu.
func (pl *peerLink) offerOwnLogs() {
	for i, l := range [...]*logstore.Log{pl.peer.localInterests.Log(), pl.peer.outbox.Oldest()} {
		if old := pl.offered[i]; old != l && old != nil {
			pl.session.Withdraw(old.ID())
		}
		pl.offered[i] = l
		if l != nil {
			durable := l.Durable()
			pl.session.Offer(l.ID(), durable.Base.Seq, durable.Head)
		}
	}
}

// outgoing is the body of a data frame, with the number of messages that it carries and the envelopes that were
// removed from it.
type outgoing struct {
	body      aop.Body
	sent      uint64
	forbidden [][]byte
}

func (pl *peerLink) sendEntries(request aop.Request) error {
	terms := pl.peer.terms.Load()
	items, err := pl.readOutgoing(request, terms)
	if err != nil {
		return err
	}
	var frames, forbidden [][]byte
	var records []*aop.Entry
	isFeed := policy.IsFeed(request.Log.Name)
	pl.mu.Lock()
	pl.offerOwnLogs() // An epoch that was dropped meanwhile reads as a gap.
	for _, item := range items {
		if terms != pl.peer.terms.Load() {
			break
		}
		if frame := pl.session.Push(item.body); frame != nil {
			frames, forbidden = append(frames, frame), append(forbidden, item.forbidden...)
			pl.peer.sent.Add(item.sent)
			if e, ok := item.body.(*aop.Entry); ok && isFeed {
				records = append(records, e)
			}
		}
	}
	pl.mu.Unlock()
	if len(forbidden) > 0 {
		pl.mesh.store.Locked(func() { pl.peer.dropForbidden(forbidden) })
		pl.mesh.awaitObserver()
	}
	pl.peer.auditFeed(request.Log.Name, records)
	return pl.send(link.Data, frames)
}

func (pl *peerLink) readOutgoing(request aop.Request, terms *policy.Terms) ([]outgoing, error) {
	l := pl.mesh.logs.Find(request.Log)
	if l == nil {
		pl.Withdraw(request.Log)
		return nil, nil
	}
	entries, gap, err := l.Read(request.After, request.Entries, fairShareBytes)
	switch {
	case errors.Is(err, logstore.ErrQuarantined):
		pl.Withdraw(request.Log)
		return nil, nil
	case gap != nil:
		return []outgoing{{body: &aop.Gap{Log: request.Log, Gap: *gap}}}, nil
	}
	kind, _, _ := splitLogName(request.Log.Name)
	items := make([]outgoing, len(entries))
	for i := range entries {
		items[i] = outgoing{body: &aop.Entry{Log: request.Log, Entry: entries[i]}}
		if kind != kindWants {
			items[i].sent = entries[i].Count
		}
		if kind != kindOutbox || terms.SendsAll() {
			continue
		}
		if kept, forbidden := removeForbidden(entries[i].Body, terms); len(forbidden) > 0 {
			items[i] = outgoing{&aop.Excerpt{Log: request.Log, Seal: entries[i].Seal, Kept: kept}, entries[i].Count - uint64(len(forbidden)), forbidden}
		}
	}
	return items, err
}

// removeForbidden splits a list of our length-prefixed envelopes into those that the terms allow and those that they
// forbid. If none is forbidden, kept is the list itself.
func removeForbidden(envelopes []byte, terms *policy.Terms) (kept []byte, forbidden [][]byte) {
	envelope := outbox.Envelope{Message: new(mqtt.Message)}
	var passed string
	for r := record.NewReader(envelopes); r.Len() > 0; {
		start := len(envelopes) - r.Len()
		rec := r.Bytes()
		_, err := envelope.DecodeWithoutFence(rec)
		if outbox.DecodeFragment(rec) != nil || err == nil && (envelope.Message.Topic == passed || terms.Sends(envelope.Message.Topic)) {
			if err == nil {
				passed = envelope.Message.Topic
			}
			if len(forbidden) > 0 {
				kept = record.AppendBytes(kept, rec)
			}
			continue
		}
		if len(forbidden) == 0 {
			kept = slices.Clone(envelopes[:start])
		}
		forbidden = append(forbidden, rec)
	}
	if len(forbidden) == 0 {
		return envelopes, nil
	}
	return kept, forbidden
}
