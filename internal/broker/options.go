package broker

import (
	"log/slog"
	"time"

	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// maxCopies keeps a commit well inside the 4 GiB that Pebble can write as one batch, so it is no setting.
const maxCopies = 1 << 30

// Options configure New.
type Options struct {
	Store  *store.Store
	Limits Limits
	Access Access // nil takes every user name as claimed, and allows everything
	Geo    Geo
	Log    *slog.Logger // nil discards
	Clock  *clock.Clock // nil is the system clock
	// Copies bounds the bytes of one message in all the queues that it enters. 0 is maxCopies.
	Copies int64

	Restored bool // the store has just come from a backup
}

// Seams are the parts that Start plugs in. Each is optional.
type Seams struct {
	Forwarder Forwarder
	Watcher   Watcher
	Tracker   Tracker
	Referrer  Referrer
	Observer  Observer
	Handlers  map[string]Handler // by first level, such as "$asset"
}

// Limits bound what clients can make the broker hold. Start from DefaultLimits.
type Limits struct {
	MaxPacketSize     int           // bytes in one packet from a client
	MaxKeepAlive      uint16        // seconds; 0 is no cap
	ReceiveMaximum    uint16        // unacknowledged QoS 1 and 2 messages from one MQTT 5 client
	TopicAliasMaximum uint16        // aliases in each direction of a connection
	SessionQueue      int64         // bytes queued for one session or shared subscription
	Retained          int64         // bytes of all retained messages
	Connections       int           // open connections, logged in or not
	Sessions          int           // sessions, connected or not
	Subscriptions     int           // subscriptions of one session
	SubscriptionBytes int64         // memory of all subscriptions
	RepeatIDs         int           // message ids that the repeat filter remembers
	ConnectTimeout    time.Duration // from accepting a connection to the end of its CONNECT
}

// DefaultLimits are set above what real sites bring.
func DefaultLimits() Limits {
	return Limits{
		MaxPacketSize:     2 << 20,
		ReceiveMaximum:    1024,
		TopicAliasMaximum: 64,
		SessionQueue:      1 << 30,
		Retained:          1 << 30,
		Connections:       1_000_000,
		Sessions:          1_000_000,
		Subscriptions:     1_000_000,
		SubscriptionBytes: 4 << 30,
		RepeatIDs:         10_000_000,
		ConnectTimeout:    10 * time.Second,
	}
}

// Stats are the broker's counters since it started, and its present sizes.
type Stats struct {
	Clients       int // connected
	Sessions      int // connected or not
	Subscriptions int
	Retained      int
	RetainedBytes int64
	Queued        int64 // messages that wait or are in flight, in all queues
	QueuedBytes   int64

	Connects         uint64
	PacketsReceived  uint64
	PacketsSent      uint64
	MessagesReceived uint64 // PUBLISH packets
	MessagesSent     uint64
	BytesReceived    uint64
	BytesSent        uint64
	Dropped          []Count // deliveries, by cause
	Refused          []Count // connects, subscriptions and publishes, by cause
}

// Count is how often something happened for one cause.
type Count struct {
	Cause string
	N     uint64
}
