package mesh

// This file holds a link's two writers.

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
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// turnBytes is how much the notes, or one log, may send before the others have their turn.
const turnBytes = 256 << 10

func (c *channel) writeControl() error {
	for c.await(c.controlDue) {
		c.mu.Lock()
		frames := c.session.Control()
		c.mu.Unlock()
		if err := c.send(link.Control, frames); err != nil {
			return err
		}
	}
	return nil
}

func (c *channel) writeData() error {
	for c.await(c.dataDue) {
		for more := true; more; {
			var err error
			if more, err = c.takeTurns(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *channel) await(s signal) bool {
	select {
	case <-s:
		return true
	case <-c.ctx.Done():
		return false
	}
}

// send leaves a failure to the reader to report, which may yet learn the peer's reason.
func (c *channel) send(lane link.Lane, frames [][]byte) error {
	if len(frames) == 0 {
		return nil
	}
	err := c.conn.Send(lane, frames...)
	if err != nil {
		select {
		case <-c.ctx.Done():
		case <-time.After(tickInterval):
		}
	}
	return err
}

// takeTurns sends some notes, and then some entries of one log. It reports whether there was anything to send.
func (c *channel) takeTurns() (more bool, err error) {
	c.mu.Lock()
	c.offerOwnLogs()
	frames := c.notes.push(c.session, c.mesh.store.Synced())
	if mark := c.session.Mark(); mark != nil {
		frames = append(frames, mark)
	}
	request, due := c.session.Next()
	if c.session.ControlDue() {
		c.controlDue.raise()
	}
	c.mu.Unlock()
	if err := c.send(link.Data, frames); err != nil || !due {
		return len(frames) > 0, err
	}
	return true, c.sendEntries(request)
}

// offerOwnLogs keeps the session up with our want-log and outbox. It needs c.mu.
func (c *channel) offerOwnLogs() {
	for i, l := range [...]*logstore.Log{c.peer.told.Log(), c.peer.outbox.Oldest()} {
		if old := c.offered[i]; old != l && old != nil {
			c.session.Withdraw(old.ID())
		}
		if c.offered[i] = l; l != nil {
			held := l.Durable()
			c.session.Offer(l.ID(), held.Base.Seq, held.Head)
		}
	}
}

// piece is something to push, with the number of messages that it carries, and the parcels that were taken out of it.
type piece struct {
	body     aop.Body
	sent     uint64
	withheld [][]byte
}

func (c *channel) sendEntries(request aop.Request) error {
	terms := c.peer.terms.Load()
	pieces, err := c.readPieces(request, terms)
	if err != nil {
		return err
	}
	var frames, withheld [][]byte
	var records []*aop.Entry
	isFeed := policy.IsFeed(request.Log.Name)
	c.mu.Lock()
	c.offerOwnLogs() // An epoch that was dropped meanwhile reads as a gap.
	for _, p := range pieces {
		if terms != c.peer.terms.Load() {
			break
		}
		if frame := c.session.Push(p.body); frame != nil {
			frames, withheld = append(frames, frame), append(withheld, p.withheld...)
			c.peer.sent.Add(p.sent)
			if e, ok := p.body.(*aop.Entry); ok && isFeed {
				records = append(records, e)
			}
		}
	}
	c.mu.Unlock()
	if len(withheld) > 0 {
		c.mesh.update(func(*store.Batch) { c.peer.loseWithheld(withheld) })
		c.mesh.awaitObserver()
	}
	c.peer.reportFeed(request.Log.Name, records)
	return c.send(link.Data, frames)
}

func (c *channel) readPieces(request aop.Request, terms *policy.Terms) ([]piece, error) {
	l := c.mesh.logs.Find(request.Log)
	if l == nil {
		c.Withdraw(request.Log)
		return nil, nil
	}
	entries, gap, err := l.Read(request.After, request.Entries, turnBytes)
	switch {
	case errors.Is(err, logstore.ErrQuarantined):
		c.Withdraw(request.Log)
		return nil, nil
	case gap != nil:
		return []piece{{body: &aop.Gap{Log: request.Log, Gap: *gap}}}, nil
	}
	kind, _, _ := splitLogName(request.Log.Name)
	pieces := make([]piece, len(entries))
	for i := range entries {
		pieces[i] = piece{body: &aop.Entry{Log: request.Log, Entry: entries[i]}}
		if kind != kindWants {
			pieces[i].sent = entries[i].Count
		}
		if kind != kindOutbox || terms.SendsAll() {
			continue
		}
		if kept, withheld := withhold(entries[i].Body, terms); len(withheld) > 0 {
			pieces[i] = piece{&aop.Excerpt{Log: request.Log, Seal: entries[i].Seal, Kept: kept}, entries[i].Count - uint64(len(withheld)), withheld}
		}
	}
	return pieces, err
}

// withhold takes those parcels, each behind its length, that the rules have come to forbid out of a list of ours.
// If there are none, kept is the list itself.
func withhold(parcels []byte, terms *policy.Terms) (kept []byte, withheld [][]byte) {
	parcel := outbox.Parcel{Message: new(mqtt.Message)}
	var passed string
	for r := record.NewReader(parcels); r.Len() > 0; {
		start := len(parcels) - r.Len()
		rec := r.Bytes()
		if parcel.Decode(rec) == nil && (parcel.Message.Topic == passed || terms.Sends(parcel.Message.Topic)) {
			if passed = parcel.Message.Topic; len(withheld) > 0 {
				kept = record.AppendBytes(kept, rec)
			}
		} else if withheld = append(withheld, rec); len(withheld) == 1 {
			kept = slices.Clone(parcels[:start])
		}
	}
	if len(withheld) == 0 {
		return parcels, nil
	}
	return kept, withheld
}
