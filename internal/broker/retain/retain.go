// Package retain keeps the retained messages: in memory in topic order, and on disk as
//
//	'r' topic  ->  [ 3, user (bytes) ] the message, as mqtt.Message encodes it, which never starts with 3
//
// The user is the one who published it on this node. The first release stored none.
//
// A deletion that has a Stamp is kept for a time as a message without payload, so that an older value from another
// node cannot bring the topic back. The methods need the store's lock.
package retain

import (
	"bytes"
	"strings"
	"time"

	"github.com/google/btree"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// RememberDeletions is how long a stamped deletion is kept.
	RememberDeletions = 30 * 24 * time.Hour

	itemOverhead = 96 // bytes of memory for a topic, beside its name and its message
	treeDegree   = 32
	sweepItems   = 2000 // looked at in one Sweep
)

type item struct {
	topic    string
	encoded  []byte
	user     string
	stamp    uint64
	expires  mqtt.Millis
	deletion bool
	fenced   *geo.Entry[*mqtt.Message] // if it has a fence
	located  *Located                  // if a map shows where it was sent from
}

func (it *item) size() int64 {
	return int64(itemOverhead + len(it.topic) + len(it.encoded) + it.fenceSize() + it.locatedSize())
}

func (it *item) expired(now mqtt.Millis) bool { return it.expires != 0 && now >= it.expires }

// Set is the retained messages.
type Set struct {
	tree      *btree.BTreeG[item]
	fenced    geo.Index[*mqtt.Message]
	located   map[*Located]struct{}
	durable   bool
	limit     int64
	bytes     int64
	deletions int
	scratch   mqtt.Message // see Lookup
	swept     string       // where the next Sweep starts
	invalid   []string     // see RemoveInvalid
}

// InMemory makes a Set that is not stored, and is full at limit bytes.
func InMemory(limit int64) *Set {
	return &Set{limit: limit, located: map[*Located]struct{}{}, tree: btree.NewG(treeDegree, func(a, b item) bool { return a.topic < b.topic })}
}

// Open reads the stored messages. The set is full at limit bytes.
func Open(st *store.Store, limit int64) (*Set, error) {
	s := InMemory(limit)
	s.durable = true
	var m mqtt.Message
	return s, st.ScanPrefix(store.Retained.Key(), func(key, value []byte) (bool, error) {
		user, value := splitUser(value)
		if err := m.Decode(value); err != nil {
			return false, store.Damaged("the retained message of "+string(key[1:]), err)
		}
		if m.CheckCharacters() != nil {
			s.invalid = append(s.invalid, m.Topic)
		}
		s.insert(&m, bytes.Clone(value), user)
		return true, nil
	})
}

// RemoveInvalid removes the messages in which Open found text that must not be sent to a client, and returns their
// topics. Call it before the first Put.
func (s *Set) RemoveInvalid(batch *store.Batch) (topics []string) {
	topics, s.invalid = s.invalid, nil
	for _, topic := range topics {
		s.remove(batch, topic)
	}
	return topics
}

// Size counts the messages and their bytes.
func (s *Set) Size() (messages int, bytes int64) { return s.tree.Len() - s.deletions, s.bytes }

// Admits reports whether m fits. One that frees as much as it takes always does.
func (s *Set) Admits(m *mqtt.Message) bool {
	size := len(m.Payload) + len(m.Props) + len(m.Topic) + m.Fence.Size()
	if len(m.Payload) == 0 || s.bytes+int64(itemOverhead+len(m.Topic)+size) <= s.limit {
		return true
	}
	old, found := s.tree.Get(item{topic: m.Topic})
	return found && size <= len(old.encoded)+old.fenceSize()
}

// Stamp is that of the topic's value or remembered deletion, or 0.
func (s *Set) Stamp(topic string) uint64 {
	old, _ := s.tree.Get(item{topic: topic})
	return old.stamp
}

// Put makes m the value of its topic, or removes the value if m has no payload [MQTT-3.3.1-6].
func (s *Set) Put(batch *store.Batch, m *mqtt.Message, now mqtt.Millis) {
	if len(m.Payload) == 0 {
		if m.Stamp == 0 || s.durable && s.bytes >= s.limit { // A full set has no room to remember it.
			s.remove(batch, m.Topic)
			return
		}
		m = &mqtt.Message{ID: m.ID, Topic: m.Topic, Retain: true, Origin: m.Origin, Stamp: m.Stamp, Expires: now.Add(RememberDeletions)}
	}
	const header = 40
	var user string
	if m.From != nil {
		user = m.From.User
	}
	front := appendUser(make([]byte, 0, header+len(user)+len(m.Topic)+len(m.Props)+len(m.Payload)), user)
	value := m.Append(front)
	s.insert(m, value[len(front):], user)
	if s.durable {
		batch.Set(store.Retained.Key(m.Topic), value)
	}
}

func (s *Set) insert(m *mqtt.Message, encoded []byte, user string) {
	it := item{topic: strings.Clone(m.Topic), encoded: encoded, user: user, stamp: m.Stamp, expires: m.Expires, deletion: len(m.Payload) == 0}
	s.addToGeoIndex(&it, m)
	s.addToLocated(&it, m)
	if old, found := s.tree.ReplaceOrInsert(it); found {
		s.count(&old, -1)
	}
	s.count(&it, 1)
}

func (s *Set) remove(batch *store.Batch, topic string) {
	if old, found := s.tree.Delete(item{topic: topic}); found {
		s.count(&old, -1)
	}
	if s.durable { // Also when it was absent: an earlier removal may not be on disk yet, and this one must wait for it.
		batch.Delete(store.Retained.Key(topic))
	}
}

func (s *Set) count(it *item, sign int) {
	s.bytes += int64(sign) * it.size()
	if it.deletion {
		s.deletions += sign
	}
	if sign < 0 && it.fenced != nil {
		s.fenced.Remove(it.fenced)
	}
	if sign < 0 && it.located != nil {
		delete(s.located, it.located)
	}
}

// Sweep removes what has expired among the next few topics, and goes round them all over many calls.
func (s *Set) Sweep(batch *store.Batch, now mqtt.Millis) {
	var expired []string
	from, left := s.swept, sweepItems
	s.swept = ""
	s.tree.AscendGreaterOrEqual(item{topic: from}, func(it item) bool {
		left--
		if left < 0 {
			s.swept = it.topic
			return false
		}
		if it.expired(now) {
			expired = append(expired, it.topic)
		}
		return true
	})
	for _, topic := range expired {
		s.remove(batch, topic)
	}
}
