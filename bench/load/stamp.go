package load

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"time"
)

const (
	stampSize   = 16
	stampMarker = "wb~" // precedes a stamp written as text
)

// stamp lets a subscriber check order and delay. It opens each payload.
type stamp struct {
	publisher uint32        // index among all the generator's publishers
	seq       uint32        // from 1; 0 marks a message that only tests the path
	sent      time.Duration // since the generator started
}

func (s stamp) put(b []byte) {
	_ = b[stampSize-1]
	binary.LittleEndian.PutUint32(b, s.publisher)
	binary.LittleEndian.PutUint32(b[4:], s.seq)
	binary.LittleEndian.PutUint64(b[8:], uint64(s.sent))
}

func readStamp(b []byte) (stamp, bool) {
	if len(b) < stampSize {
		return stamp{}, false
	}
	return stamp{
		publisher: binary.LittleEndian.Uint32(b),
		seq:       binary.LittleEndian.Uint32(b[4:]),
		sent:      time.Duration(binary.LittleEndian.Uint64(b[8:])),
	}, true
}

// text is the form that a Group's Compose puts into a payload.
func (s stamp) text() string {
	var raw [stampSize]byte
	s.put(raw[:])
	return stampMarker + hex.EncodeToString(raw[:])
}

// findStamp reads the text form from anywhere in a payload.
func findStamp(payload []byte) (stamp, bool) {
	_, digits, _ := bytes.Cut(payload, []byte(stampMarker))
	if len(digits) < 2*stampSize {
		return stamp{}, false
	}
	var raw [stampSize]byte
	if _, err := hex.Decode(raw[:], digits[:2*stampSize]); err != nil {
		return stamp{}, false
	}
	return readStamp(raw[:])
}
