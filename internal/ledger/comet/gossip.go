package comet

// CometBFT's mempool passes every transaction on to every peer, so that each node gets a copy from all the others.

import (
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/p2p"
	mempoolproto "github.com/cometbft/cometbft/proto/tendermint/mempool"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

// gossip is the mempool's reactor, but does not pass on a pack that its own node has sent to every validator.
type gossip struct {
	*mempool.Reactor
	engine *Engine
}

func (g gossip) AddPeer(peer p2p.Peer) { g.Reactor.AddPeer(relayFilter{peer, g.engine}) }

// relayFilter is a peer that is not sent what it gets from elsewhere.
type relayFilter struct {
	p2p.Peer
	engine *Engine
}

func (p relayFilter) Send(e p2p.Envelope) bool {
	if message, ok := e.Message.(*mempoolproto.Txs); ok && len(message.Txs) == 1 && !p.engine.passesOn(message.Txs[0]) {
		return true
	}
	return p.Peer.Send(e)
}

// passesOn is asked for each peer, about a transaction that the mempool has checked.
func (e *Engine) passesOn(tx []byte) bool {
	pack, ok := machine.ParsePackHeader(tx)
	if !ok || !pack.Direct() {
		return true
	}
	node := e.State.Head().Directory.Node(pack.Node)
	return node != nil && node.Key == op.PublicKeyOf(e.Key)
}
