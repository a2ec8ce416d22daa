// Package broker is the MQTT broker: sessions, subscriptions and the way of each message between them.
//
// # Locks
//
// The store's lock guards all of the broker's state, and that of the parts plugged into it. A reader takes it once
// for all the packets of a read, and decodes, matches and encodes them inline. System calls, which cost the most,
// happen outside it. The only lock taken inside it is a connection's own:
//
//	store.Update -> conn.Conn.mu
//
// # Durability
//
// Nothing waits for the disk. A packet that promises something stored is put in its connection's output behind a
// hold, which the commit lifts (see flush.go). Output keeps its order, so nothing overtakes a held packet.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/conn"
	"github.com/waybill-broker/waybill/internal/broker/once"
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	housekeepingInterval = time.Second
	maxDiskReaders       = 4 // queue loads and replays at a time
)

// Broker is one node's MQTT broker. Call New, Start and at last Close.
type Broker struct {
	store     *store.Store
	limits    Limits
	copies    int64
	access    Access
	log       *slog.Logger
	hub       *conn.Hub
	nodeClock *clock.Clock

	ctx         context.Context // ends at Close
	cancel      context.CancelFunc
	running     sync.WaitGroup // calls of Serve, and the broker's own goroutines
	diskReaders chan struct{}

	// The store's lock guards all that follows.

	seams       Seams
	stopping    bool
	clock       time.Time   // read once each time the lock is taken
	now         mqtt.Millis // the same moment in node time; see deadline.go
	scansLeft   int         // retained topics that replays may still look at before the lock is let go
	lastID      mqtt.MessageID
	connections int

	sessions map[string]*clientSession // by client id
	groups   map[string]*group         // by Interest.Group
	index    index
	queues   *queue.Set
	retained *retain.Set
	system   *retain.Set // the values of $SYS
	repeats  *once.Filter
	geo      geoState

	output   pendingOutput
	pressure heldClients
	counters counters
	notes    notes

	// Working space, so that a message allocates nothing. None of it is kept across an Update.

	packet   packet.Publish
	message  mqtt.Message
	plan     plan
	route    mqtt.Route
	action   mqtt.Action // the message being published
	progress progress
	live     outgoing // the message being published
	queued   outgoing // one from a queue or a replay
	entry    session.Entry
	record   []byte
}

// New reads the stored sessions and messages.
func New(opt Options) (*Broker, error) {
	b := &Broker{
		store: opt.Store, limits: opt.Limits, copies: cmp.Or(opt.Copies, maxCopies), access: opt.Access, log: opt.Log, nodeClock: opt.Clock,
		diskReaders: make(chan struct{}, maxDiskReaders),
		sessions:    map[string]*clientSession{}, groups: map[string]*group{},
		queues: queue.NewSet(opt.Store, opt.Limits.SessionQueue), system: retain.InMemory(systemBytes),
		counters: newCounters(), notes: newNotes(),
		geo: geoState{Geo: opt.Geo, fences: map[string]*geo.Fence{}},
	}
	if b.access == nil {
		b.access = openAccess{}
	}
	if b.log == nil {
		b.log = slog.New(slog.DiscardHandler)
	}
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	b.lastID.Run = binary.BigEndian.Uint64(random[:]) | 1
	b.output.flush, b.output.synced = b.flush, b.liftHolds
	b.tick()
	if err := b.restore(); err != nil {
		return nil, err
	}
	if opt.Restored {
		b.store.Update(b.forgetReceived)
	}
	b.hub = conn.NewHub(b.afterReads)
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b, nil
}

// Start plugs in the other parts, tells them of the stored subscriptions, and publishes the wills of the clients
// that were connected when the node last stopped. Call it once, before Serve and Inject.
func (b *Broker) Start(seams Seams) {
	b.update(func(tx *store.Tx) {
		b.seams = seams
		b.resume(tx)
	})
	b.running.Go(b.keepHouse)
	b.running.Go(b.writeNotes)
}

// Close disconnects all clients and waits for their connections to end. Their wills stay stored for the next start.
func (b *Broker) Close() {
	b.update(func(tx *store.Tx) {
		b.stopping = true
		b.geo.stop()
		for _, s := range b.sessions {
			if s.client != nil {
				s.client.close(tx, mqtt.Refuse(packet.ServerShuttingDown, mqtt.CauseShutdown, "the node is stopping"))
			}
			s.stopTimer()
		}
	})
	b.cancel()
	if b.store.UpdateSync(context.Background(), func(*store.Tx) {}) != nil {
		b.abortHeld()
	}
	b.running.Wait()
	b.hub.Close()
	b.logNotes()
}

// update runs f under the lock, unless the broker is stopping.
func (b *Broker) update(f func(*store.Tx)) {
	b.store.Update(func(tx *store.Tx) {
		if !b.stopping {
			b.tick()
			f(tx)
		}
	})
}

func (b *Broker) tick() {
	b.clock = time.Now()
	b.now, b.scansLeft = mqtt.MillisOf(b.nodeClock.At(b.clock)), retain.ScanItems
}

// readDisk calls read without the lock once this commit is written, and then apply with the lock.
func (b *Broker) readDisk(tx *store.Tx, read func() error, apply func(*store.Tx, error)) {
	tx.AfterSync(func() {
		b.update(func(*store.Tx) {
			b.running.Go(func() {
				b.diskReaders <- struct{}{}
				err := read()
				<-b.diskReaders
				b.update(func(tx *store.Tx) { apply(tx, err) })
			})
		})
	})
}

func (b *Broker) keepHouse() {
	ticker := time.NewTicker(housekeepingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-ticker.C:
			b.update(func(tx *store.Tx) {
				b.repeats.Expire(tx, b.now)
				b.retained.Sweep(tx, b.now)
			})
		}
	}
}

// openAccess takes every user name as claimed, and allows everything.
type openAccess struct{}

func (openAccess) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	return mqtt.Grant{User: login.User}, nil
}

func (openAccess) Rights(*mqtt.Client) mqtt.Rights { return nil }
