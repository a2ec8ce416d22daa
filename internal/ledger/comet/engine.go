// Package comet runs CometBFT inside the process, on the ledger's state.
//
// It puts the reactors together itself and does not use CometBFT's node package, which would bring an RPC server,
// an address book, global metrics and pprof, and which ends the process over a damaged file.
package comet

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/state"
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
	Listen   string // "" takes no connections
	State    *state.Store
	Observer Observer
	Log      *slog.Logger
	// Propose, if set, has the last word on this node's proposals. It lets a test play a proposer that lies.
	Propose func(txs [][]byte) [][]byte
}

// Engine is one node's part in consensus.
type Engine struct {
	Options
	transport  *p2p.MultiplexTransport
	info       p2p.DefaultNodeInfo
	address    string
	parts      atomic.Pointer[parts] // nil until they run
	failure    atomic.Pointer[error]
	hints      hints
	mismatches mismatches
	committed  atomic.Int64  // when the last block was, in Unix milliseconds
	failed     atomic.Uint64 // rounds

	stop    context.CancelFunc
	stopped atomic.Bool
	done    chan struct{}
	err     error // of stopping; set before done is closed
}

// New makes an engine that has not started.
func New(opt Options) *Engine {
	e := &Engine{Options: opt, mismatches: mismatches{reasons: map[p2p.ID]string{}}, done: make(chan struct{})}
	e.info = e.nodeInfo()
	return e
}

// Start binds the port. All else, the replay of blocks included, goes on behind it; see Failure.
func (e *Engine) Start() error {
	if err := e.listen(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	e.stop = stop
	go e.run(ctx)
	return nil
}

func (e *Engine) run(ctx context.Context) {
	defer close(e.done)
	p := &parts{}
	defer func() { e.err = errors.Join(p.stop(), e.transport.Close()) }()
	if err := guarded(func() error { return p.start(ctx, e) }); err != nil {
		e.Fail(err)
		return
	}
	e.parts.Store(p)
	var loops sync.WaitGroup
	loops.Go(func() { e.keepPeers(ctx, p.sw) })
	loops.Go(func() { dropSilentPeers(ctx, p.sw) })
	loops.Go(func() { p.hold.watch(ctx, p) })
	e.tickForDeadlines(ctx)
	loops.Wait()
}

// guarded turns a panic, which is how CometBFT reports a damaged store, into an error.
func guarded(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	return f()
}

// Stop returns when all has stopped.
func (e *Engine) Stop() error {
	if e.stopped.Store(true); e.stop == nil {
		return nil
	}
	e.stop()
	<-e.done
	return e.err
}

// Fail records why the ledger cannot go on here. The first cause stands.
func (e *Engine) Fail(cause error) {
	if !e.stopped.Load() && e.failure.CompareAndSwap(nil, &cause) {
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
	if p := e.parts.Load(); p != nil && p.consensus.WaitSync() {
		runtime.Goexit()
	}
	return err
}

// Broadcast puts a transaction in the mempool, and reports whether that took it.
func (e *Engine) Broadcast(tx []byte) bool {
	p := e.parts.Load()
	var taken atomic.Bool
	return p != nil && p.mempool.CheckTx(tx, func(r *abci.ResponseCheckTx) { taken.Store(r.IsOK()) }, mempool.TxInfo{}) == nil && taken.Load()
}

// Withdraw takes a transaction out of the mempool, if it is there.
func (e *Engine) Withdraw(tx []byte) {
	if p := e.parts.Load(); p != nil {
		p.mempool.Lock()
		defer p.mempool.Unlock()
		_ = p.mempool.RemoveTxByKey(types.Tx(tx).Key())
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
