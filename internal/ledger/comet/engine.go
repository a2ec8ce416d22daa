// Package comet runs CometBFT inside the process, on the ledger's state.
//
// It puts the reactors together itself and does not use CometBFT's node package, which would bring an RPC server,
// an address book, global metrics and pprof, and which ends the process over a damaged file.
package comet

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// tickInterval is the least time between two ticks that a node sends for a deadline.
const tickInterval = 200 * time.Millisecond

// Observer is told of each block, on the goroutine that applies it. It must not wait for the engine.
type Observer interface {
	// Applied may add to the block's batch. After a crash it is called again for the same block.
	Applied(*state.Batch) error
	// Committed is called once the batch is on disk.
	Committed(*state.Batch)
}

// Options configure an Engine.
type Options struct {
	Dir      string
	Genesis  op.Genesis
	Key      ed25519.PrivateKey
	Release  string // of this binary
	Listen   string // "" takes no connections
	State    *state.Store
	Observer Observer
	Log      *slog.Logger
	// OpsWait reports whether any of this node's ops wait for a block. nil means that none ever do.
	OpsWait func() bool
	// KeepBlocks is the age at which blocks are pruned. 0 keeps all.
	KeepBlocks time.Duration
	// Clock gives that age. nil is the system clock.
	Clock *clock.Clock
	// Replicator takes every write of blocks and of the signer's state. It is nil on a node without replicas.
	Replicator store.Replicator
	TestHooks
}

// TestHooks let a test stand in for the world outside. The zero value changes nothing.
type TestHooks struct {
	Now          func() time.Time // the clock that proposals are checked against
	StallTimeout time.Duration    // how long a block may be overdue before the ledger counts as stalled
	LookupHost   func(ctx context.Context, host string) ([]string, error)
	// Propose, if set, has the last word on this node's proposals. It lets a test play a proposer that lies.
	Propose func(txs [][]byte) [][]byte
}

// Engine is one node's part in consensus.
type Engine struct {
	Options
	info         p2p.DefaultNodeInfo
	address      *p2p.NetAddress          // nil if it takes no connections
	services     atomic.Pointer[services] // nil until they run
	peers        atomic.Pointer[p2p.Switch]
	failure      atomic.Pointer[error]
	health       atomic.Pointer[Health]
	pendingTrust atomic.Pointer[receipt.Trust] // the point that the ledger has yet to be seen to pass through, or nil
	hints        hints
	mismatches   mismatches

	committed    atomic.Pointer[time.Time] // when this run last committed a block
	proposedTime atomic.Pointer[time.Time] // of the last proposal for the next block; nil if there has been none
	proofDue     atomic.Bool               // the last block changed the app hash, so consensus owes another
	failedRounds atomic.Uint64

	stop    context.CancelFunc
	stopped atomic.Bool
	done    chan struct{}
	err     error // of stopping; set before done is closed
}

// New makes an engine that has not started.
func New(opt Options) *Engine {
	if opt.Now == nil {
		opt.Now = time.Now
	}
	if opt.LookupHost == nil {
		opt.LookupHost = net.DefaultResolver.LookupHost
	}
	if opt.OpsWait == nil {
		opt.OpsWait = func() bool { return false }
	}
	opt.StallTimeout = cmp.Or(opt.StallTimeout, defaultStallTimeout)
	e := &Engine{Options: opt, mismatches: mismatches{reasons: map[p2p.ID]string{}}, done: make(chan struct{})}
	e.info = e.nodeInfo()
	return e
}

// Start binds the port. All else, the replay of blocks included, goes on behind it; see Failure.
func (e *Engine) Start() error {
	port, err := e.listen()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	e.stop = stop
	go e.run(ctx, port)
	return nil
}

func (e *Engine) run(ctx context.Context, port *port) {
	defer close(e.done)
	s := &services{port: port}
	defer func() { e.err = s.stop() }()
	if err := catchPanic(func() error { return s.start(ctx, e) }); err != nil {
		e.Fail(err)
		return
	}
	e.services.Store(s)
	e.peers.Store(s.sw)
	var loops sync.WaitGroup
	loops.Go(func() { e.keepPeers(ctx, s.sw) })
	loops.Go(func() { dropSilentPeers(ctx, s.sw) })
	loops.Go(func() { s.signingGuard.resumeWhenCaughtUp(ctx, s) })
	loops.Go(func() { e.watchHealth(ctx, s) })
	loops.Go(func() { e.trimWAL(ctx) })
	loops.Go(func() {
		e.checkTrust(ctx)
		e.pruneBlocks(ctx, s)
	})
	e.tickForDeadlines(ctx)
	loops.Wait()
}

// catchPanic turns a panic, which is how CometBFT reports a damaged store, into an error.
func catchPanic(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	return f()
}

// Stop returns when all has stopped.
func (e *Engine) Stop() error {
	e.stopped.Store(true)
	if e.stop == nil {
		return nil
	}
	e.stop()
	<-e.done
	return e.err
}

// Fail records why the ledger cannot go on here. The first cause stands.
func (e *Engine) Fail(cause error) {
	if !e.stopped.Load() && e.failure.CompareAndSwap(nil, &cause) && !errors.Is(cause, store.ErrNotActive) {
		e.Log.Error("the ledger has stopped on this node; messages go on and ops wait on disk: mend the cause, then restart", "cause", cause)
	}
}

// Failure is why the ledger has stopped on this node, or nil.
func (e *Engine) Failure() error {
	if cause := e.failure.Load(); cause != nil {
		return *cause
	}
	return nil
}

// halt stops the goroutine that applies blocks, unless err is nil. Consensus recovers from the panic that an error
// causes. Block sync does not, so its goroutine is ended before it sees one.
func (e *Engine) halt(err error) error {
	if err == nil {
		return nil
	}
	e.Fail(err)
	if running := e.services.Load(); running != nil && running.consensus.WaitSync() {
		runtime.Goexit()
	}
	return err
}

// Broadcast puts a transaction in the mempool, and reports whether that took it.
func (e *Engine) Broadcast(tx []byte) bool {
	running := e.services.Load()
	var taken atomic.Bool
	return running != nil && running.mempool.CheckTx(tx, func(r *abci.ResponseCheckTx) { taken.Store(r.IsOK()) }, mempool.TxInfo{}) == nil && taken.Load()
}

// Withdraw takes a transaction out of the mempool, if it is there.
func (e *Engine) Withdraw(tx []byte) {
	if running := e.services.Load(); running != nil {
		running.mempool.Lock()
		defer running.mempool.Unlock()
		_ = running.mempool.RemoveTxByKey(types.Tx(tx).Key())
	}
}

// tickForDeadlines asks for a block when a deadline passes, since an idle ledger's time stands still.
func (e *Engine) tickForDeadlines(ctx context.Context) {
	var last time.Time
	for {
		head := e.State.Head()
		var due <-chan time.Time
		if head.Due != 0 {
			// The wait is capped in case the clock is set forward.
			due = time.After(min(time.Second, max(time.Until(head.Due.Std()), tickInterval-time.Since(last))))
		}
		select {
		case <-ctx.Done():
			return
		case <-head.Replaced:
		case now := <-due:
			if op.TimeOf(now) >= head.Due {
				last = now
				e.Broadcast(machine.Tick(head.Height))
			}
		}
	}
}
