// Package outbox stores the messages for one peer, in a signed log, until the peer has them on disk.
//
// Each run of the node writes an epoch of its own, and the oldest drains first. So even a node that was brought back
// from a plain copy of its directory never signs a position twice. Records are numbered on through the epochs, which
// shows the peer what it has missed.
package outbox

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

const (
	// trimBytes may be acknowledged before Acknowledge calls Trim. A trim for each acknowledgement would double
	// the syncs of a quiet link.
	trimBytes = 1 << 20
	// The time of a message is noted this often, and less often once there are maxTimeMarks.
	markInterval = 100 * time.Millisecond
	maxTimeMarks = 1024
)

// Outbox is the queue of messages for one peer. Its methods need the store's lock, unless they say otherwise.
type Outbox struct {
	// Backpressure counts the bytes that are not acknowledged.
	Backpressure mqtt.Backpressure

	logs      *logstore.Logs
	name      string
	epochs    []*logstore.Log // oldest first. The last stays when it has drained, so that the numbers continue.
	acked     siglog.Seal     // in the first epoch
	writing   *logstore.Log   // this run's epoch, once it has a message
	timeMarks []timeMark
	oldest    atomic.Pointer[logstore.Log]
}

// timeMark says that a record, and those after it up to the next mark, came at about this time.
type timeMark struct {
	record uint64
	time   mqtt.Millis
}

// Open takes over the stored epochs of the log with that name, oldest first.
func Open(batch *store.Batch, logs *logstore.Logs, name string, epochs []*logstore.Log, limit int64, now mqtt.Millis) *Outbox {
	o := &Outbox{Backpressure: mqtt.Backpressure{Limit: limit}, logs: logs, name: name, epochs: epochs, timeMarks: []timeMark{{0, now}}}
	for _, l := range epochs {
		l.End(batch)
	}
	o.advance(batch)
	o.Backpressure.Add(0, now)
	return o
}

// Oldest is the epoch to offer the peer, or nil. It may be called without the lock.
func (o *Outbox) Oldest() *logstore.Log { return o.oldest.Load() }

// Put appends an encoded Envelope. Check Backpressure.Admits first.
func (o *Outbox) Put(batch *store.Batch, envelope []byte, now mqtt.Millis) {
	if o.writing == nil {
		o.begin(batch)
	}
	record := o.writing.Append(batch, envelope)
	o.Backpressure.Add(int64(len(envelope)), now)
	if n := len(o.timeMarks); n == 0 || now >= o.timeMarks[n-1].time.Add(markInterval) {
		o.addTimeMark(timeMark{record, now})
	}
}

func (o *Outbox) begin(batch *store.Batch) {
	var last uint64
	if n := len(o.epochs); n > 0 {
		last = o.epochs[n-1].LastRecord()
	}
	o.writing = o.logs.NewEpoch(batch, o.name, 0, last)
	o.epochs = append(o.epochs, o.writing)
	o.advance(batch)
}

func (o *Outbox) addTimeMark(m timeMark) {
	if len(o.timeMarks) == maxTimeMarks {
		for i := range maxTimeMarks / 2 {
			o.timeMarks[i] = o.timeMarks[2*i]
		}
		o.timeMarks = o.timeMarks[:maxTimeMarks/2]
	}
	o.timeMarks = append(o.timeMarks, m)
}

// Acknowledge records that the peer has an epoch on disk, up to and including the entry with this seal.
func (o *Outbox) Acknowledge(batch *store.Batch, epoch *logstore.Log, through siglog.Seal) {
	if epoch != o.Oldest() || through.Seq <= o.acked.Seq {
		return
	}
	o.acked = through
	if through.Bytes-epoch.Staged().Base.Bytes >= trimBytes {
		o.Trim(batch)
	}
	o.advance(batch)
}

// Abandon ends an epoch of which the peer has shown another history, and returns the number of messages that it was
// not known to have.
func (o *Outbox) Abandon(batch *store.Batch, epoch *logstore.Log) (unacknowledged uint64) {
	if epoch != o.Oldest() {
		return 0
	}
	epoch.End(batch)
	unacknowledged, o.acked = epoch.LastRecord()-o.acked.Records, epoch.Staged().Head
	if len(o.epochs) == 1 {
		o.begin(batch)
	} else {
		o.advance(batch)
	}
	return unacknowledged
}

// advance drops the epochs that have drained, and updates the backpressure and the time marks.
func (o *Outbox) advance(batch *store.Batch) {
	var bytes uint64
	for len(o.epochs) > 0 {
		first := o.epochs[0]
		staged := first.Staged()
		if first != o.oldest.Swap(first) {
			o.acked = staged.Base
		}
		if len(o.epochs) == 1 || o.acked.Seq < staged.Head.Seq {
			bytes -= o.acked.Bytes - staged.Base.Bytes
			break
		}
		first.Drop(batch)
		o.epochs = o.epochs[1:]
	}
	for _, l := range o.epochs {
		bytes += l.Bytes()
	}
	o.Backpressure.Remove(o.Backpressure.Used() - int64(bytes))
	for len(o.timeMarks) > 1 && o.timeMarks[1].record <= o.acked.Records+1 || len(o.timeMarks) == 1 && bytes == 0 {
		o.timeMarks = slices.Delete(o.timeMarks, 0, 1)
	}
}

// Trim frees the disk of all that is acknowledged.
func (o *Outbox) Trim(batch *store.Batch) {
	if len(o.epochs) > 0 {
		o.epochs[0].Trim(batch, o.acked)
	}
}

// Backlog is the number of messages that are not acknowledged, and about when the oldest came. For one from an
// earlier run, that is when this run began.
func (o *Outbox) Backlog() (messages uint64, since mqtt.Millis) {
	if len(o.epochs) == 0 || len(o.timeMarks) == 0 {
		return 0, 0
	}
	return o.epochs[len(o.epochs)-1].LastRecord() - o.acked.Records, o.timeMarks[0].time
}

// Drop forgets everything. The outbox must not be used again.
func (o *Outbox) Drop(batch *store.Batch) {
	o.oldest.Store(nil)
	for _, l := range o.epochs {
		l.Drop(batch)
	}
	o.epochs = nil
	o.advance(batch)
}
