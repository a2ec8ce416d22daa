// Package mesh links this node to the others of its network, and carries messages and feeds between them without
// consensus. It implements the broker's hooks for forwarding, subscriptions and locations, and through Feeds its
// Handler for $feed.
//
// For each peer a node writes two signed logs: a want-log of its interests, and an outbox of the messages that the peer
// has yet to acknowledge. Package aop replicates both over a link. Messages of QoS 0 use the same link, in datagrams,
// and are not stored.
//
// # Locks
//
// The store's lock guards the peers and all that is stored. Each link has a lock of its own, for its session:
//
//	peer.attachMu -> store.Update -> peerLink.mu
package mesh

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh/feed"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// ErrListen is the error of Open for an address that cannot be bound.
var ErrListen = errors.New("cannot listen for peers")

const tickInterval = time.Second

// Node is an entry of the directory.
type Node struct {
	Name, Member string
	Key          ed25519.PublicKey
	Address      string // HOST:PORT of its mesh listener, or "" if it cannot be dialled
}

// Broker is this node's broker. Its methods run under the store's lock.
type Broker interface {
	Inject(batch *store.Batch, m *mqtt.Message)
	RefuseInjection(batch *store.Batch, m *mqtt.Message, refusal *mqtt.Refusal)
	Retained(topic string) *mqtt.Message
	ScanRetained(from string, visit func(*mqtt.Message) (accepted bool)) (next string, more bool)
}

// Observer is the audit trail.
type Observer interface {
	// Observe does not wait. It is called with or without the store's lock.
	Observe(action *mqtt.Action)
}

// Options configure Open.
type Options struct {
	Store *store.Store // the broker's
	Log   *slog.Logger // nil discards
	Clock *clock.Clock // the broker's; nil is the system clock

	Network      string
	Name, Member string
	Key          ed25519.PrivateKey

	Listen    string   // "" does not listen
	Advertise []string // further addresses at which peers can reach Listen
	Transport link.Transport

	Rules     policy.Rules // checked
	Mode      route.Mode
	Area      route.Area
	Listeners []route.Listener // where clients that are redirected here can connect
	// MemberSessions tells the other nodes of the member that sessions move to and from this one.
	MemberSessions bool
	OutboxLimit    int64 // bytes queued for each peer
	FeedLimit      int64 // bytes stored of each feed

	// HandleRequest, if set, responds to a peer's Request. It runs on a goroutine of its own.
	HandleRequest func(ctx context.Context, from Node, request []byte) ([]byte, error)
	// Observer, if set, is told of what goes to a peer, or is dropped on its way, later than it was published.
	Observer Observer
	// Throttle, if set, is called without the lock after messages from or for a peer, and may wait to slow that peer.
	Throttle func()
	// Seed, if set, replies to QuerySeed from a node of the directory.
	Seed func() []byte
}

// Mesh is one node's part of the mesh. Call Open, SetDirectory, the broker's Start, Start, and at last Close.
type Mesh struct {
	opt      Options
	store    *store.Store
	log      *slog.Logger
	logs     *logstore.Logs
	feeds    *feed.Feeds
	identity *link.Identity
	listener *link.Listener     // nil if there is none
	services map[string]Handler // by name; it does not change after Start

	ctx     context.Context // ends at Close
	cancel  context.CancelCauseFunc
	running sync.WaitGroup

	directoryMu sync.Mutex                       // held by SetDirectory and Start, before any other lock
	peers       atomic.Pointer[map[string]*peer] // by name; replaced under the store's lock, never changed
	lastRefused atomic.Pointer[refusedHandshake]
	advertised  atomic.Pointer[[]string] // Options.Advertise, or what has replaced it

	// The store's lock guards all that follows.

	batch        *store.Batch // that of the call which the router is serving
	broker       Broker       // from Start on
	router       *route.Router
	peersByRoute map[*route.Peer]*peer
	rules        policy.Rules
	terms        map[string]*policy.Terms // by member
	started      bool
	wantsDue     bool
	stamps       hybridClock
	forwarding   forwarding
	futureValues futureValues
	handleParcel func(*store.Batch, Node, []byte)
}

// Open reads what is stored, and binds the listener.
func Open(opt Options) (*Mesh, error) {
	m := &Mesh{
		opt: opt, store: opt.Store, log: cmp.Or(opt.Log, slog.New(slog.DiscardHandler)),
		peersByRoute: map[*route.Peer]*peer{}, rules: opt.Rules, terms: map[string]*policy.Terms{}, services: map[string]Handler{},
	}
	m.advertised.Store(&opt.Advertise)
	m.peers.Store(&map[string]*peer{})
	m.futureValues = futureValues{arrived: map[string]uint64{}, start: mqtt.StampAt(now())}
	m.forwarding.allowed = m.mayForward
	m.router = route.New(route.Config{
		Member: opt.Member, Mode: opt.Mode, Area: opt.Area, Listeners: opt.Listeners, Announce: m.announce,
		RemoteFilters: func(member, filter string) []string { return m.termsFor(member).RemoteFilters(filter) },
	})
	var err error
	if m.identity, err = link.NewIdentity(opt.Key); err != nil {
		return nil, err
	}
	if err = m.openLogs(); err != nil {
		return nil, err
	}
	if opt.Listen != "" {
		if m.listener, err = link.Listen(opt.Listen); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrListen, err)
		}
	}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	return m, nil
}

