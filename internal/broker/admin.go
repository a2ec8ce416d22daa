package broker

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// listedSubscriptions is how many of a session's subscriptions SessionInfo names.
const listedSubscriptions = 100

// SessionInfo describes a session to an operator.
type SessionInfo struct {
	Client     mqtt.Client
	Connected  bool
	Persistent bool
	Door       mqtt.Door // while it is connected
	Protocol   string    // likewise: "3.1", "3.1.1" or "5"
	Left       time.Time // while it is not

	Subscriptions     []SubscriptionInfo // at most 100 of them
	SubscriptionCount int
	Queued            int // messages that wait or are in flight
	QueuedBytes       int64
	InFlight          int
}

// SubscriptionInfo is one filter, as it was subscribed.
type SubscriptionInfo struct {
	Filter string
	QoS    byte
}

// Stats returns the broker's counters and sizes.
func (b *Broker) Stats() (stats Stats) {
	b.store.Update(func(*store.Tx) {
		stats = b.counters.Stats
		stats.Sessions, stats.Subscriptions, stats.BytesSent = len(b.sessions), b.index.count, b.hub.BytesWritten()
		stats.Retained, stats.RetainedBytes = b.retained.Size()
		stats.Queued, stats.QueuedBytes = b.queues.Size()
		stats.Dropped, stats.Refused = byCause(b.counters.dropped), byCause(b.counters.refused)
	})
	return stats
}

func byCause(counts map[mqtt.Cause]uint64) (list []Count) {
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, Count{string(cause), counts[cause]})
	}
	return list
}

// Sessions lists up to limit sessions whose client ids start with prefix, in order, from the first after the given id.
func (b *Broker) Sessions(prefix, after string, limit int) (list []SessionInfo) {
	var ids []string
	b.store.Update(func(*store.Tx) {
		for id := range b.sessions {
			if id > after && strings.HasPrefix(id, prefix) {
				ids = append(ids, id)
			}
		}
	})
	slices.Sort(ids)
	b.store.Update(func(*store.Tx) {
		for i := 0; i < len(ids) && len(list) < limit; i++ {
			if s := b.sessions[ids[i]]; s != nil {
				list = append(list, s.info(b.nodeClock))
			}
		}
	})
	return list
}

func (s *clientSession) info(nodeClock *clock.Clock) SessionInfo {
	info := SessionInfo{
		Client: *s.who, Connected: s.client != nil, Persistent: s.Expiry > 0, SubscriptionCount: len(s.subscriptions),
		Queued: s.queue.Len(), QueuedBytes: s.queue.Gauge.Used(), InFlight: s.window.InFlight(),
	}
	if c := s.client; c != nil {
		info.Door, info.Protocol = c.door, c.peer.Version.String()
	} else {
		info.Left = nodeClock.Date(s.Left.Time())
	}
	for _, sub := range s.subscriptions {
		if len(info.Subscriptions) == listedSubscriptions {
			break
		}
		info.Subscriptions = append(info.Subscriptions, SubscriptionInfo{sub.text, sub.Options.QoS()})
	}
	slices.SortFunc(info.Subscriptions, func(a, b SubscriptionInfo) int { return cmp.Compare(a.Filter, b.Filter) })
	return info
}

// EndSession disconnects a client and removes its session. It reports whether there was one.
func (b *Broker) EndSession(clientID string) (found bool) {
	const why = "an admin ended the session"
	b.update(func(tx *store.Tx) {
		s := b.sessions[clientID]
		if found = s != nil; found && s.client != nil {
			s.client.close(tx, mqtt.Refuse(packet.AdministrativeAction, mqtt.CauseAdmin, why))
		}
		if found && !s.ended {
			b.endSession(tx, s, why)
		}
	})
	return found
}

// Reauthorize asks Access again for every session's rights, and disconnects the clients whose login no longer stands.
func (b *Broker) Reauthorize() {
	b.update(func(tx *store.Tx) {
		b.index.version++
		for _, s := range b.sessions {
			s.rights, s.writable = b.access.Rights(s.who), ""
		}
		for _, s := range b.sessions {
			if c := s.client; c != nil && c.valid != nil && !c.valid() {
				c.close(tx, mqtt.Refuse(packet.NotAuthorized, mqtt.CauseUnauthenticated, "the user's login was changed or removed; connect again"))
			}
		}
	})
}
