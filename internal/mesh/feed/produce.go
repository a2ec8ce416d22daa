package feed

// This file writes our own feeds.

import (
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// Publish appends a client's message to one of this node's feeds. It is part of broker.Handler.
func (fs *Feeds) Publish(batch *store.Batch, _ *auth.Principal, m *mqtt.Message, _ mqtt.Millis) (*mqtt.Backpressure, *mqtt.Refusal) {
	return nil, fs.append(batch, m)
}

func (fs *Feeds) append(batch *store.Batch, m *mqtt.Message) *mqtt.Refusal {
	own := fs.opt.Self.Node
	node, ok := nodeOf(m.Topic)
	switch {
	case !ok:
		return mqtt.Refuse(reason.TopicNameInvalid, mqtt.CauseInvalid,
			"publish to $feed/%s/NAME, where NAME is one level of at most %d bytes; the node numbers the records", own, MaxName)
	case node != own:
		return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden,
			"only a node's own clients append to its feeds; publish to $feed/%s/NAME here", own)
	case m.Size() > outbox.MaxMessage:
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseTooLarge, "a record of a feed holds at most %d bytes; split it", outbox.MaxMessage)
	case fs.opt.Store.DiskLow():
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseDiskLow, "the node's disk is nearly full; try again later")
	case !fs.hasRoom(m.Topic, node):
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit, "this node has its %d feeds; append to one of them", MaxFeeds)
	}
	f := fs.ensure(m.Topic, node)
	if fs.isBacklogged(f) {
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseOverloaded, "the feed grows faster than it can be delivered; try again")
	}
	rec := *m
	rec.Topic, rec.Retain = "", false
	fs.record = rec.Append(fs.record[:0])
	fs.openEpoch(batch, f).Append(batch, fs.record)
	return nil
}

// openEpoch returns the open epoch of one of our own feeds.
func (fs *Feeds) openEpoch(batch *store.Batch, f *feed) *logstore.Log {
	if l := f.latest(); l == nil || !l.Open() {
		fs.beginEpoch(batch, f, 0, 0)
	}
	return f.latest()
}

// beginEpoch continues after these, and after all that we hold, even under an earlier key.
func (fs *Feeds) beginEpoch(batch *store.Batch, f *feed, epoch, record uint64) {
	if l := f.latest(); l != nil {
		epoch, record = max(epoch, l.ID().Epoch), max(record, l.LastRecord())
	}
	l := fs.opt.Logs.NewEpoch(batch, f.topic, epoch, record)
	l.SetMeta(batch, fs.readers(f))
	fs.addEpoch(batch, f, l)
}

func (fs *Feeds) readers(f *feed) string {
	return siglog.Readers(append(fs.rules.Readers(f.topic), fs.opt.Self.Member))
}

// handleOwnHave processes a peer's offer of one of our own feeds, which bears our signature. If the offer is ahead of
// our copy, this node has been restored, and must not sign those positions again.
func (fs *Feeds) handleOwnHave(batch *store.Batch, have *aop.Have) {
	node, ok := nodeOf(have.Log.Name)
	if !ok || node != fs.opt.Self.Node || have.Head.Seq == 0 {
		return
	}
	f := fs.ensure(have.Log.Name, node)
	if l := f.latest(); l != nil && l.ID().Epoch >= have.Log.Epoch && l.LastRecord() >= have.Head.Records &&
		(l.ID() != have.Log || l.Staged().Head.Seq >= have.Head.Seq) {
		return
	}
	fs.beginEpoch(batch, f, have.Log.Epoch, have.Head.Records)
	fs.opt.Store.AfterUnlock(func() {
		fs.opt.Log.Warn("a peer holds more of our own feed than we do, as after a restore; it goes on in a new epoch",
			"feed", f.topic, "after", have.Head.Records)
	})
}
