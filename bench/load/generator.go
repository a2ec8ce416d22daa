package load

// The event loop.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	readBuffer   = 256 << 10
	pollInterval = 10 * time.Millisecond  // the longest wait before the clock is read again
	primeRetry   = 500 * time.Millisecond // between messages that test the path
	primeTimeout = 60 * time.Second
	maxDelay     = time.Minute // the histogram's range
)

// Generator is a set of connected clients. It runs on its caller's goroutine.
type Generator struct {
	spec             Spec
	name             string // starts each client id, and differs between generators
	started          time.Time
	poller           *poller
	clients          []*client // indexed by their token in the poller
	publishers       []*publisher
	woken            []*publisher // those whose window may have opened in this round
	unprimed         int          // pairs of a publisher and a subscriber with no message between them yet
	delivered        int64
	delays           *hdrhistogram.Histogram
	in, out, encoded []byte // shared by all clients
}

// client is one connection: a publisher's or a subscriber's.
type client struct {
	id         string
	end        Endpoint
	token      int32
	socket     socket
	link       link
	partial    []byte // the start of a packet
	unsent     []byte // what the socket had no room for
	publisher  *publisher
	subscriber *subscriber
}

func newGenerator(spec Spec) (*Generator, error) {
	p, err := newPoller()
	if err != nil {
		return nil, err
	}
	return &Generator{
		spec:    spec,
		name:    "bench" + rand.Text()[:6],
		started: time.Now(),
		poller:  p,
		delays:  hdrhistogram.New(1, int64(maxDelay), 3),
		in:      make([]byte, readBuffer+spec.Payload),
	}, nil
}

func (g *Generator) connectAll(ctx context.Context) error {
	for _, group := range g.spec.Groups {
		audience := make([]*subscriber, len(group.Subscribers))
		for i, end := range group.Subscribers {
			c, err := g.connect(ctx, end, g.spec.Persistent, end.Topics)
			if err != nil {
				return err
			}
			c.subscriber = newSubscriber(group, len(g.publishers))
			audience[i] = c.subscriber
		}
		for i, end := range group.Publishers {
			c, err := g.connect(ctx, end, false, nil)
			if err != nil {
				return err
			}
			c.publisher = g.addPublisher(c, group, i, audience)
		}
		g.unprimed += len(group.Publishers) * len(group.Subscribers)
	}
	return nil
}

func (g *Generator) connect(ctx context.Context, end Endpoint, persistent bool, filters []string) (*client, error) {
	c := &client{id: fmt.Sprint(g.name, len(g.clients)), end: end, token: int32(len(g.clients))}
	var err error
	if c.link, err = g.spec.Transport.dial(ctx, end, c.id, persistent, filters, g.spec.QoS); err != nil {
		return nil, err
	}
	if c.socket, err = g.poller.adopt(c.link.tcp, c.token); err != nil {
		return nil, err
	}
	if w := c.link.wire; w != nil {
		w.adopted, w.socket, w.out = true, c.socket, &g.encoded
	}
	g.clients = append(g.clients, c)
	return c, nil
}

// prime sends uncounted messages until one from each publisher has reached all its subscribers.
func (g *Generator) prime(ctx context.Context) error {
	for deadline := time.Now().Add(primeTimeout); g.unprimed > 0; {
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s, %d subscriptions have still not heard their publisher", primeTimeout, g.unprimed)
		}
		for _, p := range g.publishers {
			if !p.reachedAll() {
				if err := g.write(p.client, p.appendMessage(g.out[:0], stamp{publisher: p.index})); err != nil {
					return err
				}
			}
		}
		for retry := time.Now().Add(primeRetry); g.unprimed > 0 && time.Now().Before(retry); {
			if err := errors.Join(ctx.Err(), g.poll()); err != nil {
				return err
			}
		}
	}
	return nil
}

