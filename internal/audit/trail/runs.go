package trail

// This file lets several goroutines record for one block. Each digests its payloads and folds its repeated records by
// itself, so that little is left to do under the lock of the Builder.

import (
	"encoding/binary"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// maxRunRecords bounds the room that a block loses when the next run does not fit it.
const maxRunRecords = 256

// run is records that differ only in their payloads and in their message numbers, which follow each other.
type run struct {
	shape      shape
	time       mqtt.Millis
	n, records uint64
	recipients []mqtt.Recipient
	hops       []mqtt.Hop
	// Where its part of Runs.sizes and Runs.digests ends.
	sizesEnd, digestsEnd int
}

// Runs are records on their way to a Builder.
type Runs struct {
	key            *DigestKey
	runs           []run
	recipients     []mqtt.Recipient
	hops           []mqtt.Hop
	sizes, digests []byte

	moved, sizesMoved, digestsMoved int
}

// NewRuns makes an empty list.
func NewRuns(key *DigestKey) *Runs { return &Runs{key: key} }

// Empty reports whether all records have been moved to a Builder.
func (r *Runs) Empty() bool { return len(r.runs) == 0 }

// Add records an action that has no Conn. It keeps only the action's strings and clients.
func (r *Runs) Add(a *mqtt.Action) {
	id, flags, origin := describe(a)
	if flags&flagPayload != 0 {
		r.sizes = binary.AppendUvarint(r.sizes, uint64(len(a.Message.Payload)))
		r.digests = r.key.appendDigest(r.digests, a.Message.Payload)
	}
	var last *run
	if !r.Empty() {
		last = &r.runs[len(r.runs)-1]
	}
	sameAudience := last != nil && sameRecipients(last.recipients, a.Recipients) && slices.Equal(last.hops, a.Hops)
	if sameAudience && id.N == last.n+last.records && a.Time == last.time && last.records < maxRunRecords &&
		last.shape.describes(a, id, flags, origin) {
		last.records++
		last.sizesEnd, last.digestsEnd = len(r.sizes), len(r.digests)
		return
	}
	next := run{shape: shapeOf(a, id, flags, origin), time: a.Time, n: id.N, records: 1, sizesEnd: len(r.sizes), digestsEnd: len(r.digests)}
	if sameAudience {
		next.recipients, next.hops = last.recipients, last.hops
	} else {
		r.recipients, r.hops = append(r.recipients, a.Recipients...), append(r.hops, a.Hops...)
		next.recipients, next.hops = r.recipients[len(r.recipients)-len(a.Recipients):], r.hops[len(r.hops)-len(a.Hops):]
	}
	r.runs = append(r.runs, next)
}

// MoveTo adds the records to a block until that is full, and reports whether it is. Some may then be left for the next.
func (r *Runs) MoveTo(b *Builder) (full bool) {
	for !full && r.moved < len(r.runs) {
		next := &r.runs[r.moved]
		if b.records+int(next.records) > MaxRecords {
			return true
		}
		b.sizes = append(b.sizes, r.sizes[r.sizesMoved:next.sizesEnd]...)
		b.digests = append(b.digests, r.digests[r.digestsMoved:next.digestsEnd]...)
		b.addRun(next)
		r.moved, r.sizesMoved, r.digestsMoved = r.moved+1, next.sizesEnd, next.digestsEnd
		full = b.Full()
	}
	if r.moved == len(r.runs) {
		clear(r.runs)
		clear(r.recipients)
		*r = Runs{key: r.key, runs: r.runs[:0], recipients: r.recipients[:0], hops: r.hops[:0], sizes: r.sizes[:0], digests: r.digests[:0]}
	}
	return full
}

func (b *Builder) addRun(r *run) {
	if r.shape.run != 0 { // They are about messages. A run is too short to span more than two terms.
		b.addMessageID(mqtt.MessageID{Run: r.shape.run, N: r.n})
		b.addMessageID(mqtt.MessageID{Run: r.shape.run, N: r.n + r.records - 1})
	}
	shape := b.open.shape
	if b.lastShape != r.shape {
		b.lastShape = r.shape
		shape = b.findShape(nil)
	}
	b.addRow(shape, b.audienceOf(r.recipients, r.hops), r.time, r.n, r.records)
}
