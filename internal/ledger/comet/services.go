package comet

// Starting and stopping CometBFT.

import (
	"context"
	"errors"
	"fmt"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/blocksync"
	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/evidence"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/proxy"
	sm "github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/store"
	"github.com/cometbft/cometbft/types"
)

// services are CometBFT's stores and services. Any may be nil if start failed.
type services struct {
	port         *port
	db           *database
	blocks       *store.BlockStore
	states       stateStore
	app          *app
	conns        proxy.AppConns
	bus          *types.EventBus // consensus needs one; nothing subscribes to it
	mempool      *mempool.CListMempool
	blocksync    *blocksync.Reactor
	consensus    *consensusReactor
	signingGuard *signingGuard
	sw           *p2p.Switch
}

// stateStore is CometBFT's record of validators and parameters, with a method that its interface leaves out.
type stateStore interface {
	sm.Store
	// LoadValidatorsFast does not work out whose turn it was to propose, which takes up to 100,000 steps.
	LoadValidatorsFast(height int64) (*types.ValidatorSet, error)
}

func (s *services) openStores(e *Engine, open func(*Engine) (*database, error)) (err error) {
	if s.db, err = open(e); err != nil {
		return err
	}
	states, ok := sm.NewStore(s.db.part("s"), sm.StoreOptions{DiscardABCIResponses: true}).(stateStore)
	if !ok {
		return errors.New("this build has a version of CometBFT whose state store differs from the one expected")
	}
	s.blocks, s.states = store.NewBlockStore(s.db.part("b")), states
	return nil
}

func (s *services) start(ctx context.Context, e *Engine) (err error) {
	cfg, log := newConfig(e.Dir), e.logger()
	if err := e.checkReplicable(); err != nil {
		return err
	}
	if err := e.syncState(ctx, s); err != nil {
		return err
	}
	if err := s.openStores(e, openDatabase); err != nil {
		return err
	}
	s.app = &app{Engine: e, blocks: s.blocks, timeouts: cfg.Consensus, executor: executor{state: e.State}}
	s.conns = proxy.NewAppConns(proxy.NewConnSyncLocalClientCreator(s.app), proxy.NopMetrics())
	s.bus = types.NewEventBus()
	if err := errors.Join(s.conns.Start(), s.bus.Start()); err != nil {
		return err
	}
	last, err := s.replay(ctx, e)
	if err != nil {
		return err
	}
	record, err := s.openVotingRecord(e, last.LastBlockHeight)
	if err != nil {
		return err
	}
	signer, err := loadSigner(e.Dir, e.Key)
	if err != nil {
		return err
	}
	// A lone validator has nobody to fetch blocks from, and would wait for a second to find that out.
	fetch := last.Validators.Size() > 1 || !last.Validators.HasAddress(signer.GetAddress())

	s.mempool = mempool.NewCListMempool(cfg.Mempool, s.conns.Mempool(), last.LastBlockHeight, mempool.WithPreCheck(sm.TxPreCheck(last)))
	s.mempool.EnableTxsAvailable()
	offences, err := evidence.NewPool(s.db.part("e"), s.states, s.blocks)
	if err != nil {
		return err
	}
	// The executor is given no tolerance for the time of blocks, and so checks none. See clock.go.
	blockExecutor := sm.NewBlockExecutor(s.states, log.With("module", "state"), s.conns.Consensus(), s.mempool, evidencePool{offences, s.blocks}, s.blocks)
	s.blocksync = blocksync.NewReactor(fetch, false, last.Copy(), blockExecutor, s.blocks, signer.GetAddress(), 0, blocksync.NopMetrics())
	rounds := consensus.NewState(cfg.Consensus, last.Copy(), blockExecutor, s.blocks, s.mempool, offences)
	rounds.SetLogger(log.With("module", "consensus"))
	if s.signingGuard, err = loadSigningGuard(e, signer, record, rounds); err != nil {
		return err
	}
	rounds.SetPrivValidator(s.signingGuard)
	if err := beginWAL(e.Dir, last.LastBlockHeight); err != nil {
		return err
	}
	s.consensus = newConsensusReactor(e, rounds, fetch)
	s.consensus.SetEventBus(s.bus)

	s.sw, err = e.newSwitch(s.port, map[string]p2p.Reactor{
		"MEMPOOL":   gossip{mempool.NewReactor(cfg.Mempool, s.mempool, fetch), e},
		"BLOCKSYNC": blockSyncReactor{s.blocksync},
		"CONSENSUS": s.consensus,
		"SNAPSHOT":  newSnapshotServer(ctx, e, s),
		"EVIDENCE":  evidenceReactor{evidence.NewReactor(offences), s.blocks},
	})
	if err != nil {
		return err
	}
	return s.sw.Start()
}

// newSwitch returns a switch that has not started. The reactors find each other by these names.
func (e *Engine) newSwitch(port *port, reactors map[string]p2p.Reactor) (*p2p.Switch, error) {
	transport, err := port.transport()
	if err != nil {
		return nil, err
	}
	sw := p2p.NewSwitch(newConfig(e.Dir).P2P, transport, p2p.SwitchPeerFilters(e.filter))
	sw.SetLogger(e.logger().With("module", "p2p"))
	sw.SetNodeInfo(e.info)
	sw.SetNodeKey(e.nodeKey())
	sw.SetAddrBook(noBook{})
	for name, reactor := range reactors {
		reactor.SetLogger(e.logger().With("module", name))
		sw.AddReactor(name, reactor)
	}
	return sw, nil
}

// replay gives the ledger's state the blocks that it lacks, and returns CometBFT's state after them.
func (s *services) replay(ctx context.Context, e *Engine) (sm.State, error) {
	genesis, err := genesisDoc(e.Genesis)
	if err != nil {
		return sm.State{}, err
	}
	last, err := s.states.LoadFromDBOrGenesisDoc(genesis)
	if err != nil {
		return last, err
	}
	if last.ChainID != genesis.ChainID {
		return last, fmt.Errorf("%s holds the blocks of %s, not of %s", e.Dir, last.ChainID, genesis.ChainID)
	}
	if first, needed := s.blocks.Base(), e.State.Head().Height+1; first > needed {
		return last, fmt.Errorf("the state in %s needs block %d, and the blocks here begin at %d: restore a backup, "+
			"or run waybill network join with --trust to start from a snapshot", e.Dir, needed, first)
	}
	if last, err = s.adoptMigration(e, last); err != nil {
		return last, err
	}
	if err := consensus.NewHandshaker(s.states, last, s.blocks, genesis).HandshakeWithContext(ctx, s.conns); err != nil {
		return last, fmt.Errorf("cannot replay the stored blocks: %w", err)
	}
	if last, err = s.states.Load(); err != nil {
		return last, err
	}
	// After a crash in that release's last block, the handshake has only now put its app hash in place.
	return s.adoptMigration(e, last)
}

// stop ignores the errors of services, which say only that one was not running.
func (s *services) stop() error {
	if s.sw != nil {
		_ = s.blocksync.Stop() // first, or it might start consensus after that has been told to stop
		_ = s.sw.Stop()
	}
	if s.bus != nil {
		_, _ = s.bus.Stop(), s.conns.Stop()
		s.app.executor.wait()
	}
	err := s.port.close()
	if s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	return err
}

// part is a section of the database.
func (d *database) part(prefix string) dbm.DB { return dbm.NewPrefixDB(d, []byte(prefix)) }
