package retain

// This file shows the set as other nodes need to see it: with its deletions, and its values that have expired.

import "github.com/waybill-broker/waybill/internal/mqtt"

// Lookup returns the topic's value or remembered deletion, or nil. It is on loan until the next call, so the
// caller needs the store's lock to itself.
func (s *Set) Lookup(topic string) *mqtt.Message {
	it, found := s.tree.Get(item{topic: topic})
	if !found {
		return nil
	}
	return s.decodeScratch(&it)
}

// Contains reports whether Lookup would return the message with this id. It changes nothing, so a shared transaction may
// call it.
func (s *Set) Contains(topic string, id mqtt.MessageID) bool {
	it, found := s.tree.Get(item{topic: topic})
	if !found {
		return false
	}
	m := mqtt.Message{Topic: it.topic}
	_ = m.Decode(it.encoded) // Open has checked it, or Put has written it.
	return m.ID == id
}

// ScanAll is Scan for all that Lookup shows.
func (s *Set) ScanAll(from string, visit func(*mqtt.Message) (taken bool)) (next string, more bool) {
	left := ScanItems
	s.tree.AscendGreaterOrEqual(item{topic: from}, func(it item) bool {
		left--
		next, more = it.topic, left < 0 || !visit(s.decodeScratch(&it))
		return !more
	})
	return next, more
}

func (s *Set) decodeScratch(it *item) *mqtt.Message {
	s.scratch.Topic = it.topic
	_ = s.scratch.Decode(it.encoded) // Open has checked it, or Put has written it.
	return &s.scratch
}
