package probe

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"time"
)

const (
	// A payload starts with its message's number, low byte first, as far as it has room. The rest is
	// random and the same throughout a row, which tells our messages from any others on the topic.
	numberSize = 4

	// endMark numbers an uncounted message that follows the others. Once it is in, what is missing is lost.
	endMark = 0
)

// tally records the fate of each message of a row. Messages are numbered from 1.
type tally struct {
	filler   []byte
	messages []fate
	arrived  int // distinct messages
	highest  int // of the numbers that have arrived
	ended    bool
	moved    time.Time // when a message last made progress
}

// fate is what happened to one message.
type fate struct {
	published      time.Time
	bytes, packets int // between publisher and broker
	acknowledged   time.Duration
	delivered      time.Duration // its first copy
	copies         int
	late           bool // a later message came before it
}

func newTally(size int) *tally {
	t := &tally{filler: make([]byte, size), moved: time.Now()}
	_, _ = rand.Read(t.filler) // never fails
	return t
}

func (t *tally) payload(number int) []byte {
	payload := bytes.Clone(t.filler)
	copy(payload, binary.LittleEndian.AppendUint32(nil, uint32(number)))
	return payload
}

func (t *tally) identify(payload []byte) (number int, ours bool) {
	var head [numberSize]byte
	n := copy(head[:], payload)
	if len(payload) != len(t.filler) || !bytes.Equal(payload[n:], t.filler[n:]) {
		return 0, false
	}
	read := binary.LittleEndian.Uint32(head[:])
	return int(read), int64(read) <= int64(len(t.messages))
}

// add returns the number of a new message.
func (t *tally) add(now time.Time) int {
	t.messages, t.moved = append(t.messages, fate{published: now}), now
	return len(t.messages)
}

// carried counts one packet of a message's exchange.
func (t *tally) carried(number, size int) {
	if number != endMark {
		t.messages[number-1].bytes += size
		t.messages[number-1].packets++
	}
}

func (t *tally) acknowledged(number int, at time.Time) {
	if t.moved = at; number != endMark {
		m := &t.messages[number-1]
		m.acknowledged = max(1, at.Sub(m.published)) // 0 means never, and some clocks are coarse
	}
}

func (t *tally) delivered(number int, at time.Time) {
	if t.moved = at; number == endMark {
		t.ended = true
		return
	}
	m := &t.messages[number-1]
	if m.copies++; m.copies == 1 {
		m.delivered, m.late = at.Sub(m.published), number < t.highest
		t.arrived++
		t.highest = max(t.highest, number)
	}
}

func (t *tally) complete() bool { return t.arrived == len(t.messages) }
