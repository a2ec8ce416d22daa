// Package broker routes messages between the publishers and the subscribers of every protocol. It knows nothing of
// packets or sockets. A protocol's adapter calls Publish, which publish.go follows from start to end, and Attach,
// which gives it a session that delivers to its Sink.
//
// # Locks
//
// The store's lock guards all of the broker's state, and that of its hooks. An adapter takes it once for as many
// requests as it has at hand: to itself with Update, or with UpdateShared beside other workers. A shared transaction
// publishes, delivers and takes acknowledgements. For anything else the broker upgrades it. Locks are taken in the order
//
//	the store's  ->  Broker.forwarding or one session's  ->  a sink's, the batch's or an observer's
//
// # Durability
//
// Nothing waits for the disk under the lock. A Result, or a Delivery, names the commit that must be on disk before the
// client may see it, and the adapter keeps its output back until then.
package broker

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/index"
	"github.com/waybill-broker/waybill/internal/broker/once"
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/report"
	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/share"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// Txn is a series of calls that hold the broker's lock throughout, and whose writes reach the disk together.
type Txn = txn.Txn

// Broker is one node's running broker. Get one from Open and Stored.Start.
type Broker struct {
	store            *store.Store
	clock            *clock.Clock
	limits           Limits
	maxBatchBytes    int64
	offlinePrincipal func(*mqtt.Client, *mqtt.Token, string) *auth.Principal
	hooks            Hooks
	runner           *txn.Runner
	log              *report.RateLimitedLog
	recorders        []report.Recorder // those among the observers
	workers          []*worker         // by Txn.Slot
	forwarding       sync.Mutex        // held in a shared transaction from Forwarder.Admit to Stage

	stopBackground context.CancelFunc
	background     sync.WaitGroup

	// The store's lock guards all that follows.

	sessions     *session.Set
	attached     map[*session.Session]*Attachment
	expiryTimers map[*session.Session]*time.Timer // of offline sessions
	inWillGrace  map[*session.Session]bool
	groups       *share.Set
	index        *index.Index
	retained     *retain.Set
	system       *retain.Set // the values of $SYS
	onceIDs      *once.Filter
	geo          *geopolicy.Policy
	cleaning     bool // see cleanUpQueues
}

// Stored is a broker that has read its store and does nothing yet. It needs no closing.
type Stored struct {
	broker     *Broker
	fromBackup bool
	willGrace  time.Duration
}

// Open reads the stored sessions and messages.
func Open(opt Options) (*Stored, error) {
	b := &Broker{
		store: opt.Store, clock: opt.Clock, limits: opt.Limits, maxBatchBytes: cmp.Or(opt.MaxBatchBytes, defaultMaxBatchBytes),
		offlinePrincipal: opt.OfflinePrincipal,
		log:              report.NewRateLimitedLog(cmp.Or(opt.Log, slog.New(slog.DiscardHandler))),
		attached:         map[*session.Session]*Attachment{}, expiryTimers: map[*session.Session]*time.Timer{},
		inWillGrace: map[*session.Session]bool{},
		index:       index.New(), system: retain.InMemory(maxSystemBytes),
	}
	if b.offlinePrincipal == nil {
		b.offlinePrincipal = func(client *mqtt.Client, _ *mqtt.Token, _ string) *auth.Principal {
			return &auth.Principal{User: client.User}
		}
	}
	queues, err := queue.Open(b.store, b.limits.SessionQueue)
	if err != nil {
		return nil, err
	}
	b.runner = txn.NewRunner(txn.Options{
		Store: b.store, Clock: b.clock, Queues: queues, Log: b.log, Workers: cmp.Or(opt.Workers, runtime.GOMAXPROCS(0)),
	})
	for range b.runner.Slots() {
		b.workers = append(b.workers, new(worker))
	}
	b.sessions = session.NewSet(session.Config{
		Store: b.store, Runner: b.runner, Queues: queues, Atlas: opt.Geo.Atlas,
		Retained: b.retainedFor, MaxBatchBytes: 2 * b.maxBatchBytes, OnDamage: b.closeDamaged,
	})
	b.groups = share.NewSet(b.sessions, b.groupOnline)
	b.geo = geopolicy.New(opt.Geo, b.store, b.runner, b.sessionMoved)
	if err := b.load(); err != nil {
		return nil, err
	}
	return &Stored{broker: b, fromBackup: opt.Restored, willGrace: opt.WillGrace}, nil
}

