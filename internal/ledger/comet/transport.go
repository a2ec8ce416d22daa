package comet

// The consensus port.

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/cometbft/cometbft/p2p"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/sys/descriptors"
)

// reopenInterval is the pause before each try to listen again after a failed accept.
const reopenInterval = 250 * time.Millisecond

// listenAttempts is how many times listen looks for a free port that another program may take first.
const listenAttempts = 5

// port is the consensus port of one switch. CometBFT's transport accepts nothing more after one failed accept, and
// cannot listen twice, so the port replaces it with a new one when that happens.
type port struct {
	newTransport func() *p2p.MultiplexTransport
	address      *p2p.NetAddress // nil if the node takes no connections
	log          *slog.Logger
	closed       chan struct{}

	mu       sync.Mutex
	listener *p2p.MultiplexTransport // nil while the port is not bound
}

// newPort returns a port that is bound by its first accept.
func (e *Engine) newPort() *port {
	return &port{address: e.address, log: e.Log, closed: make(chan struct{}), newTransport: func() *p2p.MultiplexTransport {
		transport := p2p.NewMultiplexTransport(e.info, *e.nodeKey(), p2p.MConnConfig(newConfig(e.Dir).P2P))
		p2p.MultiplexTransportMaxIncomingConnections(descriptors.ForConsensus(op.MaxNodes))(transport)
		return transport
	}}
}

// listen returns a port that is bound, unless the node takes no connections.
func (e *Engine) listen() (*port, error) {
	if e.Listen == "" {
		return e.newPort(), nil
	}
	// The transport cannot say which port it was given, so one is found for it. Another program may get there first.
	var err error
	for range listenAttempts {
		var probe net.Listener
		if probe, err = net.Listen("tcp", e.Listen); err != nil {
			break
		}
		p := e.newPort()
		p.address = p2p.NewNetAddress(e.info.ID(), probe.Addr())
		if err = probe.Close(); err == nil {
			_, err = p.bind()
		}
		if err == nil {
			e.address = p.address
			return p, nil
		}
	}
	return nil, fmt.Errorf("cannot listen for consensus on %s: %w; stop what uses that port, or set listen.consensus to another", e.Listen, err)
}

// Addr is the bound address, or "".
func (e *Engine) Addr() string {
	if e.address == nil {
		return ""
	}
	return e.address.DialString()
}

// bind returns the listening transport, and makes one if there is none.
func (p *port) bind() (*p2p.MultiplexTransport, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.closed:
		return nil, p2p.ErrTransportClosed{}
	default:
	}
	if p.listener != nil {
		return p.listener, nil
	}
	listener := p.newTransport()
	if p.address != nil {
		if err := listener.Listen(*p.address); err != nil {
			return nil, err
		}
	}
	p.listener = listener
	return listener, nil
}

// unbind stops listening. Connections that were accepted stay open.
func (p *port) unbind() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	listener := p.listener
	if listener == nil {
		return nil
	}
	p.listener = nil
	return listener.Close()
}

func (p *port) close() error {
	close(p.closed)
	return p.unbind()
}

// transport is the port as a switch takes it.
func (p *port) transport() (p2p.Transport, error) {
	return newPortTransport(p, (*p2p.MultiplexTransport).Accept)
}

// newPortTransport has a type parameter only because CometBFT does not export the type of Accept's argument.
func newPortTransport[Config any](p *port, accept func(*p2p.MultiplexTransport, Config) (p2p.Peer, error)) (p2p.Transport, error) {
	transport, ok := any(portTransport[Config]{p.newTransport(), p, accept}).(p2p.Transport)
	if !ok {
		return nil, errors.New("this build has a version of CometBFT whose transport differs from the one expected")
	}
	return transport, nil
}

// portTransport dials with its own transport, and accepts with that of its port.
type portTransport[Config any] struct {
	p2p.Transport
	port   *port
	accept func(*p2p.MultiplexTransport, Config) (p2p.Peer, error)
}

// Accept hides the errors for which the switch would end the process, such as a lack of descriptors.
func (t portTransport[Config]) Accept(config Config) (p2p.Peer, error) {
	for warned := false; ; warned = true {
		peer, err := t.acceptUntilFailure(config)
		switch err.(type) { //nolint:errorlint // The switch does not unwrap them either.
		case nil, p2p.ErrRejected, p2p.ErrFilterTimeout, p2p.ErrTransportClosed:
			return peer, err
		}
		if !warned {
			t.port.log.Warn("the consensus port cannot take a connection; it is opened again until it can", "cause", err)
		}
		_ = t.port.unbind() // The listener has failed already.
		select {
		case <-t.port.closed:
		case <-time.After(reopenInterval):
		}
	}
}

// acceptUntilFailure skips the errors that concern only one connection.
func (t portTransport[Config]) acceptUntilFailure(config Config) (p2p.Peer, error) {
	listener, err := t.port.bind()
	if err != nil {
		return nil, err
	}
	for {
		peer, err := t.accept(listener, config)
		switch err := err.(type) { //nolint:errorlint // The transport does not wrap them.
		case nil, p2p.ErrRejected, p2p.ErrFilterTimeout, p2p.ErrTransportClosed:
			return peer, err
		case *net.OpError:
			if err.Op == "accept" {
				return nil, err
			}
		}
	}
}

// Cleanup makes the transport that the peer came through forget its address.
func (t portTransport[Config]) Cleanup(peer p2p.Peer) {
	t.port.mu.Lock()
	owner := t.Transport
	if !peer.IsOutbound() && t.port.listener != nil {
		owner = t.port.listener
	}
	t.port.mu.Unlock()
	owner.Cleanup(peer)
}
