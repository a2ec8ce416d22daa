package node

// This file runs a directory that is one of a node's replicas. It is a standby until it is elected, then runs the node
// as any other directory would, and is a standby again when the node has had to stop.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
)

// Server is what runs in a node's directory: the Node itself, or one of its replicas.
type Server interface {
	Address(config.Kind) string
	Reload() (Reloaded, error)
	Failed() <-chan struct{}
	Stop() error
	StopAfterFailure() error
}

// Serve starts a replica if the config has replication.listen, and otherwise the node.
func Serve(opt Options) (Server, error) {
	opt.Log = cmp.Or(opt.Log, slog.New(slog.DiscardHandler))
	if opt.Config.Replication.Listen != "" {
		return startReplica(opt)
	}
	if err := dissolveGroup(opt.Config, opt.Log); err != nil {
		return nil, err
	}
	return Start(opt)
}

type replicaServer struct {
	opt   Options
	group *replica.Group

	config  atomic.Pointer[config.Config] // the last that was read and found good
	current atomic.Pointer[Node]          // the node, or a standby's listeners; it may have stopped
	reload  chan struct{}                 // has a standby start its listeners again
	ready   chan struct{}                 // closed when the listeners are first bound
	bound   func()                        // closes ready

	closing sync.WaitGroup // the connections of earlier tenures

	stop context.CancelFunc
	done chan struct{} // closed after err is set
	err  error
}

func startReplica(opt Options) (*replicaServer, error) {
	r := &replicaServer{opt: opt, reload: make(chan struct{}, 1), ready: make(chan struct{}), done: make(chan struct{})}
	r.bound = sync.OnceFunc(func() { close(r.ready) })
	r.config.Store(opt.Config)
	if err := r.openGroup(); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	go func() {
		defer close(r.done)
		err := r.run(ctx)
		r.group.HandOver()
		r.err = errors.Join(err, r.group.Close())
		r.closing.Wait()
	}()
	select {
	case <-r.ready:
		return r, nil
	case <-r.done:
		return nil, r.err
	}
}

func (r *replicaServer) openGroup() error {
	cfg := r.opt.Config
	identity, err := prepareReplica(r.opt)
	if err != nil {
		return err
	}
	key, err := link.NewIdentity(identity.Key)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cfg.Replication.Listen)
	if err != nil {
		return newNode(r.opt).cannotListen("replication.listen", cfg.Replication.Listen, err)
	}
	r.group, err = replica.Open(replica.Options{
		Dir: cfg.Dir, Network: NetworkOf(identity.Genesis), Stores: replicatedStores(cfg, r.opt.Log),
		Address: cfg.Replication.Listen, Listener: listener, TLS: key.ReplicationConfig(), Endpoints: endpointsOf(cfg), Admit: r.admit,
		Memory: int64(cfg.Limits.Cache), DiskReserve: int64(cfg.Limits.DiskReserve), Log: r.opt.Log,
	})
	return err
}

