// Package replica keeps the stores of one node on several machines, with etcd's Raft library.
//
// The Raft leader is the active replica: it runs the node, and every batch that the node commits is an entry of the
// Raft log. A batch is written to a store only after a majority has it on disk. The other replicas are standbys, which
// write the same batches to their own stores and run nothing else. To take over, a standby applies all that is
// committed and starts the node, as after a crash.
//
// # Replay
//
// A batch only sets and deletes keys, so applying it twice does no harm. A replica therefore keeps just one position,
// its checkpoint: every entry up to there is on disk in the stores, which may also hold any later committed entries.
// Replaying the log from the checkpoint makes them whole. For the same reason a snapshot needs no consistent view: it is
// the stores as they are read, and the checkpoint from before the reading began.
//
// # Identity
//
// Raft is safe only if no voter forgets. A replica that has lost its data, or finds that it is an old copy, takes a new
// id and has no vote until the active replica has put that id in place of the old one, and sent it a snapshot.
//
// # Locks
//
// Group.mu guards the Raft state machine and all that follows from it. Nothing waits for the network or for a sync
// under it. The lock of the log's store is taken inside it.
package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// Dir holds the Raft log, in a replica's directory.
const Dir = "replica"

// Options configure Open.
type Options struct {
	Dir     string // the node's directory
	Network string // names the genesis file, which all replicas must share
	Stores  []Store

	Address   string       // as Listener was asked for
	Listener  net.Listener // for the other replicas; the Group closes it
	TLS       *tls.Config  // for both ends; it must take only peers that have the node's key
	Endpoints Endpoints
	// Admit may refuse a command that this replica is about to carry out. nil admits all.
	Admit func(Command) error

	Memory      int64 // of the log's store; see store.Options
	DiskReserve int64
	Log         *slog.Logger // nil discards
}

// Group is this process's part in a group of replicas. Its methods are safe for concurrent use, but for Follow.
type Group struct {
	opt     Options
	process string // tells this process from any other that has a copy of its directory
	started time.Time

	ctx      context.Context // its cause is the failure, or store.ErrClosed
	cancel   context.CancelCauseFunc
	running  sync.WaitGroup
	wake     chan struct{} // for Follow
	purgeDue chan struct{}
	verified bool // this process has checked the stores for damage; it belongs to Follow

	mu    sync.Mutex
	raft  *raft.RawNode
	log   *raftLog
	state state
	// durableCheckpoint is state.Checkpoint as far as that has been synced. Only this is told to the others.
	durableCheckpoint uint64
	stateChanged      bool   // since it was last staged
	committed         uint64 // the last entry that is committed, and on this replica's disk
	unsyncedAppends   int
	leader            uint64
	heardLeader       time.Time
	leaseEnds         time.Time
	membershipDue     uint64            // no change of members is proposed until this entry has committed
	promotedAt        map[uint64]uint64 // by id, the entry that gave a member its vote while this process ran
	changed           chan struct{}     // closed and replaced when the leader, the lease or the members change

	tenure    *Tenure
	snapshots *snapshotSource // nil while no store can be read
	incoming  *incomingSnapshot

	links    map[*link]bool
	routes   map[uint64]*link // by the id of the replica at the other end
	peers    map[string]*peer // the other members, by address
	reported []Status         // by the active replica, on a standby
	nodeTime timeReading

	refusalLogged time.Time
}

// Exists reports whether a node's directory is that of a replica.
func Exists(dir string) bool {
	return durable.Exists(dir, Dir, logDir)
}

