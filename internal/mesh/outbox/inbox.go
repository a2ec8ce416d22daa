package outbox

// This file is the receiving end of an outbox.

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// maxEpochs is how many epochs of a peer's outbox we remember our position in. A peer that is restored offers an old
// epoch again, and if we have forgotten it, its messages are delivered twice.
const maxEpochs = 256

// Inbox is our position in a peer's outbox for this node. It stores no messages. Its methods need the store's lock.
type Inbox struct {
	Logs   *logstore.Logs
	Epochs []*logstore.Log // in the order in which they came
}

// Accept moves past an entry. missed counts the earlier messages that never arrived, as after a restore. The errors
// are those of logstore.Log.Consume.
func (in *Inbox) Accept(batch *store.Batch, id siglog.ID, e *siglog.Entry) (missed uint64, err error) {
	l, last := in.epoch(batch, id)
	return missedBetween(last, e.First()), l.Consume(batch, e)
}

// Skip is Accept for a gap.
func (in *Inbox) Skip(batch *store.Batch, id siglog.ID, gap *siglog.Gap) (missed uint64, err error) {
	l, last := in.epoch(batch, id)
	_, err = l.Skip(batch, gap)
	return missedBetween(last, gap.Last.Records+1), err
}

// Excerpt is Accept for an entry from which the peer has removed records. Those do not count as missed.
func (in *Inbox) Excerpt(batch *store.Batch, id siglog.ID, seal siglog.Seal) (missed uint64, err error) {
	l, last := in.epoch(batch, id)
	if seal.Seq > l.Staged().Head.Seq+1 {
		return 0, logstore.ErrAhead
	}
	_, err = l.Skip(batch, &siglog.Gap{Last: seal})
	return missedBetween(last, seal.First()), err
}

// missedBetween counts the records after last and before next. A peer that was restored numbers some anew.
func missedBetween(last, next uint64) uint64 { return max(next, last+1) - last - 1 }

// epoch returns our copy of an epoch, and the number of the last record that was accepted before it.
func (in *Inbox) epoch(batch *store.Batch, id siglog.ID) (l *logstore.Log, last uint64) {
	l = in.Logs.Find(id)
	if l != nil {
		return l, l.LastRecord()
	}
	if n := len(in.Epochs); n > 0 {
		last = in.Epochs[n-1].LastRecord()
	}
	if len(in.Epochs) >= maxEpochs {
		in.Epochs[0].Drop(batch)
		in.Epochs = slices.Delete(in.Epochs, 0, 1)
	}
	l = in.Logs.Copy(batch, id)
	in.Epochs = append(in.Epochs, l)
	return l, last
}

// Drop forgets everything.
func (in *Inbox) Drop(batch *store.Batch) {
	for _, l := range in.Epochs {
		l.Drop(batch)
	}
	in.Epochs = nil
}
