// Package ledger is the agreed lane: it takes ops, has the network's validators order them, and answers for the
// result. A lone node is a network of one validator, on the same code.
//
// An op goes from the journal (submit) through consensus (comet) and the state machine (machine) into the store
// (state), where it is read (query). Nothing that reads or follows the ledger can hold up consensus.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/comet"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/ledger/submit"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	defaultJournalLimit = 256 << 20
	// drainTime is how long Close lets a lone validator commit the ops that wait.
	drainTime = 2 * time.Second
	// pollInterval is how often something is looked at that gives no sign when it changes.
	pollInterval = 100 * time.Millisecond
)

// Options configure Open.
type Options struct {
	Dir      string // the node's directory
	Identity Identity
	Journal  *store.Store // the broker's store, so that an op and its acknowledgement are one batch
	Release  string       // of this binary, which peers are told
	Listen   string       // for consensus; port 0 picks one, and "" takes no connections

	// Locate resolves the JSON value of an op's location. It is quick and does not wait. nil refuses locations.
	Locate func(location []byte) (op.Location, error)

	KeepBlocks   time.Duration // the age at which blocks are pruned; 0 keeps all
	KeepEvents   time.Duration // likewise for events; see ReleaseEvents
	JournalLimit int64         // in bytes; 0 is 256 MiB
	DiskReserve  int64
	Memory       int64           // see store.Options
	Verified     bool            // Verify has just found the state sound
	Log          *slog.Logger    // nil discards
	Tenure       *replica.Tenure // nil on a node without replicas

	// Clock gives the age of what is pruned. nil is the system clock.
	Clock *clock.Clock

	hooks comet.TestHooks
}

// Ledger is one node's ledger. Its methods are safe for concurrent use, but for Start and Close.
type Ledger struct {
	opt     Options
	state   *state.Store
	journal *submit.Journal
	engine  *comet.Engine
	sender  *submit.Sender
	results results
	ballot  ballot

	relayers  relayers
	lastPulse atomic.Pointer[time.Time]

	releasedEvents atomic.Uint64

	ctx   context.Context // ends with Close
	stop  context.CancelFunc
	loops sync.WaitGroup
}

// Open opens the ledger's store and reads the journal. Queries and Submit work from then on.
func Open(opt Options) (*Ledger, error) {
	opt.Log = cmp.Or(opt.Log, slog.New(slog.DiscardHandler))
	id, dir := opt.Identity, filepath.Join(opt.Dir, DataDir)
	l := &Ledger{opt: opt}
	var err error
	// The store has a cache of its own: every op reads it, and a backlog passing through a shared one would empty that.
	l.state, err = state.Open(filepath.Join(dir, stateDir), store.Options{
		Memory: opt.Memory, DiskReserve: opt.DiskReserve, Verified: opt.Verified, Replicator: opt.replicatorOf(StateStore), Log: opt.Log,
	}, id.Genesis)
	if err != nil {
		return nil, err
	}
	l.journal, err = submit.Open(opt.Journal, id.Genesis.Network, id.Card.Node, cmp.Or(opt.JournalLimit, defaultJournalLimit), time.Now())
	if err == nil {
		err = errors.Join(l.loadBallot(), l.loadRelayers())
	}
	if err != nil {
		return nil, errors.Join(err, l.state.Close())
	}
	l.results = results{ledger: l, waiters: map[Ticket]*waiter{}}
	l.engine = comet.New(comet.Options{
		Dir: dir, Genesis: id.Genesis, Key: id.Key, Listen: opt.Listen, State: l.state, Observer: &l.results, Log: opt.Log,
		Release: opt.Release, OpsWait: func() bool { return l.journal.Len() > 0 }, KeepBlocks: opt.KeepBlocks, Clock: opt.Clock, TestHooks: opt.hooks,
		Replicator: opt.replicatorOf(BlocksStore),
	})
	l.sender = &submit.Sender{Journal: l.journal, State: l.state, Network: l.engine, Node: id.Card.Node, Key: id.Key}
	l.ctx, l.stop = context.WithCancel(context.Background())
	return l, nil
}

// Start joins consensus, without waiting for peers. It fails only if the port cannot be bound. Any later failure
// stops the ledger alone, and shows in Status.
func (l *Ledger) Start() error {
	if err := l.engine.Start(); err != nil {
		return err
	}
	l.loops.Go(func() {
		if err := l.sender.Run(l.ctx); err != nil {
			l.engine.Fail(err)
		}
	})
	l.loops.Go(l.claimPower)
	l.loops.Go(l.sendSignals)
	l.loops.Go(l.pruneEvents)
	l.loops.Go(l.runRelayers)
	return nil
}

