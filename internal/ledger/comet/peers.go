package comet

// Who may connect, and whom this node dials. The directory holds every address, so it is the peer exchange.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	cmted25519 "github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/p2p"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	peerCheckInterval = 100 * time.Millisecond
	lookupTimeout     = 10 * time.Second
	maxRedialWait     = 2 * time.Second
	// hintTime is how long a hinted key that the directory lacks is still taken once this node has caught up.
	hintTime = 30 * time.Second
)

// Peer is where a node takes part in consensus.
type Peer struct {
	Key       op.PublicKey `json:"key"`
	Consensus string       `json:"consensus"`
}

// hints are peers that a seed has named. They let in a node whose directory is out of date.
type hints struct {
	mu    sync.Mutex
	peers []Peer
	at    time.Time
	// serving is where the active replica of a node was last said to be.
	serving map[p2p.ID]string
}

// SetServingAddress adds an address to that of a node in the directory.
func (e *Engine) SetServingAddress(peer Peer) {
	e.hints.mu.Lock()
	defer e.hints.mu.Unlock()
	if e.hints.serving == nil {
		e.hints.serving = map[p2p.ID]string{}
	}
	e.hints.serving[idOf(peer.Key)] = peer.Consensus
}

// HasLinkTo reports whether the node with this key is connected.
func (e *Engine) HasLinkTo(key op.PublicKey) bool {
	sw := e.peers.Load()
	return sw != nil && sw.Peers().Has(idOf(key))
}

// AddPeers replaces the hints. They need no trust, because every block is checked.
func (e *Engine) AddPeers(peers []Peer) {
	e.hints.mu.Lock()
	defer e.hints.mu.Unlock()
	e.hints.peers, e.hints.at = slices.Clone(peers[:min(len(peers), op.MaxNodes)]), time.Now()
}

// target is a node that may connect.
type target struct {
	name      string
	addresses []string
}

func (e *Engine) targets() map[p2p.ID]target {
	head, targets := e.State.Head(), map[p2p.ID]target{}
	for _, node := range slices.Concat(head.Leaving, head.Directory.Nodes) {
		targets[idOf(node.Key)] = target{node.Name, []string{node.Consensus}}
	}
	lagging := !e.inConsensus()
	e.hints.mu.Lock()
	defer e.hints.mu.Unlock()
	for id, address := range e.hints.serving {
		if t, listed := targets[id]; listed {
			targets[id] = target{t.name, append([]string{address}, t.addresses...)}
		}
	}
	for _, hint := range e.hints.peers {
		t, listed := targets[idOf(hint.Key)]
		// A key that has been a validator's and is not listed now has been removed, whatever a seed once said.
		removed := !listed && slices.ContainsFunc(head.Commitment.Names, func(name receipt.Name) bool { return name.Key == hint.Key })
		if listed || lagging || !removed && time.Since(e.hints.at) < hintTime {
			targets[idOf(hint.Key)] = target{cmp.Or(t.name, hint.Consensus), append(t.addresses, hint.Consensus)}
		}
	}
	delete(targets, e.info.ID())
	return targets
}

func idOf(key op.PublicKey) p2p.ID { return p2p.PubKeyToID(cmted25519.PubKey(key[:])) }

func (e *Engine) nodeKey() *p2p.NodeKey { return &p2p.NodeKey{PrivKey: cmted25519.PrivKey(e.Key)} }

func (e *Engine) filter(_ p2p.IPeerSet, peer p2p.Peer) error {
	t, ok := e.targets()[peer.ID()]
	if !ok {
		return errors.New("its key is not in the directory")
	}
	reason := e.mismatch(peer.NodeInfo())
	e.noteMismatch(peer.ID(), t.name, reason)
	if reason != "" {
		return errors.New(reason)
	}
	return e.Failure()
}

// dialState is this node's effort to stay connected to one peer. CometBFT's own waits for minutes, and gives up in a day.
type dialState struct {
	name      string
	connected bool
	tries     int
	next      time.Time
	dialing   atomic.Bool
}

