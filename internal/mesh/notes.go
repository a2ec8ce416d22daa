package mesh

// A note is what a link carries outside any log. Its content is
//
//	kind 1   parcels, each as bytes                 live messages
//	kind 2   number as uvarint, then the question   see Ask
//	kind 3   number, then the answer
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
	noteMessages byte = iota + 1
	noteQuestion
	noteAnswer
	noteFailure
)

const (
	// maxNoteBytes may wait for a link. Beyond that, QoS 0 is dropped.
	maxNoteBytes = 16 << 20
	// noteTarget is the size at which a note takes no more messages.
	noteTarget = 60 << 10
)

// notes wait for the data lane.
type notes struct {
	queue []note
	bytes int
	spare []byte
}

type note struct {
	content []byte
	after   uint64 // the commit that must be on disk before it leaves
}

// noteCost keeps many small notes within maxNoteBytes too.
const noteCost = 64

func (n *notes) add(content []byte, after uint64) {
	n.queue = append(n.queue, note{content, after})
	n.bytes += noteCost + len(content)
}

// push makes frames of the first notes.
func (n *notes) push(s *aop.Session, synced uint64) (frames [][]byte) {
	for room := turnBytes; room > 0 && len(n.queue) > 0 && n.queue[0].after <= synced && s.HasCredit(); {
		content := n.queue[0].content
		n.queue[0] = note{}
		n.queue, n.bytes, room = n.queue[1:], n.bytes-noteCost-len(content), room-len(content)
		frames = append(frames, s.Push(&aop.Note{Content: content}))
		if cap(content) <= 2*noteTarget {
			n.spare = content
		}
	}
	return frames
}

// sendLive queues a parcel that is not to leave before a commit is on disk, and reports whether there was room.
func (c *channel) sendLive(parcel []byte, after uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := &c.notes
	if n.bytes >= maxNoteBytes {
		return false
	}
	last := len(n.queue) - 1
	if last < 0 || n.queue[last].content[0] != noteMessages || n.queue[last].after < after || len(n.queue[last].content)+len(parcel) > noteTarget {
		n.add(append(n.spare[:0], noteMessages), after)
		n.spare, last = nil, last+1
		c.dataDue.raise()
	}
	content := &n.queue[last].content
	n.bytes -= len(*content)
	*content = record.AppendBytes(*content, parcel)
	n.bytes += len(*content)
	return true
}

// withholdLive takes what new terms forbid out of the live messages that wait, and returns those parcels.
func (c *channel) withholdLive(terms *policy.Terms) (all [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, n := range c.notes.queue {
		if n.content[0] != noteMessages {
			continue
		}
		if kept, withheld := withhold(n.content[1:], terms); len(withheld) > 0 {
			c.notes.queue[i].content = append([]byte{noteMessages}, kept...)
			c.notes.bytes, all = c.notes.bytes-len(n.content[1:])+len(kept), append(all, withheld...)
		}
	}
	return all
}

// sendNote queues a note, and reports whether there was room.
func (c *channel) sendNote(content []byte) (queued bool) {
	c.with(func(*aop.Session) {
		if queued = c.notes.bytes < maxNoteBytes; queued {
			c.notes.add(content, 0)
		}
	})
	return queued
}

func (c *channel) receiveNote(content []byte) (err error) {
	r := record.NewReader(content)
	switch kind := r.Byte(); kind {
	case noteMessages:
		c.mesh.update(func(batch *store.Batch) { err = c.peer.receive(batch, r.Rest(), true) })
		c.mesh.throttle()
	case noteQuestion:
		c.answer(r.Uvarint(), r.Rest())
	case noteAnswer, noteFailure:
		c.answered(r.Uvarint(), answer{r.Rest(), kind == noteFailure})
	default:
		r.Fail()
	}
	if err = cmp.Or(err, r.Err()); err != nil {
		return fault{fmt.Errorf("a note: %w", err)}
	}
	return nil
}
