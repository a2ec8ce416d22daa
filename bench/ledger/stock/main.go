//go:build interop

// Stock is the baseline of the ledger's benchmark, and the design of the dezCom paper: four validators of CometBFT
// with its own settings, an application that does nothing, and one transaction for each message.
//
// It is given every advantage over a real deployment: the nodes share a process, nothing is indexed, and messages
// go straight into the mempool. It prints its median and 99th percentile delay in nanoseconds, and its rate.
//
// The build tag spares `go test ./...` the compiling of CometBFT's whole node.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/crypto/ed25519"
	cmtlog "github.com/cometbft/cometbft/libs/log"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/node"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/privval"
	"github.com/cometbft/cometbft/proxy"
	"github.com/cometbft/cometbft/types"
)

const (
	validators   = 4
	messageBytes = 256
	quietGap     = 47 * time.Millisecond // out of step with the blocks, so messages meet every phase of them
)

func main() {
	dir := flag.String("dir", "", "an empty directory")
	duration := flag.Duration("duration", 8*time.Second, "of each of the two loads")
	flag.Parse()
	listener := &app{}
	first, err := startNetwork(*dir, listener)
	if err != nil {
		log.Fatal(err)
	}
	for len(listener.take()) == 0 {
		time.Sleep(quietGap)
	}
	var delays []time.Duration
	for _, b := range send(first, listener, *duration, quietGap) {
		delays = append(delays, b.delays...)
	}
	slices.Sort(delays)
	// The rate runs from one block's end to another's, leaving out the first, which began before the load.
	blocks, count := send(first, listener, *duration, 0), 0
	if len(delays) == 0 || len(blocks) < 2 {
		log.Fatal("too few blocks were committed: use a longer duration")
	}
	for _, b := range blocks[1:] {
		count += len(b.delays)
	}
	rate := float64(count) / blocks[len(blocks)-1].at.Sub(blocks[0].at).Seconds()
	fmt.Printf("%d %d %.0f\n", delays[len(delays)/2], delays[len(delays)*99/100], rate)
}

// send submits messages for a while, with a gap between them, and returns the blocks of that time.
func send(to *node.Node, listener *app, d, gap time.Duration) []block {
	listener.take()
	for end, n := time.Now().Add(d), uint64(0); time.Now().Before(end); n++ {
		tx := make([]byte, messageBytes)
		binary.BigEndian.PutUint64(tx, uint64(time.Now().UnixNano()))
		binary.BigEndian.PutUint64(tx[8:], n)
		if to.Mempool().CheckTx(tx, nil, mempool.TxInfo{}) != nil {
			time.Sleep(5 * time.Millisecond) // It is full.
		}
		time.Sleep(gap)
	}
	return listener.take()
}

type block struct {
	at     time.Time
	delays []time.Duration
}

// app notes when each message is committed.
type app struct {
	abci.BaseApplication
	mu     sync.Mutex
	blocks []block
}

func (a *app) FinalizeBlock(ctx context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	b := block{at: time.Now()}
	for _, tx := range req.Txs {
		b.delays = append(b.delays, b.at.Sub(time.Unix(0, int64(binary.BigEndian.Uint64(tx)))))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.blocks = append(a.blocks, b)
	return a.BaseApplication.FinalizeBlock(ctx, req)
}

func (a *app) take() (blocks []block) {
	a.mu.Lock()
	defer a.mu.Unlock()
	blocks, a.blocks = a.blocks, nil
	return blocks
}

// startNetwork returns the first node. The third runs listener.
func startNetwork(dir string, listener *app) (first *node.Node, err error) {
	genesis := &types.GenesisDoc{ChainID: "stock"}
	var keys []ed25519.PrivKey
	for i := range validators {
		keys = append(keys, ed25519.GenPrivKey())
		genesis.Validators = append(genesis.Validators, types.GenesisValidator{PubKey: keys[i].PubKey(), Power: 1})
	}
	if err := genesis.ValidateAndComplete(); err != nil {
		return nil, err
	}
	var peers []string
	for i, key := range keys {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		cfg := config.DefaultConfig().SetRoot(filepath.Join(dir, fmt.Sprint(i)))
		config.EnsureRoot(cfg.RootDir)
		cfg.RPC.ListenAddress, cfg.TxIndex.Indexer = "", "null"
		cfg.P2P.ListenAddress, cfg.P2P.PersistentPeers = "tcp://"+port.Addr().String(), strings.Join(peers, ",")
		cfg.P2P.AddrBookStrict, cfg.P2P.AllowDuplicateIP, cfg.P2P.PexReactor = false, true, false
		var application abci.Application = abci.NewBaseApplication()
		if i == 2 {
			application = listener
		}
		nodeKey := &p2p.NodeKey{PrivKey: key}
		n, err := node.NewNode(cfg, privval.NewFilePV(key, "", cfg.PrivValidatorStateFile()), nodeKey,
			proxy.NewLocalClientCreator(application), func() (*types.GenesisDoc, error) { return genesis, nil },
			config.DefaultDBProvider, node.DefaultMetricsProvider(cfg.Instrumentation), cmtlog.NewNopLogger())
		if err = errors.Join(err, port.Close()); err == nil {
			err = n.Start()
		}
		if err != nil {
			return nil, err
		}
		if peers = append(peers, p2p.IDAddressString(nodeKey.ID(), port.Addr().String())); i == 0 {
			first = n
		}
	}
	return first, nil
}
