package comet

// The consensus port.

import (
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/cometbft/cometbft/p2p"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/sys/descriptors"
)

// listen makes the transport and binds its port.
func (e *Engine) listen() error {
	e.transport = p2p.NewMultiplexTransport(e.info, *e.nodeKey(), p2p.MConnConfig(newConfig(e.Dir).P2P))
	p2p.MultiplexTransportMaxIncomingConnections(descriptors.ForConsensus(op.MaxNodes))(e.transport)
	if e.Listen == "" {
		return nil
	}
	// The transport cannot say which port it was given, so one is found for it. Another program may get there first.
	var err error
	for range 5 {
		var probe net.Listener
		if probe, err = net.Listen("tcp", e.Listen); err != nil {
			break
		}
		address := p2p.NewNetAddress(e.info.ID(), probe.Addr())
		if err = errors.Join(probe.Close(), e.transport.Listen(*address)); err == nil {
			e.address = address.DialString()
			return nil
		}
	}
	return fmt.Errorf("cannot listen for consensus on %s: %w; stop what uses that port, or set listen.consensus to another", e.Listen, err)
}

// Addr is the bound address, or "".
func (e *Engine) Addr() string { return e.address }

// tolerant is the transport as the switch gets it.
func (e *Engine) tolerant() p2p.Transport { return tolerate(e.transport, e.transport.Accept, e.Log) }

// tolerate has a type parameter only because CometBFT does not export the type of Accept's argument.
func tolerate[Config any](transport p2p.Transport, accept func(Config) (p2p.Peer, error), log *slog.Logger) p2p.Transport {
	wrapped, _ := any(tolerantTransport[Config]{transport, accept, log}).(p2p.Transport)
	return wrapped
}

// tolerantTransport hides the errors of Accept for which the switch would end the process, such as a lack of descriptors.
type tolerantTransport[Config any] struct {
	p2p.Transport
	accept func(Config) (p2p.Peer, error)
	log    *slog.Logger
}

func (t tolerantTransport[Config]) Accept(config Config) (p2p.Peer, error) {
	for {
		peer, err := t.accept(config)
		switch err.(type) { //nolint:errorlint // The switch does not unwrap them either.
		case nil, p2p.ErrRejected, p2p.ErrFilterTimeout, p2p.ErrTransportClosed:
			return peer, err
		}
		if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "accept" {
			t.log.Error("the consensus port takes no more connections, so only peers that this node can dial are reached: mend the cause, then restart",
				"cause", err)
		}
	}
}
