package roaming

import (
	"net"
	"sync"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

type direction int

const (
	toFirst direction = 1 << iota
	fromFirst
	bothWays = toFirst | fromFirst
)

// relay carries a node's link to the first node, and holds back the bytes of a direction that is not open.
type relay struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	target  string
	open    direction
	conns   []net.Conn
}

// startWithRelay starts two siblings. All that passes between them goes through the second one's relay.
func startWithRelay(t *testing.T) (a, b *node) {
	r := &relay{listener: assert.Must(net.Listen("tcp", "127.0.0.1:0")), open: bothWays}
	r.changed.L = &r.mu
	r.running.Go(r.accept)
	t.Cleanup(func() {
		_ = r.listener.Close()
		r.reset()
		r.running.Wait()
	})
	nodes := plan(t, "m1", "m1")
	nodes[1].relay = r
	a, b, _ = start(nodes)
	return a, b
}

func (r *relay) leadTo(target string) (address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
	return r.listener.Addr().String()
}

func (r *relay) allow(open direction) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open = open
	r.changed.Broadcast()
}

// reset ends the link, which loses what was held back, and opens both directions for the next.
func (r *relay) reset() {
	r.mu.Lock()
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	r.mu.Unlock()
	r.allow(bothWays)
}

func (r *relay) accept() {
	for near, err := r.listener.Accept(); err == nil; near, err = r.listener.Accept() {
		r.mu.Lock()
		if far, err := net.Dial("tcp", r.target); err != nil {
			_ = near.Close()
		} else {
			r.conns = append(r.conns, near, far)
			r.running.Go(func() { r.copy(far, near, toFirst) })
			r.running.Go(func() { r.copy(near, far, fromFirst) })
		}
		r.mu.Unlock()
	}
}

func (r *relay) copy(to, from net.Conn, way direction) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		r.mu.Lock()
		for r.open&way == 0 {
			r.changed.Wait()
		}
		r.mu.Unlock()
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
