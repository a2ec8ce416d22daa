package comet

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

// parts are CometBFT's stores and services. Any may be nil if start failed.
type parts struct {
	db        *database
	blocks    *store.BlockStore
	states    sm.Store
	conns     proxy.AppConns
	bus       *types.EventBus // consensus needs one; nothing subscribes to it
	mempool   *mempool.CListMempool
	blocksync *blocksync.Reactor
	consensus *consensus.Reactor
	hold      *hold
	sw        *p2p.Switch
}

func (p *parts) start(ctx context.Context, e *Engine) (err error) {
	cfg, log := newConfig(e.Dir), e.logger()
	if p.db, err = openDatabase(e); err != nil {
		return err
	}
	p.blocks = store.NewBlockStore(p.db.part("b"))
	p.states = sm.NewStore(p.db.part("s"), sm.StoreOptions{DiscardABCIResponses: true})
	p.conns = proxy.NewAppConns(proxy.NewConnSyncLocalClientCreator(&app{Engine: e, timeouts: cfg.Consensus}), proxy.NopMetrics())
	p.bus = types.NewEventBus()
	if err := errors.Join(p.conns.Start(), p.bus.Start()); err != nil {
		return err
	}
	last, err := p.replay(ctx, e)
	if err != nil {
		return err
	}
	signer, err := loadSigner(e.Dir, e.Key)
	if err != nil {
		return err
	}
	// A lone validator has nobody to fetch blocks from, and would wait for a second to find that out.
	fetch := last.Validators.Size() > 1 || !last.Validators.HasAddress(signer.GetAddress())

	p.mempool = mempool.NewCListMempool(cfg.Mempool, p.conns.Mempool(), last.LastBlockHeight, mempool.WithPreCheck(sm.TxPreCheck(last)))
	p.mempool.EnableTxsAvailable()
	offences, err := evidence.NewPool(p.db.part("e"), p.states, p.blocks)
	if err != nil {
		return err
	}
	executor := sm.NewBlockExecutor(p.states, log.With("module", "state"), p.conns.Consensus(), p.mempool, offences, p.blocks,
		sm.BlockExecutorWithBlockTimeTolerance(cfg.Consensus.BlockTimeTolerance))
	p.blocksync = blocksync.NewReactor(fetch, false, last.Copy(), executor, p.blocks, signer.GetAddress(), 0, blocksync.NopMetrics())
	rounds := consensus.NewState(cfg.Consensus, last.Copy(), executor, p.blocks, p.mempool, offences)
	rounds.SetLogger(log.With("module", "consensus"))
	if p.hold, err = loadHold(e, signer, rounds); err != nil {
		return err
	}
	rounds.SetPrivValidator(p.hold)
	if err := beginWAL(cfg.Consensus.WalFile(), last.LastBlockHeight); err != nil {
		return err
	}
	p.consensus = consensus.NewReactor(rounds, fetch)
	p.consensus.SetEventBus(p.bus)

	p.sw = p2p.NewSwitch(cfg.P2P, e.tolerant(), p2p.SwitchPeerFilters(e.filter))
	p.sw.SetLogger(log.With("module", "p2p"))
	p.sw.SetNodeInfo(e.info)
	p.sw.SetNodeKey(e.nodeKey())
	p.sw.SetAddrBook(noBook{})
	for name, reactor := range map[string]p2p.Reactor{
		"MEMPOOL": gossip{mempool.NewReactor(cfg.Mempool, p.mempool, fetch), e}, "BLOCKSYNC": p.blocksync,
		"CONSENSUS": p.consensus, "EVIDENCE": evidence.NewReactor(offences),
	} {
		reactor.SetLogger(log.With("module", name))
		p.sw.AddReactor(name, reactor)
	}
	return p.sw.Start()
}

// replay gives the ledger's state the blocks that it lacks, and returns CometBFT's state after them.
func (p *parts) replay(ctx context.Context, e *Engine) (sm.State, error) {
	genesis, err := genesisDoc(e.Genesis)
	if err != nil {
		return sm.State{}, err
	}
	last, err := p.states.LoadFromDBOrGenesisDoc(genesis)
	if err != nil {
		return last, err
	}
	if last.ChainID != genesis.ChainID {
		return last, fmt.Errorf("%s holds the blocks of %s, not of %s", e.Dir, last.ChainID, genesis.ChainID)
	}
	if err := consensus.NewHandshaker(p.states, last, p.blocks, genesis).HandshakeWithContext(ctx, p.conns); err != nil {
		return last, fmt.Errorf("cannot replay the stored blocks: %w", err)
	}
	return p.states.Load()
}

// stop ignores the errors of services, which say only that one was not running.
func (p *parts) stop() error {
	if p.sw != nil {
		_ = p.blocksync.Stop() // first, or it might start consensus after that has been told to stop
		_ = p.sw.Stop()
	}
	if p.bus != nil {
		_, _ = p.bus.Stop(), p.conns.Stop()
	}
	if p.db == nil {
		return nil
	}
	return p.db.Close()
}

// part is a section of the database.
func (d *database) part(prefix string) dbm.DB { return dbm.NewPrefixDB(d, []byte(prefix)) }
