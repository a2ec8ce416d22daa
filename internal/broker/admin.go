package broker

// This file is what an operator can see of the broker and do to it.

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/report"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// listedSubscriptions is how many of a session's subscriptions SessionInfo names.
const listedSubscriptions = 100

// Stats are the broker's present sizes, and its counters since it started.
type Stats struct {
	Clients       int // connected
	Sessions      int // connected or not
	Subscriptions int
	Retained      int
	RetainedBytes int64
	Queued        int64 // messages that wait or are in flight, in all queues
	QueuedBytes   int64
	// StoredQueueBytes counts once each message that is stored once for many queues.
	StoredQueueBytes int64
	report.Counters
}

// SessionInfo describes a session to an operator.
type SessionInfo struct {
	Client     mqtt.Client
	Connected  bool
	Persistent bool
	Conn       mqtt.ConnInfo // while it is connected
	Protocol   string        // likewise
	Left       time.Time     // while it is not
	LeftCause  mqtt.Cause    // likewise, unless the node has started since

	Subscriptions     []SubscriptionInfo // in a list of sessions, at most 100 of them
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

// Stats returns the broker's sizes and counters.
func (b *Broker) Stats() (stats Stats) {
	b.store.Locked(func() {
		stats = Stats{Clients: len(b.attached), Sessions: b.sessions.Len(), Counters: report.Total(b.runner.Reporters())}
		stats.Subscriptions, _ = b.index.Size()
		stats.Retained, stats.RetainedBytes = b.retained.Size()
		stats.Queued, stats.QueuedBytes = b.sessions.Queues.Size()
		stats.StoredQueueBytes = b.sessions.Queues.StoredBytes()
	})
	return stats
}

// Sessions lists up to limit sessions whose client ids start with prefix, in order, from the first after the given id.
func (b *Broker) Sessions(prefix, after string, limit int) []SessionInfo {
	return b.FindSessions(func(c *mqtt.Client) bool { return c.ID > after && strings.HasPrefix(c.ID, prefix) }, limit)
}

// FindSessions lists the first sessions, by client id, that match. matches runs under the store's lock.
func (b *Broker) FindSessions(matches func(*mqtt.Client) bool, limit int) (list []SessionInfo) {
	var ids []string
	b.store.Locked(func() {
		for s := range b.sessions.All() {
			if matches(s.Client) && !isRemainder(s) {
				ids = append(ids, s.Client.ID)
			}
		}
	})
	slices.Sort(ids)
	b.store.Locked(func() {
		for i := 0; i < len(ids) && len(list) < limit; i++ {
			if s := b.sessions.Get(ids[i]); s != nil {
				list = append(list, b.describe(s, listedSubscriptions))
			}
		}
	})
	for i := range list {
		list[i].sortSubscriptions()
	}
	return list
}

// DescribeSession describes one session, with all of its subscriptions.
func (b *Broker) DescribeSession(clientID string) (info SessionInfo, found bool) {
	b.store.Locked(func() {
		if s := b.sessions.Get(clientID); s != nil && !isRemainder(s) {
			info, found = b.describe(s, s.SubscriptionCount()), true
		}
	})
	info.sortSubscriptions()
	return info, found
}

func (info *SessionInfo) sortSubscriptions() {
	slices.SortFunc(info.Subscriptions, func(a, b SubscriptionInfo) int { return cmp.Compare(a.Filter, b.Filter) })
}

func (b *Broker) describe(s *session.Session, maxSubscriptions int) SessionInfo {
	info := SessionInfo{
		Client: *s.Client, Connected: s.Online(), Persistent: s.Expiry > 0,
		SubscriptionCount: s.SubscriptionCount(), InFlight: s.InFlight(),
	}
	info.Queued, info.QueuedBytes = s.Backlog()
	if a := b.attached[s]; a != nil {
		info.Conn, info.Protocol = a.conn, a.protocol
	} else {
		info.Left, info.LeftCause = b.clock.Date(s.Left.Time()), s.LeftCause
	}
	for sub := range s.Subscriptions() {
		if len(info.Subscriptions) == maxSubscriptions {
			break
		}
		info.Subscriptions = append(info.Subscriptions, SubscriptionInfo{sub.Text, sub.Options.QoS()})
	}
	return info
}

// EndSession disconnects a client and removes its session. It reports whether there was one.
func (b *Broker) EndSession(clientID string) (found bool) {
	b.runner.Run(func(tx *Txn) {
		s := b.sessions.Get(clientID)
		found = s != nil
		if found {
			b.endByAdmin(tx, s, "an admin ended the session")
		}
	})
	return found
}

func (b *Broker) endByAdmin(tx *Txn, s *session.Session, why string) {
	b.Disconnect(tx, s, mqtt.Refuse(reason.AdministrativeAction, mqtt.CauseAdmin, "%s", why))
	if !s.Deleted() {
		b.endSession(tx, s, why)
	}
}

// Kick disconnects a client, whose will is then due. A persistent session stays. It reports whether there is a session.
func (b *Broker) Kick(clientID string) (found bool) {
	b.runner.Run(func(tx *Txn) {
		s := b.sessions.Get(clientID)
		found = s != nil
		b.Disconnect(tx, s, mqtt.Refuse(reason.AdministrativeAction, mqtt.CauseAdmin, "an admin disconnected the client"))
	})
	return found
}

// Purge discards the messages that wait for a client or are in flight to it. Its connection and subscriptions stay.
func (b *Broker) Purge(clientID string) (discarded int, found bool) {
	b.runner.Run(func(tx *Txn) {
		if s := b.sessions.Get(clientID); s != nil {
			discarded, found = s.Purge(tx), true
		}
	})
	return discarded, found
}

// Reauthorize gives every session its present rights, and disconnects the clients whose login no longer stands.
func (b *Broker) Reauthorize() { b.reauthorize(func(string) bool { return true }) }

// ReauthorizeUsers is Reauthorize for the sessions of some users.
func (b *Broker) ReauthorizeUsers(users map[string]bool) {
	b.reauthorize(func(user string) bool { return users[user] })
}

func (b *Broker) reauthorize(isAffected func(user string) bool) {
	b.runner.Run(func(tx *Txn) {
		var revoked []*Attachment // They are closed last, so that their wills meet everyone's new rights.
		for s := range b.sessions.All() {
			if !isAffected(s.Client.User) {
				continue
			}
			a, who := b.attached[s], s.Principal()
			if a != nil && a.reauthorize != nil {
				who = a.reauthorize()
			}
			if who == nil {
				revoked = append(revoked, a)
			}
			if a == nil || who == nil {
				who = b.storedPrincipal(s)
			}
			b.setPrincipal(s, who)
		}
		for _, a := range revoked {
			a.Close(tx, mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "the login was changed, removed or banned; connect again"))
		}
	})
}
