package retain

// This file keeps the places from which other nodes' messages were sent, for the map.

import (
	"iter"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// locatedOverhead is about the memory of an entry in Set.located.
const locatedOverhead = 192

// Located is where a message from another node was sent from.
type Located struct {
	Topic  string
	Origin string // MEMBER/NODE
	Place  *geo.Place

	expires mqtt.Millis
}

// addToLocated lists a message that came from another node with its publisher's location. A message with a fence is left
// out, since a map shows it by that.
func (s *Set) addToLocated(it *item, m *mqtt.Message) {
	if m.Origin != "" && m.Place != nil && m.Fence == nil && !it.deletion {
		it.located = &Located{it.topic, m.Origin, m.Place, m.Expires}
		s.located[it.located] = struct{}{}
	}
}

func (it *item) locatedSize() int {
	if it.located == nil {
		return 0
	}
	return locatedOverhead
}

// Located yields the places of other nodes' messages that have not expired, in no order.
func (s *Set) Located(now mqtt.Millis) iter.Seq[Located] {
	return func(yield func(Located) bool) {
		for l := range s.located {
			expired := l.expires != 0 && now >= l.expires
			if !expired && !yield(*l) {
				return
			}
		}
	}
}
