package probe

// One row's measurement over MQTT. A single goroutine owns all its state; the clients' goroutines only connect and read.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

const (
	closeTimeout = 500 * time.Millisecond // for the broker to close after DISCONNECT
	eventBacklog = 64
)

type trial struct {
	measurement
	publisher  publisher
	subscriber subscriber
	events     chan event
	lastErr    error // why a client is offline
}

func newTrial(o *Options, s setting, progress func()) *trial {
	t := &trial{events: make(chan event, eventBacklog)}
	t.measurement = newMeasurement(o, s, t, progress)
	// An id of at most 23 letters and digits is one that every broker must take [MQTT-3.1.3-5].
	name := "waybillprobe" + strings.ToLower(rand.Text()[:8])
	t.publisher = publisher{client: t.newClient(name+"pub", Publisher, 0), setting: s, tally: t.tally, limit: o.InFlight}
	t.subscriber = subscriber{client: t.newClient(name+"sub", Subscriber, 1), setting: s, tally: t.tally, held: map[uint16]bool{}}
	return t
}

func (t *trial) newClient(id string, side Side, stream uint64) *client {
	o := t.options
	return &client{
		hello:  hello{version: t.setting.protocol, clientID: id, user: o.User, password: o.Password, persistent: !t.setting.check},
		dialer: transport.Dialer{Target: o.Broker, TLS: o.TLS, Meter: new(transport.Meter)},
		link:   t.linkOf(side), seed: o.Seed, stream: stream, timeout: t.timeout, backoff: o.Reconnect,
	}
}

func (t *trial) clients() []*client { return []*client{t.subscriber.client, t.publisher.client} }

// run measures. Once interrupt is done it publishes no more, and gives what is in flight a moment to land.
func (t *trial) run(interrupt context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := withGracePeriod(interrupt, &workers)
	defer cancel()
	// One after the other, so that a wrong password is tried only once.
	workers.Go(func() { t.subscriber.stayConnected(ctx, t.events) })
	if err := t.await(interrupt, func() bool { return t.subscriber.subscribed }); err != nil {
		return err
	}
	workers.Go(func() { t.publisher.stayConnected(ctx, t.events) })
	if err := t.await(interrupt, func() bool { return t.publisher.conn != nil }); err != nil {
		return err
	}
	err := t.measure(ctx, interrupt, t.publisher.dialer.Meter)
	t.part(ctx)
	return err
}

func (t *trial) hasRoom() bool      { return t.publisher.hasRoom() }
func (t *trial) idle() bool         { return t.publisher.idle() }
func (t *trial) publish(number int) { t.publisher.publish(number) }

func (t *trial) reconnects() int {
	return max(0, t.publisher.connections-1) + max(0, t.subscriber.connections-1)
}

// part disconnects as a client should, so that the broker logs no failure.
func (t *trial) part(ctx context.Context) {
	open := map[*client]bool{}
	for _, c := range t.clients() {
		c.parted.Store(true)
		if c.send(encodeBare(packet.TypeDisconnect)) {
			open[c] = true
		}
	}
	for timeout := time.After(closeTimeout + t.quiet); len(open) > 0; {
		select {
		case e := <-t.events:
			if e.err != nil {
				delete(open, e.from)
			}
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (t *trial) stuck() error {
	timeout := t.timeout.Round(time.Millisecond)
	switch {
	case t.lastErr != nil && (t.subscriber.conn == nil || t.publisher.conn == nil):
		return fmt.Errorf("gave up after %s without a connection: %w", timeout, t.lastErr)
	case t.subscriber.subscribed && len(t.tally.messages) > 0 && len(t.publisher.flights) == 0 && t.setting.check:
		return fmt.Errorf("the broker took a message on %q but did not deliver it within %s: it may deny the topic or the size in silence; "+
			"choose a --topic that this user may read and write", t.setting.topic, timeout)
	}
	return t.noProgress()
}

// step handles one event, if one comes within wait.
func (t *trial) step(ctx context.Context, wait time.Duration) error {
	for _, c := range t.clients() {
		c.keepAlive(time.Now())
	}
	select {
	case e := <-t.events:
		return t.handle(e)
	case <-time.After(min(wait, pollInterval)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *trial) handle(e event) error {
	publishing := e.from == t.publisher.client
	switch {
	case e.err != nil:
		e.from.conn, t.lastErr = nil, e.err
		return t.fatal(e.err)
	case e.conn != nil:
		e.from.conn, e.from.wrote = e.conn, e.at
		if e.from.connections++; publishing {
			return t.publisher.connected()
		}
		t.subscriber.connected()
		return nil
	case publishing:
		return t.publisher.receive(e.frame, e.size, e.at)
	}
	return t.subscriber.receive(e.frame, e.at)
}

// fatal returns nil for a failure that reconnecting may cure.
func (t *trial) fatal(err error) error {
	switch {
	case errors.As(err, new(refusedError)):
		return err
	case !t.setting.check:
		return nil
	case errors.As(err, new(droppedError)):
		return fmt.Errorf("%w at a message of %d bytes and QoS %d on %q: it may deny that --topic, --qos or --size",
			err, t.setting.size, t.setting.qos, t.setting.topic)
	}
	return err
}

// endSessions removes the row's sessions, and returns the client ids of those that may remain.
func (t *trial) endSessions(ctx context.Context) (left []string) {
	for _, c := range t.clients() {
		if c.hello.persistent && c.dialer.Meter.Read().Bytes > 0 && c.endSession(context.WithoutCancel(ctx), t.options.Timeout) != nil {
			left = append(left, c.hello.clientID)
		}
	}
	return left
}
