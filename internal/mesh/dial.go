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
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// The pause between attempts doubles from the first to the last.
	firstPause = 25 * time.Millisecond
	lastPause  = 2 * time.Second
	// Of two nodes, the one with the higher key waits this much longer to dial, so that they seldom both do.
	courtesy = 150 * time.Millisecond
	// If both do, the link that the lower key dialled wins. After this long, a new link shows that the old one is dead.
	crossing = 2 * time.Second
	// barred is how long a peer gets no link after breaking the protocol.
	barred = 5 * time.Second
	// maxAccepted bounds the connections that one peer can have open to us, its link among them.
	maxAccepted = 8
)

// Why we end a link, where the peer is not at fault.
var (
	errStopping = errors.New("the node is stopping")
	errRemoved  = errors.New("the node has left the directory")
	errRekeyed  = errors.New("the node has another key now")
	errReplaced = errors.New("another link takes its place")
)

// fault is a peer's breach of the protocol.
type fault struct{ error }

func (f fault) Unwrap() error { return f.error }

type dialling struct {
	trouble     atomic.Pointer[string]   // why there is no link
	ports       atomic.Pointer[[]string] // where else the peer has said that it can be reached
	barredUntil atomic.Int64             // in mqtt.Millis
	accepted    atomic.Int32

	attaching sync.Mutex // guards what follows, and the replacing of peer.channel
	stopDial  context.CancelFunc
}

// leads reports whether ours is the lower key.
func (p *peer) leads() bool {
	return bytes.Compare(p.mesh.opt.Key[ed25519.SeedSize:], p.row.Load().Key) < 0
}

func (p *peer) isBarred() bool { return int64(p.mesh.nodeTime()) < p.barredUntil.Load() }

func (p *peer) keepLinked() {
	for pause := time.Duration(0); p.ctx.Err() == nil; {
		if c := p.channel.Load(); c != nil {
			if <-c.done; time.Since(c.began) > crossing {
				pause = 0
			}
		}
		wait := pause + rand.N(pause/4+1) //nolint:gosec // It only spreads the attempts.
		if !p.leads() {
			wait += courtesy
		}
		select {
		case <-p.ctx.Done():
		case <-time.After(wait):
			p.dial()
		}
		pause = min(max(2*pause, firstPause), lastPause)
	}
}

// dial tries each address, unless a link comes up first.
func (p *peer) dial() {
	ctx, stop := context.WithCancel(p.ctx)
	defer stop()
	p.attaching.Lock()
	p.stopDial = stop
	needless := p.channel.Load() != nil || p.isBarred()
	p.attaching.Unlock()
	if needless {
		return
	}
	var failure error
	for _, address := range p.addresses() {
		conn, err := p.mesh.identity.Dial(ctx, p.mesh.opt.Transport, address, link.Mesh, p.hasKey)
		if err == nil {
			p.attach(conn, p.leads())
			return
		}
		if failure == nil {
			failure = fmt.Errorf("cannot reach %s: %w", address, rootCause(err))
		}
	}
	if failure != nil && ctx.Err() == nil && p.setTrouble(failure) {
		p.log.Info("no link yet; trying on", "reason", failure)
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
	addresses := []string{p.row.Load().Address}
	if ports := p.ports.Load(); ports != nil {
		addresses = append(addresses, *ports...)
	}
	return slices.DeleteFunc(slices.Compact(addresses), func(address string) bool { return address == "" })
}

// setTrouble reports whether the trouble is a new one.
func (p *peer) setTrouble(err error) bool {
	text := err.Error()
	old := p.trouble.Swap(&text)
	return old == nil || *old != text
}

// ports are what we tell peers in PORT.
func (m *Mesh) ports() []string {
	if m.listener == nil {
		return nil
	}
	ports := append([]string{m.listener.Addr().String()}, m.opt.Advertise...)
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
func (p *peer) attach(conn *link.Conn, preferred bool) *channel {
	p.attaching.Lock()
	defer p.attaching.Unlock()
	old := p.channel.Load()
	if old != nil && old.preferred && !preferred && time.Since(old.began) < crossing {
		conn.Close(errReplaced.Error())
		return nil
	}
	if old != nil {
		old.end(errReplaced)
		<-old.done
	}
	if p.isBarred() {
		conn.Close("refused a moment ago: " + *p.trouble.Load())
		return nil
	}
	var c *channel
	p.mesh.update(func(*store.Batch) {
		if p.ctx.Err() == nil && p.hasKey(conn.Key) {
			c = newChannel(p, conn, preferred)
			p.channel.Store(c)
			p.enter(func() { p.runLink(c) })
		}
	})
	if c == nil {
		conn.Close("the link is no longer wanted")
	} else if p.stopDial != nil {
		p.stopDial()
	}
	return c
}

func (p *peer) runLink(c *channel) {
	cause := c.run()
	_, refused := errors.AsType[fault](cause)
	news := p.setTrouble(rootCause(cause))
	switch {
	case refused:
		p.refusals.Add(1)
		p.log.Error("refused a peer, and closed its link", "reason", cause)
	case c.greeted.Load() && !errors.Is(cause, errStopping):
		p.log.Info("the link is down", "reason", cause)
	case news && !errors.Is(cause, errStopping):
		p.log.Info("no link yet; trying on", "reason", cause)
	}
	sent, received := c.conn.Traffic()
	p.mesh.update(func(batch *store.Batch) {
		p.bytesSent.Add(sent)
		p.bytesReceived.Add(received)
		if refused {
			p.barredUntil.Store(int64(p.mesh.nodeTime().Add(barred)))
		}
		if p.linked == c {
			p.linked, p.route.Linked = nil, false
			p.mesh.feeds.Unlinked(batch, &c.feeds)
		}
		p.channel.Store(nil)
	})
	close(c.done)
}

// refusedHandshake stands for all since the last tick, so that strangers cannot flood the log.
type refusedHandshake struct {
	remote net.Addr
	err    error
}

func (m *Mesh) logStrangers() {
	if r := m.strangers.Swap(nil); r != nil {
		m.log.Warn("refused a connection to the mesh port; only nodes of the directory link", "from", r.remote.String(), "reason", rootCause(r.err))
	}
}

func (m *Mesh) serve() {
	err := m.listener.Serve(m.ctx, link.Server{
		Identity: m.identity,
		Known:    func(key ed25519.PublicKey) bool { return m.peerWithKey(key) != nil },
		Refused:  func(remote net.Addr, err error) { m.strangers.Store(&refusedHandshake{remote, err}) },
		Accept:   m.accept,
	})
	if err != nil {
		m.log.Error("the mesh listener has stopped; this node can still dial", "error", err)
	}
}

// accept keeps its goroutine for the life of the link, so that the port outlasts the farewell.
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
		m.answerSeed(conn)
	default:
		if c := p.attach(conn, !p.leads()); c != nil {
			<-c.done
		}
	}
}