// Open joins the group. A directory without a Raft log waits to be added to one. Call Follow next.
func Open(opt Options) (*Group, error) {
	opt.Log = cmp.Or(opt.Log, slog.New(slog.DiscardHandler))
	lostLog := CheckLog(opt.Dir) != nil
	log, state, err := openLog(opt.Dir, store.Options{Memory: opt.Memory, DiskReserve: opt.DiskReserve, Log: opt.Log})
	if err == nil {
		if err = state.checkNetwork(opt); err != nil {
			err = errors.Join(err, log.db.Close())
		}
	}
	if err != nil {
		return nil, errors.Join(err, opt.Listener.Close())
	}
	now := time.Now()
	g := &Group{
		opt: opt, process: rand.Text(), started: now, log: log, state: state, durableCheckpoint: state.Checkpoint,
		heardLeader: now, // It may have promised a lease just before it stopped.
		wake:        make(chan struct{}, 1), purgeDue: make(chan struct{}, 1), changed: make(chan struct{}),
		links: map[*link]bool{}, routes: map[uint64]*link{}, peers: map[string]*peer{}, promotedAt: map[uint64]uint64{},
	}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	if !state.Installing {
		if err := os.RemoveAll(incomingDir(g.opt.Dir)); err != nil {
			g.fail(err)
		}
	}
	g.locked(func() {
		if len(state.Group.Members) > 1 && state.lacksStore(opt.Dir) {
			g.state.ID, g.state.Outside, g.state.ConsistentAt = raft.None, missingStoreReason, math.MaxUint64
		}
		if lostLog {
			g.state.Outside = missingLogReason
		}
		if !g.state.isMember() {
			g.takeNewID()
			g.opt.Log.Warn(g.state.outsideReason())
		}
		g.startRaft()
		g.dialMembers()
		g.saveState()
	})
	// The log must know of a missing store before Follow makes an empty one.
	if err := log.db.Sync(g.ctx); err != nil {
		g.fail(err)
	}
	g.running.Go(g.accept)
	g.followAddress()
	g.running.Go(g.tick)
	g.running.Go(g.purgeLog)
	if err := g.Err(); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// followAddress lets the only member of a group change its address, which nobody else has. If the member still answers at
// the old one, this directory is a copy. It comes before the first tick, and so before this replica can elect itself.
func (g *Group) followAddress() {
	var old string
	g.locked(func() {
		if g.state.isMember() && len(g.state.Group.Members) == 1 {
			old = g.state.Group.Members[0].Address
		}
	})
	if old == "" || old == g.opt.Address {
		return
	}
	c, err := g.dial(g.ctx, old, forProbe)
	if err == nil {
		c.close()
	}
	g.locked(func() {
		switch {
		case errors.Is(err, errCopy):
			g.leave(copyReason)
		case g.state.isMember():
			g.state.Group = g.state.Group.edited() // A greeting may still be reading the old list.
			g.state.Group.Members[0].Address = g.opt.Address
			g.saveState()
		}
	})
}

func (s *state) checkNetwork(opt Options) error {
	if s.isMember() && s.Network != opt.Network {
		return fmt.Errorf("%s is a replica of a node with another genesis file: put that file back", opt.Dir)
	}
	return nil
}

// Close comes after Follow has returned, and any Tenure has ended.
func (g *Group) Close() error {
	g.mu.Lock()
	g.saveState()
	g.cancel(store.ErrClosed)
	g.mu.Unlock()
	err := g.opt.Listener.Close()
	g.running.Wait()
	return errors.Join(err, g.log.db.Close())
}

// Failed is closed when this replica cannot go on, as when its disk has failed.
func (g *Group) Failed() <-chan struct{} { return g.ctx.Done() }

// Err is the cause of the failure, or nil while there is none.
func (g *Group) Err() error { return context.Cause(g.ctx) }

func (g *Group) fail(err error) { g.cancel(err) }

// announce wakes all that wait for a change of the leader, the lease or the members. The caller holds mu.
func (g *Group) announce() {
	close(g.changed)
	g.changed = make(chan struct{})
	g.wakeFollower()
}

func (g *Group) wakeFollower() { signal(g.wake) }

// signal wakes whoever waits on a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// await calls done under mu, until it returns true or an error.
func (g *Group) await(ctx context.Context, done func() (bool, error)) error {
	for {
		var finished bool
		var err error
		var changed <-chan struct{}
		g.locked(func() {
			finished, err = done()
			changed = g.changed
		})
		if finished || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(tickInterval):
		case <-ctx.Done():
			return ctx.Err()
		case <-g.ctx.Done():
			return g.Err()
		}
	}
}
