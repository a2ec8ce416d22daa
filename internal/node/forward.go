package node

// This file lets peers reach a node at a standby's address.

import (
	"cmp"
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/store/replica"
)

const (
	// maxForwarded bounds the peers' connections that a standby passes on at once, for each listener.
	maxForwarded       = 2 * op.MaxNodes
	forwardDialTimeout = 3 * time.Second
)

func (n *Node) forwardPeers() error {
	mesh := n.ofActiveReplica(func(r replica.Status) string { return r.Mesh })
	consensus := n.ofActiveReplica(func(r replica.Status) string { return r.Consensus })
	return cmp.Or(
		n.forward("listen.mesh", n.cfg.Listen.Mesh, mesh),
		n.forwardDatagrams("listen.mesh", n.cfg.Listen.Mesh, mesh),
		n.forward("listen.consensus", n.cfg.Listen.Consensus, consensus),
	)
}

// ofActiveReplica returns a function that looks up one endpoint of the active replica. That gives "" while there is none.
func (n *Node) ofActiveReplica(endpoint func(replica.Status) string) func() string {
	return func() string {
		return cmp.Or(n.otherReplicas(func(r replica.Status) string {
			if r.Role != replica.Active {
				return ""
			}
			return endpoint(r)
		})...)
	}
}

func isLoopback(address string) bool { return config.Listener{Address: address}.Loopback() }

// forward passes the TCP connections to one of the node's ports for peers on to the active replica. They are encrypted
// from end to end, so the standby only copies bytes.
func (n *Node) forward(key, address string, target func() string) error {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return n.cannotListen(key, address, err)
	}
	n.run(func(ctx context.Context) {
		defer listener.Close()
		context.AfterFunc(ctx, func() { listener.Close() })
		var copying sync.WaitGroup
		defer copying.Wait()
		slots := make(chan struct{}, maxForwarded)
		for ctx.Err() == nil {
			peer, err := listener.Accept()
			if err != nil {
				pause(ctx, acceptPause)
				continue
			}
			active := target()
			if active == "" || len(slots) == cap(slots) {
				peer.Close()
				continue
			}
			slots <- struct{}{}
			copying.Go(func() {
				splice(ctx, peer, active)
				<-slots
			})
		}
	})
	return nil
}

func splice(ctx context.Context, peer net.Conn, address string) {
	defer peer.Close()
	active, err := (&net.Dialer{Timeout: forwardDialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return // The peer dials again.
	}
	closeBoth := func() { _, _ = peer.Close(), active.Close() }
	defer context.AfterFunc(ctx, closeBoth)()
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{peer, active}, {active, peer}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1]) // Both ends notice that the connection has closed.
			closeBoth()
		})
	}
	copying.Wait()
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
