package bridge

// This file keeps messages from going round in circles. No Local, or the bridge bit, stops only a message's return
// over the connection that it left by. Two more guards cover the other ways back:
//
//   - A message that crosses a bridge gets a mark for the broker and the topic that it leaves, as a user property. It
//     never crosses to a broker and a topic whose mark it has.
//   - A broker that has neither No Local nor the bridge bit returns each message once. An echoFilter discards that copy.

import (
	"hash/fnv"
	"hash/maphash"
	"strconv"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

const (
	// maxHops ends a loop that renames its message on each round, and so never repeats a mark.
	maxHops = 16
	// An echo is expected for between one and two times echoLifetime, and at most twice maxEchoes are expected.
	echoLifetime = time.Minute
	maxEchoes    = 1 << 16
)

// brokerTopic is a topic on a broker.
type brokerTopic struct{ brokerID, topic string }

func (p brokerTopic) mark() string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(p.brokerID + "\x00" + p.topic)) // It never fails.
	return strconv.FormatUint(hash.Sum64(), 36)
}

// cross returns the properties that a message has after crossing, or reports that it has been on either topic before.
func cross(props mqtt.Properties, from, to brokerTopic) (marked mqtt.Properties, loops bool) {
	fromMark, toMark, hops := from.mark(), "", 0
	for name, value := range props.Users() {
		if string(name) != packet.ViaProperty {
			continue
		}
		if hops++; hops == 1 {
			toMark = to.mark()
		}
		if hops == maxHops || string(value) == fromMark || string(value) == toMark {
			return nil, true
		}
	}
	return props.WithUser(packet.ViaProperty, fromMark), false
}

// echoFilter counts the messages that have gone out and will come back. If someone else's equal message is taken for
// the echo, the echo is passed on in its place, so the number of messages stays right.
type echoFilter struct {
	seed maphash.Seed

	mu           sync.Mutex
	newer, older map[uint64]int // by digest
	rotated      time.Time
}

func (f *echoFilter) digest(name string, payload []byte) uint64 {
	return maphash.String(f.seed, name)*31 + maphash.Bytes(f.seed, payload)
}

func (f *echoFilter) expect(name string, payload []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rotateIfDue()
	f.newer[f.digest(name, payload)]++
}

// consume reports whether a message is an expected echo, which is then expected no more.
func (f *echoFilter) consume(name string, payload []byte) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rotateIfDue()
	digest := f.digest(name, payload)
	for _, counts := range []map[uint64]int{f.older, f.newer} {
		if counts[digest] > 0 {
			if counts[digest]--; counts[digest] == 0 {
				delete(counts, digest)
			}
			return true
		}
	}
	return false
}

func (f *echoFilter) rotateIfDue() {
	age := time.Since(f.rotated)
	if age < echoLifetime && len(f.newer) < maxEchoes {
		return
	}
	if age >= 2*echoLifetime {
		f.newer = nil
	}
	f.older, f.newer, f.rotated = f.newer, map[uint64]int{}, time.Now()
}