func (m *Mesh) openLogs() (err error) {
	m.logs, err = logstore.Open(logstore.Options{Store: m.store, Network: m.opt.Network, Key: m.opt.Key, OnDurable: m.logChanged})
	if err != nil {
		return err
	}
	// Opening may have ended some logs. logChanged must have run for them before m.feeds is set.
	if err := m.store.Sync(context.Background()); err != nil {
		return err
	}
	m.feeds, err = feed.Open(feed.Options{
		Store: m.store, Logs: m.logs, Log: m.log, Network: m.opt.Network, Limit: m.opt.FeedLimit,
		Self: feed.Producer{Node: m.opt.Name, Member: m.opt.Member, Key: siglog.KeyOf(m.opt.Key)},
	})
	if err == nil {
		m.update(func(batch *store.Batch) { m.feeds.SetRules(batch, m.rules) })
	}
	return err
}

// Feeds is the broker's Handler for $feed.
func (m *Mesh) Feeds() *feed.Feeds { return m.feeds }

// Addr is the listener's address, or nil.
func (m *Mesh) Addr() net.Addr {
	if m.listener == nil {
		return nil
	}
	return m.listener.Addr()
}

// Start begins to link. It takes the running broker, which has announced its stored subscriptions, so that peers are
// told only of what has changed since the last run.
func (m *Mesh) Start(broker Broker) {
	m.directoryMu.Lock()
	defer m.directoryMu.Unlock()
	m.update(func(batch *store.Batch) {
		m.broker, m.started = broker, true
		for _, p := range m.allPeers() {
			p.start(batch)
		}
	})
	m.running.Go(func() { m.feeds.Run(m.ctx, broker.Inject) })
	m.running.Go(m.runTicker)
	if m.listener != nil {
		m.running.Go(m.serve)
	}
}

// Close ends all links. The broker may still call the mesh until it has closed too, and messages for peers are stored
// meanwhile.
func (m *Mesh) Close() {
	m.cancel(errStopping)
	m.running.Wait()
	if m.listener != nil {
		m.listener.Close()
	}
}

// SetRules replaces the sharing rules, which must be checked. They apply to what is queued as well.
func (m *Mesh) SetRules(rules policy.Rules) {
	m.update(func(batch *store.Batch) {
		m.rules, m.terms = rules, map[string]*policy.Terms{}
		for _, p := range m.allPeers() {
			p.terms.Store(m.termsFor(p.Member))
			p.checkRetainedSync(batch)
			if p.established != nil {
				p.dropForbidden(p.established.removeForbiddenFromDatagrams(p.terms.Load()))
			}
		}
		m.router.RefreshFilters()
		m.feeds.SetRules(batch, rules)
		m.scheduleWantsUpdate(batch)
	})
}

func (m *Mesh) termsFor(member string) *policy.Terms {
	if m.terms[member] == nil {
		m.terms[member] = m.rules.Terms(m.opt.Member, member)
	}
	return m.terms[member]
}

func (m *Mesh) allPeers() map[string]*peer { return *m.peers.Load() }

// update runs f under the store's lock, where it may call the router.
func (m *Mesh) update(f func(*store.Batch)) {
	m.store.Update(func(batch *store.Batch) {
		m.batch = batch
		f(batch)
	})
}

// logChanged wakes the goroutine that sends a log, once a change to it is on disk.
func (m *Mesh) logChanged(l *logstore.Log) {
	name := l.ID().Name
	_, _, to := splitLogName(name)
	if policy.IsFeed(name) && m.feeds != nil {
		m.feeds.Changed(l)
	} else if p := m.allPeers()[to]; p != nil {
		if pl := p.link.Load(); pl != nil {
			pl.dataDue.notify()
		}
	}
}

func (m *Mesh) runTicker() {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-clock.NextTick(tickInterval):
		}
		m.update(func(batch *store.Batch) {
			for _, p := range m.allPeers() {
				p.tick(batch)
			}
			m.router.Tick()
		})
		m.feeds.Tick()
		m.logRefusedHandshake()
	}
}

// now is the date by the system clock.
func now() mqtt.Millis { return mqtt.MillisOf(time.Now()) }

// nodeTime measures intervals. It does not jump with the system clock.
func (m *Mesh) nodeTime() mqtt.Millis { return mqtt.MillisOf(m.opt.Clock.Now()) }

// signal wakes one goroutine. It is made with room for one.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (m *Mesh) throttle() {
	m.store.Throttle()
	m.awaitObserver()
}

func (m *Mesh) awaitObserver() {
	if m.opt.Throttle != nil {
		m.opt.Throttle()
	}
}
