package mesh

// This file keeps one link to each peer, made by whichever side can dial.

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/link"
)

const (
	// The pause between attempts to dial doubles from minBackoff to maxBackoff.
	minBackoff = 25 * time.Millisecond
	maxBackoff = 2 * time.Second
	// Of two nodes, the one with the higher key waits this much longer to dial, so that they seldom both do.
	dialDelay = 150 * time.Millisecond
	// If both do, the link that the lower key dialled wins. After this long, a new link shows that the old one is dead.
	simultaneousDialWindow = 2 * time.Second
	// banDuration is how long a peer gets no link after breaking the protocol.
	banDuration = 5 * time.Second
	// maxAccepted bounds the connections that one peer can have open to us, its link among them.
	maxAccepted = 8
)

// These are the reasons for ending a link that are not protocol errors.
var (
	errStopping = errors.New("the node is stopping")
	errRemoved  = errors.New("the node has left the directory")
	errRekeyed  = errors.New("the node has another key now")
	errReplaced = errors.New("another link takes its place")
)

// protocolError is a peer's violation of the protocol.
type protocolError struct{ error }

func (e protocolError) Unwrap() error { return e.error }

// dialState is what a peer's dialler shares with the listener.
type dialState struct {
	lastError   atomic.Pointer[string]   // why there is no link
	ports       atomic.Pointer[[]string] // where else the peer has said that it can be reached
	bannedUntil atomic.Int64             // in mqtt.Millis
	accepted    atomic.Int32

	attachMu sync.Mutex // guards what follows, and the replacing of peer.link
	stopDial context.CancelFunc
}

// hasLowerKey reports whether this node's key sorts before the peer's.
func (p *peer) hasLowerKey() bool {
	return bytes.Compare(p.mesh.opt.Key[ed25519.SeedSize:], p.node.Load().Key) < 0
}

func (p *peer) isBanned() bool { return int64(p.mesh.nodeTime()) < p.bannedUntil.Load() }

// maintainLink dials the peer whenever there is no link, until the peer is removed or the mesh closes.
func (p *peer) maintainLink() {
	for backoff := time.Duration(0); p.ctx.Err() == nil; {
		if pl := p.link.Load(); pl != nil {
			<-pl.done
			if time.Since(pl.began) > simultaneousDialWindow {
				backoff = 0
			}
		}
		wait := backoff + rand.N(backoff/4+1) //nolint:gosec // It only spreads the attempts.
		if !p.hasLowerKey() {
			wait += dialDelay
		}
		select {
		case <-p.ctx.Done():
		case <-time.After(wait):
			p.dial()
		}
		backoff = min(max(2*backoff, minBackoff), maxBackoff)
	}
}

// dial tries each address, unless a link comes up first.
func (p *peer) dial() {
	ctx, stop := context.WithCancel(p.ctx)
	defer stop()
	p.attachMu.Lock()
	p.stopDial = stop
	needless := p.link.Load() != nil || p.isBanned()
	p.attachMu.Unlock()
	if needless {
		return
	}
	var failure error
	for _, address := range p.addresses() {
		conn, err := p.mesh.identity.Dial(ctx, p.mesh.opt.Transport, address, link.Mesh, p.hasKey)
		if err == nil {
			p.attach(conn, p.hasLowerKey())
			return
		}
		if failure == nil {
			failure = fmt.Errorf("cannot reach %s: %w", address, rootCause(err))
		}
	}
	if failure != nil && ctx.Err() == nil && p.setLastError(failure) {
		p.log.Info("cannot connect to a peer yet; retrying", "reason", failure)
	}
}

