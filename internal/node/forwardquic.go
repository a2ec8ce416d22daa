package node

// This file lets peers that dial with QUIC reach a node at a standby's address.

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
)

const (
	maxDatagramBytes = 1500
	// flowTimeout ends a flow on which the active replica is silent for longer than a link may be.
	flowTimeout = aop.SilentTicks * time.Second
)

// datagramForwarder passes each peer's datagrams on through a socket of its own, by which it knows whom an answer is for.
type datagramForwarder struct {
	listener net.PacketConn
	target   func() string
	running  sync.WaitGroup

	mu    sync.Mutex
	flows map[string]net.Conn // by the peer's address
}

// forwardDatagrams is forward for UDP.
func (n *Node) forwardDatagrams(key, address string, target func() string) error {
	if address == "" {
		return nil
	}
	listener, err := net.ListenPacket("udp", address)
	if err != nil {
		return n.cannotListen(key, address, err)
	}
	n.run((&datagramForwarder{listener: listener, target: target, flows: map[string]net.Conn{}}).run)
	return nil
}

func (f *datagramForwarder) run(ctx context.Context) {
	defer f.running.Wait()
	defer f.listener.Close()
	context.AfterFunc(ctx, func() { _ = f.listener.Close() })
	for datagram := make([]byte, maxDatagramBytes); ctx.Err() == nil; {
		size, peer, err := f.listener.ReadFrom(datagram)
		if err != nil {
			pause(ctx, acceptPause)
			continue
		}
		if flow := f.flowOf(ctx, peer); flow != nil {
			_, _ = flow.Write(datagram[:size]) // QUIC sends again what is lost.
		}
	}
}

// flowOf returns nil if no replica is active, or too many peers are being served.
func (f *datagramForwarder) flowOf(ctx context.Context, peer net.Addr) net.Conn {
	f.mu.Lock()
	defer f.mu.Unlock()
	if flow := f.flows[peer.String()]; flow != nil || len(f.flows) >= maxForwarded {
		return flow
	}
	active := f.target()
	if active == "" {
		return nil
	}
	flow, err := (&net.Dialer{Timeout: forwardDialTimeout}).DialContext(ctx, "udp", active)
	if err != nil {
		return nil
	}
	f.flows[peer.String()] = flow
	f.running.Go(func() {
		f.returnAnswers(ctx, flow, peer)
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.flows, peer.String())
	})
	return flow
}

func (f *datagramForwarder) returnAnswers(ctx context.Context, flow net.Conn, peer net.Addr) {
	defer flow.Close()
	defer context.AfterFunc(ctx, func() { flow.Close() })()
	for datagram := make([]byte, maxDatagramBytes); ; {
		_ = flow.SetReadDeadline(time.Now().Add(flowTimeout)) // It fails only if the read will.
		size, err := flow.Read(datagram)
		if err != nil {
			return
		}
		_, _ = f.listener.WriteTo(datagram[:size], peer)
	}
}
