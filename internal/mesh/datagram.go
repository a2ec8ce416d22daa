package mesh

// A datagram is data that a link carries outside any log, at most once. Its content is
//
//	kind 1   envelopes, each as bytes              messages of QoS 0
//	kind 2   number as uvarint, then the request    see Request
//	kind 3   number, then the response
//	kind 4   number, then why there is none

import (
	"cmp"
	"fmt"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	datagramMessages byte = iota + 1
	datagramRequest
	datagramResponse
	datagramFailure
)

const (
	// maxQueuedDatagramBytes is how much may wait for a link. Beyond that, messages of QoS 0 are dropped.
	maxQueuedDatagramBytes = 16 << 20
	// datagramTarget is the size at which a datagram takes no more messages.
	datagramTarget = 60 << 10
)

// datagramQueue holds the datagrams that wait for the data lane.
type datagramQueue struct {
	queue []datagram
	bytes int
	spare []byte
}

type datagram struct {
	content []byte
	after   uint64 // the commit that must be on disk before it leaves
}

// datagramOverhead keeps many small datagrams within maxQueuedDatagramBytes too.
const datagramOverhead = 64

func (q *datagramQueue) add(content []byte, after uint64) {
	q.queue = append(q.queue, datagram{content, after})
	q.bytes += datagramOverhead + len(content)
}

// push turns the first datagrams of the queue into frames, as far as the credit and the synced commit allow.
func (q *datagramQueue) push(s *aop.Session, synced uint64) (frames [][]byte) {
	for room := fairShareBytes; room > 0 && len(q.queue) > 0 && q.queue[0].after <= synced && s.HasCredit(); {
		content := q.queue[0].content
		q.queue[0] = datagram{}
		q.queue, q.bytes, room = q.queue[1:], q.bytes-datagramOverhead-len(content), room-len(content)
		frames = append(frames, s.Push(&aop.Datagram{Content: content}))
		if cap(content) <= 2*datagramTarget {
			q.spare = content
		}
	}
	return frames
}

// queueInDatagram queues an envelope that must not be sent before the commit after is on disk. It reports whether there was
// room.
func (pl *peerLink) queueInDatagram(envelope []byte, after uint64) bool {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	q := &pl.datagrams
	if q.bytes >= maxQueuedDatagramBytes {
		return false
	}
	last := len(q.queue) - 1
	if last < 0 || q.queue[last].content[0] != datagramMessages || q.queue[last].after < after || len(q.queue[last].content)+len(envelope) > datagramTarget {
		q.add(append(q.spare[:0], datagramMessages), after)
		q.spare, last = nil, last+1
		pl.dataDue.notify()
	}
	content := &q.queue[last].content
	q.bytes -= len(*content)
	*content = record.AppendBytes(*content, envelope)
	q.bytes += len(*content)
	return true
}

// removeForbiddenFromDatagrams removes from the queued datagrams the messages that new terms forbid, and returns their
// envelopes.
func (pl *peerLink) removeForbiddenFromDatagrams(terms *policy.Terms) (all [][]byte) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	for i, d := range pl.datagrams.queue {
		if d.content[0] != datagramMessages {
			continue
		}
		if kept, forbidden := removeForbidden(d.content[1:], terms); len(forbidden) > 0 {
			pl.datagrams.queue[i].content = append([]byte{datagramMessages}, kept...)
			pl.datagrams.bytes, all = pl.datagrams.bytes-len(d.content[1:])+len(kept), append(all, forbidden...)
		}
	}
	return all
}

// sendDatagram queues a datagram, and reports whether there was room.
func (pl *peerLink) sendDatagram(content []byte) (queued bool) {
	pl.withSession(func(*aop.Session) {
		queued = pl.datagrams.bytes < maxQueuedDatagramBytes
		if queued {
			pl.datagrams.add(content, 0)
		}
	})
	return queued
}

func (pl *peerLink) receiveDatagram(content []byte) (err error) {
	r := record.NewReader(content)
	switch kind := r.Byte(); kind {
	case datagramMessages:
		decoder := &pl.datagramDecoder
		decoder.process(r.Rest(), true, func(batch *store.Batch) { err = decoder.deliver(batch, true) })
		pl.mesh.throttle()
	case datagramRequest:
		pl.serveRequest(r.Uvarint(), r.Rest())
	case datagramResponse, datagramFailure:
		pl.completeRequest(r.Uvarint(), response{r.Rest(), kind == datagramFailure})
	default:
		r.Fail()
	}
	if err = cmp.Or(err, r.Err()); err != nil {
		return protocolError{fmt.Errorf("a datagram: %w", err)}
	}
	return nil
}