// rootCause leaves out the local port, which would make each failure a new one.
func rootCause(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

func (p *peer) addresses() []string {
	addresses := []string{p.node.Load().Address}
	addresses = append(addresses, *p.ports.Load()...)
	return slices.DeleteFunc(slices.Compact(addresses), func(address string) bool { return address == "" })
}

// setLastError records why there is no link, and reports whether that differs from the last reason.
func (p *peer) setLastError(err error) bool {
	text := err.Error()
	old := p.lastError.Swap(&text)
	return old == nil || *old != text
}

// ports returns the addresses that this node sends to peers in a PORT frame.
func (m *Mesh) ports() []string {
	if m.listener == nil {
		return nil
	}
	ports := append([]string{m.listener.Addr().String()}, *m.advertised.Load()...)
	return ports[:min(len(ports), aop.MaxPorts)]
}

// reachable turns the addresses in a peer's PORT into those that mean the same here, given where the peer is.
func reachable(addresses []string, remote net.Addr) []string {
	from, _ := netip.ParseAddrPort(remote.String())
	var usable []string
	for _, address := range addresses {
		switch literal, _ := netip.ParseAddrPort(address); {
		case literal.Addr().IsUnspecified():
			usable = append(usable, netip.AddrPortFrom(from.Addr(), literal.Port()).String())
		case !literal.Addr().IsLoopback() || from.Addr().IsLoopback():
			usable = append(usable, address)
		}
	}
	return usable
}

// attach makes a connection the peer's link, or closes it. preferred is set if the lower key dialled it.
// It returns the link, or nil.
func (p *peer) attach(conn *link.Conn, preferred bool) *peerLink {
	p.attachMu.Lock()
	defer p.attachMu.Unlock()
	old := p.link.Load()
	if old != nil && old.preferred && !preferred && time.Since(old.began) < simultaneousDialWindow {
		conn.Close(errReplaced.Error())
		return nil
	}
	if old != nil {
		old.end(errReplaced)
		<-old.done
	}
	if p.isBanned() {
		conn.Close("refused a moment ago: " + *p.lastError.Load())
		return nil
	}
	var pl *peerLink
	p.mesh.store.Locked(func() {
		if p.ctx.Err() == nil && p.hasKey(conn.Key) {
			pl = newPeerLink(p, conn, preferred)
			p.link.Store(pl)
			p.spawn(func() { p.runLink(pl) })
		}
	})
	if pl == nil {
		conn.Close("the link is no longer wanted")
	} else if p.stopDial != nil {
		p.stopDial()
	}
	return pl
}

func (p *peer) runLink(pl *peerLink) {
	cause := pl.run()
	_, refused := errors.AsType[protocolError](cause)
	changed := p.setLastError(rootCause(cause))
	switch {
	case refused:
		p.refusals.Add(1)
		p.log.Error("refused a peer, and closed its link", "reason", cause)
	case pl.helloReceived.Load() && !errors.Is(cause, errStopping):
		p.log.Info("the link is down", "reason", cause)
	case changed && !errors.Is(cause, errStopping):
		p.log.Info("cannot connect to a peer yet; retrying", "reason", cause)
	}
	p.mesh.feeds.RemovePeer(&pl.feeds)
	sent, received := pl.conn.Traffic()
	p.mesh.store.Locked(func() {
		p.bytesSent.Add(sent)
		p.bytesReceived.Add(received)
		if refused {
			p.bannedUntil.Store(int64(p.mesh.nodeTime().Add(banDuration)))
		}
		if p.established == pl {
			p.established, p.route.Linked, p.linkChanged = nil, false, now()
		}
		p.link.Store(nil)
	})
	close(pl.done)
}

// refusedHandshake is the last handshake that failed. One is logged at each tick, so that unknown hosts cannot flood
// the log.
type refusedHandshake struct {
	remote net.Addr
	err    error
}

func (m *Mesh) logRefusedHandshake() {
	if r := m.lastRefused.Swap(nil); r != nil {
		m.log.Warn("refused a connection to the mesh port; only nodes of the directory link", "from", r.remote.String(), "reason", rootCause(r.err))
	}
}

func (m *Mesh) serve() {
	err := m.listener.Serve(m.ctx, link.Server{
		Identity: m.identity,
		Known:    func(key ed25519.PublicKey) bool { return m.peerWithKey(key) != nil },
		Refused:  func(remote net.Addr, err error) { m.lastRefused.Store(&refusedHandshake{remote, err}) },
		Accept:   m.accept,
	})
	if err != nil {
		m.log.Error("the mesh listener has stopped; this node can still dial", "error", err)
	}
}

// accept blocks for the life of the link, so that the listener stays open until the close reason has been sent.
func (m *Mesh) accept(conn *link.Conn) {
	p := m.peerWithKey(conn.Key)
	if p == nil {
		conn.Close(errRemoved.Error())
		return
	}
	defer p.accepted.Add(-1)
	switch {
	case p.accepted.Add(1) > maxAccepted:
		conn.Close("too many connections at once")
	case conn.Purpose == link.Seed:
		m.serveSeed(conn)
	default:
		if pl := p.attach(conn, !p.hasLowerKey()); pl != nil {
			<-pl.done
		}
	}
}