// Close stops the ledger. It must come before the journal's store is closed.
func (l *Ledger) Close() error {
	// A lone node may join a network next, and the ops that it has acknowledged belong to the ledger that it leaves.
	// A replica cannot join one, and its successor is waiting to send them.
	for end := time.Now().Add(drainTime); l.opt.Tenure == nil && time.Now().Before(end); time.Sleep(time.Millisecond) {
		if l.journal.Len() == 0 || len(l.state.Head().Directory.Nodes) > 1 || !l.engine.Quorum() {
			break
		}
	}
	l.stop()
	l.loops.Wait()
	return errors.Join(l.engine.Stop(), l.state.Close())
}

// claimPower tells the network when this node, having been added or rekeyed, has caught up.
func (l *Ledger) claimPower() {
	for l.ctx.Err() == nil {
		d, replaced := l.Directory()
		var again <-chan time.Time
		if self := l.self(d); self != nil && !self.Ready && !self.Follower {
			again = time.After(pollInterval)
			if !l.engine.CatchingUp() {
				_ = l.do(l.ctx, machine.Ready, nil) // The directory says whether it worked.
			}
		}
		select {
		case <-l.ctx.Done():
		case <-replaced:
		case <-again:
		}
	}
}

// self is this node in a directory, or nil.
func (l *Ledger) self(d *op.Directory) *op.Node {
	if node := d.Node(l.opt.Identity.Card.Node); node != nil && node.Key == l.opt.Identity.Card.Key {
		return node
	}
	return nil
}

// Identity is who this node is.
func (l *Ledger) Identity() Identity { return l.opt.Identity }

// Addr is the bound consensus address, once the ledger has started.
func (l *Ledger) Addr() string { return l.engine.Addr() }

// Seq is that of the last durable event. It never waits.
func (l *Ledger) Seq() uint64 { return l.state.Head().Commitment.Seq }

// FailedRounds counts the rounds of consensus that ended without a block.
func (l *Ledger) FailedRounds() uint64 { return l.engine.FailedRounds() }

// Changed is closed at the next durable block. Take it before reading, and wait on it after.
func (l *Ledger) Changed() <-chan struct{} { return l.state.Head().Replaced }

// Directory is the present directory, which must not be changed, and a channel that is closed when it is replaced.
func (l *Ledger) Directory() (*op.Directory, <-chan struct{}) {
	head := l.state.Head()
	return head.Directory, head.DirectoryReplaced
}

// Peer is where a node takes part in consensus.
type Peer = comet.Peer

// Peers is what this node tells a newcomer that has it as a seed: itself, and then the other nodes.
func (l *Ledger) Peers() []Peer {
	d, _ := l.Directory()
	peers := []Peer{{Key: l.opt.Identity.Card.Key, Consensus: l.Addr()}}
	for _, node := range d.Nodes {
		if node.Key == peers[0].Key {
			peers[0].Consensus = cmp.Or(node.Consensus, l.Addr())
		} else {
			peers = append(peers, Peer{Key: node.Key, Consensus: node.Consensus})
		}
	}
	return peers
}

// AddPeers takes a seed's answer as further nodes to dial, in place of the one before.
func (l *Ledger) AddPeers(peers []Peer) { l.engine.AddPeers(peers) }

// Status is how the ledger stands on this node.
func (l *Ledger) Status() op.LedgerStatus {
	head := l.state.Head()
	d, self, health := head.Directory, l.self(head.Directory), l.engine.Health()
	status := op.LedgerStatus{
		Network: d.Network, Height: head.Height, Seq: head.Commitment.Seq, AppHash: head.Commitment.Hash(),
		Quorum: l.engine.Quorum() && health.Stall == "", Stalled: health.Stall, Clock: health.Clock,
		CatchingUp: l.engine.CatchingUp(), Validator: self != nil && self.Power > 0, Listed: self != nil,
		Members: len(d.Members), Survives: d.Survives(), Peers: l.engine.Peers(), Waiting: l.journal.Len(),
		Rules: head.Rules, RulesSince: head.RulesSince, NewestRules: op.Rules, Upgrade: upgradeStatus(head), PrunedTo: l.PrunedTo(),
		Evidence: append([]op.Evidence{}, head.Evidence...), Incompatible: l.engine.Incompatible(), Links: l.linkStatus(head.Links),
	}
	if health.Trust.Height > 0 {
		status.Trust = health.Trust.String()
	}
	if listed := d.Node(l.opt.Identity.Card.Node); self == nil && listed != nil {
		status.KeyDiffers = listed.Member == l.opt.Identity.Card.Member
	}
	if err := l.engine.Failure(); err != nil {
		status.Failure = err.Error()
	}
	return status
}
