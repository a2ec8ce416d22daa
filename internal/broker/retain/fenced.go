package retain

// This file indexes retained messages by their fences.

import (
	"iter"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// fencedOverhead is about the memory of a decoded message and its place in the index, beside the fence itself.
const fencedOverhead = 512

// Around appends the messages whose fences contain a place to found, expired or not. They must not be changed.
func (s *Set) Around(p *geo.Place, found []*mqtt.Message) []*mqtt.Message {
	return s.fenced.Search(p, found)
}

// addToGeoIndex indexes an item by the fence of its message, which it keeps decoded.
func (s *Set) addToGeoIndex(it *item, m *mqtt.Message) {
	if m.Fence != nil && !it.deletion {
		kept := &mqtt.Message{Topic: it.topic}
		_ = kept.Decode(it.encoded) // Open has checked it, or Put has written it.
		kept.Fence = m.Fence
		it.fenced = s.fenced.Add(m.Fence, kept)
	}
}

func (it *item) fenceSize() int {
	if it.fenced == nil {
		return 0
	}
	return fencedOverhead + it.fenced.Fence().Size()
}

// Fenced yields every message that has a fence, expired or not. They must not be changed.
func (s *Set) Fenced() iter.Seq[*mqtt.Message] { return s.fenced.All() }
