// Package node wires the parts of Waybill together, starts them and stops them. Each part has a file here.
package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/node/config"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi"
	"github.com/waybill-broker/waybill/internal/roaming"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/clock"
	"github.com/waybill-broker/waybill/internal/web"
)

// Options configure Start.
type Options struct {
	Config *config.Config
	Member string       // names a node that has no keys yet; "" is "local"
	Name   string       // likewise
	Log    *slog.Logger // nil discards
	// ReadConfig reads the config again, for a reload. If it is nil, only the files that Config names are read again.
	ReadConfig func() (*config.Config, error)
}

// Node is one running Waybill.
type Node struct {
	cfg        *config.Config // as it was at the start
	settings   *settings      // likewise
	readConfig func() (*config.Config, error)
	member     string
	name       string
	identity   ledger.Identity
	log        *slog.Logger

	verified  map[string]bool // the stores that verifyStores has found, by directory
	cache     *pebble.Cache
	store     *store.Store // the broker's
	clock     *clock.Clock
	lastWrite time.Time // of the stores before this run, or zero
	auth      *auth.Guard
	users     *managed.Directory
	broker    *broker.Broker
	mesh      *mesh.Mesh
	mqtt      *mqttserver.Server
	ledger    *ledger.Ledger
	roaming   *roaming.Roaming
	gateway   *gateway.Gateway
	ngsi      *ngsi.Server
	web       *web.Server
	metrics   *prometheus.Registry
	listeners listeners
	audit     auditPart
	private   privatePart
	restore   *Restore // the last, if there has been one

	group  *replica.Group  // nil on a node without replicas
	tenure *replica.Tenure // nil also on a standby

	stops     []func() error
	reloads   []func(*config.Config) (apply func(), err error)
	reporters []func(*Status)

	changing sync.Mutex // one Reload or Stop at a time
	failing  sync.Once
	failed   chan struct{} // closed after failure is set
	failure  error
}

// Start returns a node that serves. It does not wait for peers or a quorum.
func Start(opt Options) (*Node, error) {
	n := newNode(opt)
	if err := n.start(); err != nil {
		return nil, errors.Join(err, n.Stop())
	}
	return n, nil
}

func newNode(opt Options) *Node {
	return &Node{
		cfg: opt.Config, readConfig: opt.ReadConfig, member: opt.Member, name: opt.Name,
		log: cmp.Or(opt.Log, slog.New(slog.DiscardHandler)), failed: make(chan struct{}),
	}
}

// start brings the parts up in three phases. A part that is one of the broker's hooks opens before the broker starts,
// and is given the broker only once that runs. Stop undoes the steps in reverse.
func (n *Node) start() error {
	if err := runSteps(
		n.readRestore,
		n.checkNotReplica,
		n.readLastWrite, // before a store's lock file is touched
		n.verifyStores,
		n.readSettings,
		n.openBrokerStore, // its lock keeps a second process out of the whole directory
		n.openClock,
		n.bindListeners,
		n.loadIdentity,
		n.openAuth,
		n.openWeb,
		n.openMetrics,
		n.openReplication,
	); err != nil {
		return err
	}
	stored, err := n.openBroker()
	if err != nil {
		return err
	}

	hooks := broker.Hooks{Handlers: map[string]broker.Handler{}}
	for _, open := range []func(*broker.Hooks) error{n.openLedger, n.openAudit, n.openMesh, n.openRoaming, n.openRedirect} {
		if err := open(&hooks); err != nil {
			return err
		}
	}
	if err := runSteps(n.openBackup, n.startClock); err != nil {
		return err
	}

	b := n.startBroker(stored, hooks)
	for _, start := range []func(*broker.Broker) error{
		n.startUsers, n.startConsole, n.startPrivate, n.startMesh, n.startSys, n.startLedger, n.startOutbound, n.startNGSI, n.startCoAP,
		n.startReclaiming,
	} {
		if err := start(b); err != nil {
			return err
		}
	}
	n.startReplication()
	n.acceptClients(n.mqtt.Serve)
	return nil
}

func runSteps(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// onStop has Stop call f, before all that were added earlier.
func (n *Node) onStop(f func() error) { n.stops = append(n.stops, f) }

// run starts a goroutine. In its turn, Stop ends the context and waits for it.
func (n *Node) run(f func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f(ctx) })
	n.onStop(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

// fail says that the node cannot keep its promises any more, and must be stopped.
func (n *Node) fail(err error) {
	n.failing.Do(func() {
		n.failure = err
		close(n.failed)
	})
}

// Failed is closed when the node must be stopped. Stop then returns the cause.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Stop disconnects the clients, writes what is pending, and frees the ports and the directory.
func (n *Node) Stop() error {
	defer n.awaitConnections()
	return n.stopParts()
}

// awaitConnections waits until the clients that were disconnected have closed their ends, or have been cut off.
func (n *Node) awaitConnections() {
	if n.mqtt != nil {
		n.mqtt.Close()
	}
}

// stopParts is Stop, but does not wait for the clients. Another replica can take over after it.
func (n *Node) stopParts() error {
	n.changing.Lock()
	defer n.changing.Unlock()
	var errs []error
	for _, stop := range slices.Backward(n.stops) {
		errs = append(errs, stop())
	}
	n.stops, n.reloads = nil, nil
	return cmp.Or(n.failureIfAny(), errors.Join(errs...))
}

func (n *Node) failureIfAny() error {
	select {
	case <-n.failed:
		return n.failure
	default:
		return nil
	}
}
