package mosqdb

// This file loads a parsed database into a broker's store.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// messagesInTxn is how many messages are stored before the loader looks at how much waits for the disk.
	messagesInTxn = 64
	// sendNoRetained is Retain Handling 2. An imported subscription has had its retained messages.
	sendNoRetained = 2 << 4
)

// Options configure Load.
type Options struct {
	Limits broker.Limits
	// ListenerIDs gives the mqtt.ConnInfo.ListenerID for each port.
	ListenerIDs map[uint16]string
	// Bridges gives the session that takes over the queue of each of Mosquitto's bridges, by its local client id.
	Bridges map[string]mqtt.Client
}

// Loaded counts what was stored, and names what was not.
type Loaded struct {
	Retained      int      `json:"retained"`
	Sessions      int      `json:"sessions"`
	Subscriptions int      `json:"subscriptions"`
	Queued        int      `json:"queued"`
	Refused       []string `json:"refused"`
}

type loader struct {
	Options
	Loaded
	broker *broker.Broker
}

// Load stores the database in the broker's store of a stopped node, which must have no sessions or retained messages.
// What has expired is left out.
func (db *Database) Load(st *store.Store, opt Options) (Loaded, error) {
	stored, err := broker.Open(broker.Options{Store: st, Limits: opt.Limits})
	if err != nil {
		return Loaded{}, err
	}
	l := &loader{Options: opt, Loaded: Loaded{Refused: []string{}}, broker: stored.Start(broker.Hooks{})}
	defer l.broker.Close()
	if stats := l.broker.Stats(); stats.Sessions+stats.Retained > 0 {
		return Loaded{}, errors.New("the node already has sessions or retained messages: import into a new --dir, or leave out --data")
	}
	l.loadRetained(db.retained)
	for _, s := range db.sessions {
		l.loadSession(s)
	}
	for _, s := range db.sessions {
		for _, q := range s.incoming {
			l.update(func(tx *broker.Txn) { l.inject(tx, *q.message) })
		}
	}
	l.Retained = l.broker.Stats().Retained
	return l.Loaded, st.Sync(context.Background())
}

// update runs a transaction, and then waits for the disk if that has fallen behind.
func (l *loader) update(work func(*broker.Txn)) {
	l.broker.Update(work)
	l.broker.Throttle()
}

func (l *loader) refuse(format string, args ...any) {
	l.Refused = append(l.Refused, fmt.Sprintf(format, args...))
}

func (l *loader) inject(tx *broker.Txn, m mqtt.Message) {
	if m.Topic == "" || strings.HasPrefix(m.Topic, "$SYS/") || m.Expired(tx.Now) {
		return
	}
	l.broker.Inject(tx.Batch, &m)
	if m.Retain && len(m.Payload) > 0 && l.broker.Retained(m.Topic) == nil {
		l.refuse("the retained message on %q: its topic is not allowed, or limits.retained is reached", m.Topic)
	}
}

func (l *loader) loadRetained(messages []*mqtt.Message) {
	for some := range slices.Chunk(messages, messagesInTxn) {
		l.update(func(tx *broker.Txn) {
			for _, m := range some {
				retained := *m
				retained.Retain = true
				l.inject(tx, retained)
			}
		})
	}
}

func (l *loader) loadSession(s *session) {
	expiry := cmp.Or(s.interval, broker.NeverExpires)
	if expiry != broker.NeverExpires && s.expires != 0 {
		left := s.expires - time.Now().Unix()
		if left <= 0 {
			return
		}
		expiry = uint32(min(left, int64(expiry)))
	}
	client, subscriptions := s.client, s.subscriptions
	if bridge, isBridge := l.Bridges[client.ID]; isBridge {
		client, subscriptions = bridge, nil // A bridge makes its own.
	}
	attachment, err := l.broker.Attach(broker.SessionSpec{
		ClientID: client.ID, Principal: &auth.Principal{User: client.User}, Expiry: expiry, Conn: mqtt.ConnInfo{ListenerID: l.ListenerIDs[s.port]},
	}, absentClient{})
	if err != nil {
		l.refuse("the session %q: %v", client.ID, err)
		return
	}
	l.Sessions++
	l.update(func(tx *broker.Txn) {
		for _, sub := range subscriptions {
			spec := broker.SubscriptionSpec{Filter: sub.filter, Options: sub.options | sendNoRetained, Identifier: sub.identifier}
			if refusal := attachment.Subscribe(tx, spec).Refusal; refusal != nil {
				l.refuse("the subscription of %q to %q: %s", client.ID, sub.filter, refusal.Detail)
			} else {
				l.Subscriptions++
			}
		}
		for _, q := range s.incoming {
			attachment.Session().AddReceived(tx, q.packetID)
		}
	})
	l.loadQueue(attachment, s.outgoing)
	if s.unreleased > 0 {
		l.refuse("the end of %d QoS 2 deliveries to %q, which it may hold back until then: "+
			"run Mosquitto until that client has reconnected, and import again", s.unreleased, client.ID)
	}
	l.update(func(tx *broker.Txn) { attachment.Detach(tx, mqtt.CauseClosed) })
}

func (l *loader) loadQueue(attachment *broker.Attachment, queue []queued) {
	s, dropped := attachment.Session(), 0
	for some := range slices.Chunk(queue, messagesInTxn) {
		l.update(func(tx *broker.Txn) {
			for _, q := range some {
				m := *q.message
				if q.qos == 0 || m.Topic == "" || m.Expired(tx.Now) {
					continue
				}
				m.ID, m.QoS = tx.NewMessageID(), max(m.QoS, q.qos)
				var d broker.Delivery
				d.Reset(&m, 1)
				d.QoS, d.Retain = q.qos, q.retain
				if q.subscriptionID != 0 {
					d.SubscriptionIDs = []uint32{q.subscriptionID}
				}
				if m.CheckCharacters() != nil || s.Deliver(tx, &d).Outcome == mqtt.Dropped {
					dropped++
				} else {
					l.Queued++
				}
			}
		})
	}
	if dropped > 0 {
		l.refuse("%d messages queued for %q: their topics are not allowed, or limits.session_queue is reached", dropped, s.Client.ID)
	}
}

// absentClient is a sink that is never ready, so that all stays queued.
type absentClient struct{}

func (absentClient) Ready() bool                         { return false }
func (absentClient) Deliver(*broker.Delivery) mqtt.Cause { return mqtt.CauseOffline }
func (absentClient) Close(*mqtt.Refusal)                 {}

// Release makes it a sink for QoS 2 as well.
func (absentClient) Release(broker.DeliveryID, uint64) {}