// keepPeers dials every node that is not connected, and drops those that have left the directory. Once the ledger has
// failed here it drops all, so that no peer counts on this node's vote.
func (e *Engine) keepPeers(ctx context.Context, sw *p2p.Switch) {
	var dials sync.WaitGroup
	defer dials.Wait()
	states := map[p2p.ID]*dialState{}
	for ctx.Err() == nil {
		head, targets := e.State.Head(), e.targets()
		if e.Failure() != nil {
			targets = nil
		}
		for _, peer := range sw.Peers().Copy() {
			if _, ok := targets[peer.ID()]; !ok {
				sw.StopPeerForError(peer, "its key has left the directory, or the ledger has stopped here")
			}
		}
		for id, t := range targets {
			l := states[id]
			if l == nil {
				l = &dialState{name: t.name}
				states[id] = l
				e.scheduleDial(l, id)
			}
			if e.dialIsDue(l, id, sw.Peers().Has(id)) {
				l.dialing.Store(true)
				dials.Go(func() {
					defer l.dialing.Store(false)
					e.dial(ctx, sw, id, t)
				})
			}
		}
		interval, replaced := peerCheckInterval, (<-chan struct{})(nil)
		if len(targets) == 0 { // A lone node has nothing to do until a block or a seed names a peer.
			interval, replaced = time.Second, head.Replaced
		}
		select {
		case <-ctx.Done():
		case <-replaced:
		case <-clock.NextTick(interval):
		}
	}
}

// dialIsDue notes whether a peer is connected, and reports whether it is time to dial.
func (e *Engine) dialIsDue(l *dialState, id p2p.ID, connected bool) bool {
	if connected != l.connected {
		e.Log.Info("consensus link changed", "peer", l.name, "connected", connected)
		l.connected = connected
		e.scheduleDial(l, id)
	}
	if connected && time.Since(l.next) > maxRedialWait {
		l.tries = 0 // It has lasted, so it was not a peer that accepts and then refuses us.
	}
	if connected || l.dialing.Load() || time.Now().Before(l.next) {
		return false
	}
	l.tries++
	e.scheduleDial(l, id)
	return true
}

// scheduleDial sets the next dial. Two nodes that dial each other at once each drop the other's connection as a
// duplicate, so the one with the higher id waits longer, and both wait at random.
func (e *Engine) scheduleDial(l *dialState, id p2p.ID) {
	steps := l.tries
	if e.info.ID() > id {
		steps += 2
	}
	wait := min(time.Duration(steps)*peerCheckInterval, maxRedialWait)
	l.next = time.Now().Add(wait/2 + rand.N(wait/2+1))
}

// dial tries each IP address of each of a peer's addresses, until one connects. CometBFT would try only a name's first.
func (e *Engine) dial(ctx context.Context, sw *p2p.Switch, id p2p.ID, t target) {
	for _, address := range slices.Compact(t.addresses) {
		resolved, err := e.resolve(ctx, address)
		if err != nil {
			e.Log.Debug("cannot resolve the address of a consensus peer", "address", address, "error", err)
		}
		for _, address := range resolved {
			if ctx.Err() != nil || sw.Peers().Has(id) {
				return
			}
			e.dialIP(sw, id, t.name, address)
		}
	}
}

func (e *Engine) resolve(ctx context.Context, address string) ([]string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, err := e.LookupHost(ctx, host)
	for i, ip := range addresses {
		addresses[i] = net.JoinHostPort(ip, port)
	}
	return addresses, err
}

func (e *Engine) dialIP(sw *p2p.Switch, id p2p.ID, name, address string) {
	peer, err := p2p.NewNetAddressString(p2p.IDAddressString(id, address))
	if err == nil {
		err = sw.DialPeerWithAddress(peer)
	}
	if rejected, ok := errors.AsType[p2p.ErrRejected](err); ok && rejected.IsIncompatible() {
		e.noteMismatch(id, name, fmt.Sprintf("%.200s; give both nodes the same genesis file and release", rejected.Error()))
	} else if err != nil {
		e.Log.Debug("cannot reach a consensus peer", "address", address, "error", err)
	}
}

// noBook stands in for the address book, which the switch calls without checking that it has one.
type noBook struct{ p2p.AddrBook }

func (noBook) AddOurAddress(*p2p.NetAddress) {}
func (noBook) RemoveAddress(*p2p.NetAddress) {}
func (noBook) MarkGood(p2p.ID)               {}
