package broker

// This file has the broker's options and limits.

import (
	"log/slog"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// defaultMaxBatchBytes keeps a commit well inside the 4 GiB that Pebble can write as one batch, so it is no setting.
const defaultMaxBatchBytes = 1 << 30

// Options configure Open.
type Options struct {
	Store  *store.Store
	Limits Limits
	Geo    geopolicy.Config
	Log    *slog.Logger // nil discards
	Clock  *clock.Clock // nil is the system clock
	// OfflinePrincipal gives the present rights of a client that is not connected. It is called under the store's lock.
	// The token and the listener's id are those of the session's last login. If the function is nil, everything is allowed.
	OfflinePrincipal func(client *mqtt.Client, token *mqtt.Token, listenerID string) *auth.Principal
	// Workers is how many goroutines may call UpdateShared. 0 is one for each core.
	Workers int
	// MaxBatchBytes is how much may wait for the disk before messages are refused. 0 is the default.
	MaxBatchBytes int64
	// Restored says that the store has just come from a backup.
	Restored bool
	// WillGrace is how long the stored wills wait after the start, for their clients to come back.
	WillGrace time.Duration
}

// Limits bound what clients can make the broker hold. Start from DefaultLimits.
type Limits struct {
	SessionQueue      int64 // bytes queued for one session or shared subscription
	Retained          int64 // bytes of all retained messages
	Sessions          int   // sessions, connected or not
	Subscriptions     int   // subscriptions of one session
	SubscriptionBytes int64 // memory of all subscriptions
	RepeatIDs         int   // $once ids that are remembered

	SessionExpiry time.Duration // how long a session outlives its connection at most; 0 is no cap
}

// DefaultLimits are set above what real sites bring.
func DefaultLimits() Limits {
	return Limits{
		SessionQueue:      1 << 30,
		Retained:          1 << 30,
		Sessions:          1_000_000,
		Subscriptions:     1_000_000,
		SubscriptionBytes: 4 << 30,
		RepeatIDs:         10_000_000,
	}
}
