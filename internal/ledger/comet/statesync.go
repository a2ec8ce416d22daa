package comet

// State sync: how a node starts from a peer's snapshot, and not from the first block.
//
// It runs before CometBFT does, on a switch of its own. It leaves the stores as those of a node that has pruned all
// blocks but one and crashed before applying that, so the ordinary start does the rest.
//
// CometBFT's own state sync is not used. It cannot be cancelled, links in the RPC client, spools the snapshot in the
// system's temporary directory, and needs the sender to have written it out beforehand.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cometbft/cometbft/p2p"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// trustFile holds HEIGHT:HASH until the node has a ledger that passes through that point.
const trustFile = "TRUST"

const (
	// The pause between rounds of asking the peers doubles from the first to the last.
	firstSyncPause, lastSyncPause = 100 * time.Millisecond, 30 * time.Second
	// replayAfter is how long every peer must say that it has no snapshot to give before the node fetches blocks instead.
	replayAfter = 2 * time.Second
)

// SetTrust has the stopped node in dir start from a snapshot that passes through a point. The zero point undoes that.
func SetTrust(dir string, trust receipt.Trust) error {
	path := filepath.Join(dir, trustFile)
	if trust == (receipt.Trust{}) {
		return removeIfPresent(path)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return durable.WriteFile(path, []byte(trust.String()+"\n"), 0o600)
}

// readTrust returns the zero point if there is none.
func readTrust(dir string) (trust receipt.Trust, err error) {
	path := filepath.Join(dir, trustFile)
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return trust, nil
	}
	if err == nil {
		trust, err = receipt.ParseTrust(string(file))
	}
	if err != nil {
		return trust, fmt.Errorf("cannot read %s: %w; run waybill network join again", path, err)
	}
	return trust, nil
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// syncState starts the node from a snapshot if it was told to. If no peer has one for it, the trusted point is left in
// pendingTrust. It may close the port of s and give it another.
func (e *Engine) syncState(ctx context.Context, s *services) error {
	if err := e.finishInterruptedSync(ctx); err != nil {
		return err
	}
	trust, err := readTrust(e.Dir)
	if err != nil || trust == (receipt.Trust{}) {
		return err
	}
	e.pendingTrust.Store(&trust)
	if e.isSoleValidator() && e.State.Head().Height >= trust.Height {
		return nil // Nobody can be ahead of it.
	}
	client := newSnapshotClient(e.info.Channels)
	sw, err := e.newSwitch(s.port, map[string]p2p.Reactor{"SNAPSHOT": client})
	if err == nil {
		err = sw.Start()
	}
	if err != nil {
		return err
	}
	e.peers.Store(sw)
	connected, disconnect := context.WithCancel(ctx)
	var loops sync.WaitGroup
	loops.Go(func() { e.keepPeers(connected, sw) })
	// Peers drop a node that stays silent.
	loops.Go(func() { repeat(connected, askAfter, func() { sw.Peers().ForEach(askForBlockRange) }) })
	err = e.awaitSnapshot(ctx, sw, trust)
	disconnect()
	loops.Wait()
	_ = sw.Stop() // The error says only that it was not running.
	used := s.port
	s.port = e.newPort()
	e.setHealth(Health{})
	return errors.Join(err, used.close())
}

// awaitSnapshot asks the peers in turn, until one has given a snapshot or all have none to give.
func (e *Engine) awaitSnapshot(ctx context.Context, sw *p2p.Switch, trust receipt.Trust) error {
	e.Log.Info("asking peers for a snapshot of the ledger", "trust", trust.String())
	began, problem := time.Now(), errors.New("no peer is in reach: see that this node has been admitted or added, and can reach another")
	var noneSince time.Time
	for pause := firstSyncPause; ; {
		peers := sw.Peers().Copy()
		rand.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
		allHaveNone := len(peers) > 0
		for _, peer := range peers {
			start, err := e.importSnapshot(ctx, peer, trust)
			switch {
			case err == nil:
				return e.startFrom(start)
			case ctx.Err() != nil:
				return ctx.Err()
			case errors.Is(err, errNoSnapshot):
				continue
			}
			name := e.targets()[peer.ID()].name
			e.Log.Warn("cannot use a peer's snapshot; asking on", "peer", name, "error", err)
			problem, allHaveNone = fmt.Errorf("no snapshot could be used; the last was that of %s: %w", name, err), false
			sw.StopPeerForError(peer, err) // That ends what it is still sending.
			pause = min(2*pause, lastSyncPause)
		}
		if trueFor(&noneSince, allHaveNone, time.Now()) >= replayAfter {
			e.Log.Info("no peer has a snapshot that would help, so this node fetches blocks, and checks the trusted point when it gets there")
			return nil
		}
		if time.Since(began) > e.StallTimeout && !allHaveNone {
			e.setHealth(Health{Stall: problem.Error()})
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// importSnapshot replaces the ledger's state with a peer's. After an error the state is as it was.
func (e *Engine) importSnapshot(ctx context.Context, peer p2p.Peer, trust receipt.Trust) (*startingPoint, error) {
	height := e.State.Head().Height
	stream, err := requestSnapshot(ctx, peer, height)
	if err != nil {
		return nil, err
	}
	encoded, err := stream.field(nil)
	if err != nil {
		return nil, err
	}
	start, err := verifyManifest(ctx, encoded, e.Genesis, trust)
	if err != nil {
		return nil, err
	}
	if start.state.LastBlockHeight <= height {
		return nil, fmt.Errorf("it is of block %d, which this node has passed", start.state.LastBlockHeight)
	}
	if err := durable.WriteFile(filepath.Join(e.Dir, manifestFile), encoded, 0o600); err != nil {
		return nil, err
	}
	e.setHealth(Health{})
	e.Log.Info("fetching a snapshot", "peer", e.targets()[peer.ID()].name, "height", start.state.LastBlockHeight)
	err = e.State.Import(func(visit func(key, value []byte) error) error {
		// The chain of validators would also verify without two changes that undo each other. Receipts need them all.
		var validatorChanges []int64
		err := stream.rows(func(key, value []byte) error {
			if row.Table(key[0]) == row.ValidatorChanges {
				validatorChanges = append(validatorChanges, int64(row.Number(key[1:])))
			}
			return visit(key, value)
		})
		if err == nil && !slices.Equal(validatorChanges, start.validatorChanges()) {
			return fmt.Errorf("%w: it lists other changes of validators than its headers", state.ErrBadSnapshot)
		}
		return err
	}, start.trusted())
	return start, err
}

// checkTrust stops the ledger if the blocks that it fetches do not pass through the trusted point.
func (e *Engine) checkTrust(ctx context.Context) {
	trust := e.pendingTrust.Load()
	if trust == nil {
		return
	}
	for head := e.State.Head(); head.Height < trust.Height; head = e.State.Head() {
		select {
		case <-ctx.Done():
			return
		case <-head.Replaced:
		}
	}
	chain, err := state.Read(e.State, func(v state.View) (chain receipt.Receipt, err error) {
		chain.Network = e.Genesis.Network
		chain.Block, err = e.Block(trust.Height)
		if refusal, ok := errors.AsType[*op.Refusal](err); ok && refusal.Code == op.Pruned {
			chain.Block, err = e.Block(v.Height)
		}
		if err == nil {
			chain.Changes, err = e.validatorChangesBefore(v, chain.Block.Height)
		}
		return chain, err
	})
	if err == nil {
		err = chain.VerifyBlocks(e.Genesis, *trust)
	}
	if err == nil {
		err = SetTrust(e.Dir, receipt.Trust{})
	}
	if err != nil {
		e.Fail(fmt.Errorf("the blocks of this node cannot be confirmed by --trust %s: %w; check that value, and run waybill network join again", trust, err))
		return
	}
	e.pendingTrust.Store(nil)
}
