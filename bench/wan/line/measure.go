package line

// What the links really did.

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"
)

// closedPort has no listener on any host, so the kernel there answers a connection with a reset.
const closedPort = 9

// RoundTrip times one packet from this host to another and the answer of its kernel.
func (h *Host) RoundTrip(ctx context.Context, to *Host) (time.Duration, error) {
	start := time.Now()
	conn, err := h.Dial(ctx, "tcp", netip.AddrPortFrom(to.Address, closedPort).String())
	if errors.Is(err, syscall.ECONNREFUSED) {
		return time.Since(start), nil
	}
	if err == nil {
		err = errors.Join(fmt.Errorf("something listens on port %d", closedPort), conn.Close())
	}
	return 0, fmt.Errorf("time the link from %s to %s: %w", h.Address, to.Address, err)
}

// tally counts the frames of all links.
type tally struct{ carried, dropped, late atomic.Int64 }

// Dropped counts the packets that found their link's queue full.
func (n *Net) Dropped() int64 { return n.tally.dropped.Load() }

// Lateness is how much longer than its link's delay a packet has taken, on average. It grows when the cores are busy.
func (n *Net) Lateness() time.Duration {
	return time.Duration(n.tally.late.Load() / max(1, n.tally.carried.Load()))
}