func (b *Broker) load() (err error) {
	now := mqtt.MillisOf(b.clock.At(time.Now()))
	if b.retained, err = retain.Open(b.store, b.limits.Retained); err != nil {
		return err
	}
	if b.onceIDs, err = once.Open(b.store, b.limits.RepeatIDs); err != nil {
		return err
	}
	if err := b.groups.Load(now); err != nil {
		return err
	}
	if err := b.sessions.Load(now); err != nil {
		return err
	}
	return b.geo.Load()
}

// Start tells the hooks of the stored subscriptions and locations, and publishes the wills of the clients that were
// connected when the node last stopped. Call it once. The hooks must not call the broker before they have it from here.
func (stored *Stored) Start(hooks Hooks) *Broker {
	b := stored.broker
	b.runner.Run(func(tx *Txn) {
		b.hooks = hooks
		if hooks.Roamer != nil {
			hooks.Roamer.SetBroker(b)
		}
		for _, observer := range hooks.Observers {
			for _, reporter := range b.runner.Reporters() {
				reporter.AddObserver(observer)
			}
			if recorder, ok := observer.(report.Recorder); ok {
				b.recorders = append(b.recorders, recorder)
			}
		}
		b.startSessions(tx, stored.fromBackup, stored.willGrace)
	})
	var ctx context.Context
	ctx, b.stopBackground = context.WithCancel(context.Background())
	b.background.Go(func() { b.runMaintenance(ctx) })
	b.background.Go(func() { b.log.Run(ctx) })
	return b
}

// startSessions puts the stored sessions to work. Every client counts as having left now, unless it left earlier.
func (b *Broker) startSessions(tx *Txn, fromBackup bool, willGrace time.Duration) {
	for s := range b.sessions.All() {
		s.SetPrincipal(b.storedPrincipal(s))
		if fromBackup {
			// The client has long since released these identifiers, and a new message under one would seem a repeat.
			s.ForgetReceived(tx)
		}
	}
	for _, name := range b.retained.RemoveInvalid(tx.Batch) {
		tx.Report.Loss(&mqtt.Action{Topic: name, Cause: mqtt.CauseInvalid}, 1)
	}
	b.geo.Start(tx, b.sessions)
	for s := range b.sessions.All() {
		b.stampWill(s, s.Left) // Before any will is published, and before any peer's message arrives.
		for sub := range s.Subscriptions() {
			b.resolveSubscription(tx, sub)
			b.activate(tx, sub)
		}
		if b.hooks.Roamer != nil {
			b.hooks.Roamer.Restored(tx, s)
		}
	}
	b.groups.DeleteEmpty(tx)
	for s := range b.sessions.All() {
		if s.Left == 0 || s.Will != nil {
			s.Left = cmp.Or(s.Left, tx.Now)
			s.Save(tx.Batch)
		}
		b.groups.Reassign(tx, s)
		if !b.beginWillGrace(s, willGrace) {
			b.checkDeadlines(tx, s)
		}
	}
}

// Close closes every attachment, and waits until all that was staged is on disk or has failed. The wills stay stored
// for the next start.
func (b *Broker) Close() {
	b.runner.Run(func(tx *Txn) {
		b.runner.Stop()
		for _, a := range b.attached {
			a.Close(tx, mqtt.Refuse(reason.ServerShuttingDown, mqtt.CauseShutdown, "the node is stopping"))
		}
		for _, timer := range b.expiryTimers {
			timer.Stop()
		}
		b.sessions.StopTimers()
		b.geo.StopTimer()
	})
	b.stopBackground()
	_ = b.store.Sync(context.Background()) // The store's owner reports a failure.
	b.runner.Wait()
	b.background.Wait()
	b.log.Flush()
}

func refuseStopping() *mqtt.Refusal {
	return mqtt.Refuse(reason.ServerUnavailable, mqtt.CauseShutdown, "the node is stopping")
}

func refuseDiskLow() *mqtt.Refusal {
	return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseDiskLow, "the node's disk is nearly full, so it stores nothing new; try again later")
}