func (r *replicaServer) run(ctx context.Context) error {
	for {
		tenure, err := r.group.Follow(ctx, r.standBy)
		if errors.Is(err, store.ErrDamaged) {
			err = fmt.Errorf("%w\nif the other replicas are well, wipe this one instead, and they fill it again", err)
		}
		if err == nil {
			err = r.serve(ctx, tenure)
		}
		if errors.Is(err, context.Canceled) || err == nil && ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// newNode returns a node that has not started, with the present config.
func (r *replicaServer) newNode() *Node {
	opt := r.opt
	opt.Config, opt.ReadConfig = r.config.Load(), r.readConfig
	n := newNode(opt)
	n.group = r.group
	return n
}

// readConfig keeps a good config for the replica's next role.
func (r *replicaServer) readConfig() (cfg *config.Config, err error) {
	cfg = r.config.Load()
	if r.opt.ReadConfig != nil {
		cfg, err = r.opt.ReadConfig()
	}
	if err == nil {
		_, err = settingsOf(cfg)
	}
	if err == nil {
		r.config.Store(cfg)
	}
	return cfg, err
}

// serve runs the node for one tenure. It returns nil if the replica can go on as a standby.
func (r *replicaServer) serve(ctx context.Context, tenure *replica.Tenure) error {
	defer tenure.End()
	began, n := time.Now(), r.newNode()
	n.tenure = tenure
	err := n.start()
	if err == nil {
		r.current.Store(n)
		tenure.Started()
		r.bound()
		r.opt.Log.Info("this replica is active", "took", time.Since(began).Round(time.Millisecond).String())
		select {
		case <-ctx.Done():
		case <-tenure.Switching():
		case <-tenure.Revoked():
		case <-n.Failed():
		case <-r.group.Failed():
		}
	}
	stopped := make(chan error, 1)
	go func() { stopped <- n.stopParts() }()
	select {
	case stopErr := <-stopped:
		r.closing.Go(n.awaitConnections)
		err = errors.Join(err, stopErr)
	case <-time.After(failedStopTimeout + commitPatience):
		return errors.Join(n.failureIfAny(), errors.New("the node did not stop in time for this replica to become a standby: start it again"))
	}
	if failure := n.failureIfAny(); failure != nil && !errors.Is(failure, store.ErrNotActive) {
		return failure
	}
	if revoked := tenure.Err(); revoked != nil || r.group.Err() != nil {
		r.opt.Log.Warn("this replica has stopped serving; nothing that it acknowledged is lost", "reason", cmp.Or(revoked, r.group.Err()))
		return nil
	}
	if err == nil && ctx.Err() == nil {
		r.opt.Log.Info("this replica has stopped serving, and hands over to another")
	}
	return err
}

// commitPatience allows for a stop that waits for a last commit, until the tenure is revoked.
const commitPatience = 15 * time.Second

// admit is asked about each command that this replica is to carry out.
func (r *replicaServer) admit(command replica.Command) error {
	n := r.current.Load()
	if n == nil || n.tenure == nil {
		return nil
	}
	if command.Action == replica.Add && n.ledger.SigningPaused() {
		return errors.New("this node was restored, and its ledger has yet to catch up: add replicas when waybill status no longer says so")
	}
	if command.Forwarded {
		n.auditForwarded(command)
	}
	return nil
}

func (r *replicaServer) Address(kind config.Kind) string { return r.current.Load().Address(kind) }
func (r *replicaServer) Failed() <-chan struct{}         { return r.done }
func (r *replicaServer) StopAfterFailure() error         { return r.Stop() }

func (r *replicaServer) Stop() error {
	r.stop()
	<-r.done
	return r.err
}

func (r *replicaServer) Reload() (Reloaded, error) {
	if n := r.current.Load(); n.tenure != nil {
		return n.Reload()
	}
	if _, err := r.readConfig(); err != nil {
		r.opt.Log.Error("the reload failed, and the old settings stay", "error", err)
		return Reloaded{}, err
	}
	select {
	case r.reload <- struct{}{}:
	default:
	}
	r.opt.Log.Info("reloaded")
	return Reloaded{}, nil
}

func endpointsOf(cfg *config.Config) replica.Endpoints {
	first := func(lists ...config.Listeners) string {
		for _, listeners := range lists {
			if len(listeners) > 0 {
				return listeners[0].Address
			}
		}
		return ""
	}
	listen := cfg.Listen
	return replica.Endpoints{
		MQTT: first(listen.MQTT, listen.MQTTS), HTTP: first(listen.HTTP, listen.HTTPS),
		Mesh: listen.Mesh, Consensus: listen.Consensus, Version: Version(),
	}
}

// replicatedStores are all the stores of a node, as a standby keeps them.
func replicatedStores(cfg *config.Config, log *slog.Logger) []replica.Store {
	opt := store.Options{Memory: int64(cfg.Limits.Cache), Log: log}
	audit := opt
	audit.LargeValues, audit.MaxSize = true, int64(cfg.Audit.MaxSize)
	return append(ledger.ReplicatedStores(opt),
		replica.PebbleStore(BrokerStore, opt), replica.PebbleStore(AuditStore, audit), replica.FileStore(private.Dir))
}