// Run publishes as fast as the windows allow, for d. It may be called again, as after a warm-up.
// A message that is skipped, repeated, reordered or sent to the wrong client is an error.
func (g *Generator) Run(ctx context.Context, d time.Duration) (Result, error) {
	g.delivered = 0
	g.delays.Reset()
	for _, p := range g.publishers {
		g.wake(p)
	}
	start := time.Now()
	for time.Since(start) < d {
		if err := errors.Join(ctx.Err(), g.publish(), g.poll()); err != nil {
			return Result{}, err
		}
	}
	return Result{
		Delivered: g.delivered,
		Elapsed:   time.Since(start),
		P50:       time.Duration(g.delays.ValueAtQuantile(50)),
		P99:       time.Duration(g.delays.ValueAtQuantile(99)),
	}, nil
}

// poll serves each socket that is ready, once.
func (g *Generator) poll() error {
	ready, err := g.poller.wait(pollInterval)
	if err != nil {
		return err
	}
	for _, event := range ready {
		c := g.clients[event.token]
		if event.writable {
			err = g.flush(c)
		}
		if err == nil && event.readable {
			err = g.read(c)
		}
		if err != nil {
			return fmt.Errorf("client %s at %s: %w", c.id, c.end.Address, err)
		}
	}
	return nil
}

// read takes what one read of the socket brings, or through a transport all that the socket has.
func (g *Generator) read(c *client) error {
	if c.link.wire == nil {
		return g.readPackets(c, c.socket.read)
	}
	c.link.wire.drained = false
	for more := true; more; {
		err := g.readPackets(c, func(b []byte) (n int, err error) {
			for n < len(b) && err == nil {
				var read int
				read, err = c.link.Read(b[n:])
				n += read
			}
			if errors.Is(err, errDrained) {
				more, err = false, nil
			}
			return n, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Generator) readPackets(c *client, read func([]byte) (int, error)) error {
	carried := copy(g.in, c.partial)
	if carried == len(g.in) {
		return fmt.Errorf("received a packet of over %d bytes", len(g.in))
	}
	n, err := read(g.in[carried:])
	if err != nil {
		return err
	}
	rest := g.in[:carried+n]
	if c.publisher != nil {
		rest = g.handleAcknowledgements(c.publisher, rest)
	} else if rest, err = g.handleMessages(c, rest); err != nil {
		return err
	}
	c.partial = append(c.partial[:0], rest...)
	return nil
}

// write never blocks: what the socket does not take waits in c.unsent.
func (g *Generator) write(c *client, b []byte) error {
	g.out = b[:0] // keeps whatever room the caller's appends added
	if len(b) == 0 {
		return nil
	}
	if c.link.wire != nil {
		if _, err := c.link.Write(b); err != nil {
			return err
		}
		b, g.encoded = g.encoded, g.encoded[:0]
	}
	if len(c.unsent) > 0 {
		c.unsent = append(c.unsent, b...)
		return nil
	}
	n, err := c.socket.write(b)
	if err != nil || n == len(b) {
		return err
	}
	c.unsent = append(c.unsent, b[n:]...)
	return g.poller.watchWrites(c.socket, c.token, true)
}

func (g *Generator) flush(c *client) error {
	n, err := c.socket.write(c.unsent)
	if err != nil {
		return err
	}
	if c.unsent = slices.Delete(c.unsent, 0, n); len(c.unsent) > 0 {
		return nil
	}
	return g.poller.watchWrites(c.socket, c.token, false)
}

// Close disconnects every client and removes the persistent sessions, as far as the broker still answers.
func (g *Generator) Close() {
	for _, c := range g.clients {
		_ = g.write(c, append(g.out[:0], disconnectByte, 0))
		c.socket.close()
	}
	g.poller.close()
	for _, c := range g.clients {
		if c.subscriber == nil || !g.spec.Persistent {
			continue
		}
		conn, err := g.spec.Transport.dial(context.Background(), c.end, c.id, false, nil, 0)
		if err != nil {
			return
		}
		_, _ = conn.Write([]byte{disconnectByte, 0})
		_ = conn.Close()
	}
}

// event says what the socket with a token is ready for.
type event struct {
	token              int32
	readable, writable bool
}
