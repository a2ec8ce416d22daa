package probe

// One row's measurement. A single goroutine owns all its state; the clients' goroutines only connect and read.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

const (
	rowPatience  = 6                      // times Options.Timeout, for a link that is bad and a broker that restarts
	quietTime    = 200 * time.Millisecond // without a delivery, before the end mark goes
	landingTime  = 2 * time.Second        // for messages in flight after an interrupt
	partingTime  = 500 * time.Millisecond // for the broker to close after DISCONNECT
	housekeeping = 100 * time.Millisecond
	eventBacklog = 64
	roundTrips   = 8 // of a reconnect with TLS and WebSocket, and then a QoS 2 exchange
)

// setting is what one row measures.
type setting struct {
	name     string
	protocol packet.Version
	topic    string
	qos      byte
	size     int
	count    int
	once     bool // each message has a $once id
	sameID   bool // and it is the same for all
	alias    bool

	// check asks only whether the setting works: no relay, no lasting session and no second try.
	check bool
}

type trial struct {
	options    *Options
	setting    setting
	publisher  publisher
	subscriber subscriber
	tally      *tally
	events     chan event
	progress   func()
	patience   time.Duration
	quiet      time.Duration
	lastErr    error // why a client is offline

	opening, closing transport.Reading // of the publisher's meter, around the messages
	settled          bool              // every message has either arrived or is known to be lost
}

func newTrial(o *Options, s setting, progress func()) *trial {
	t := &trial{options: o, setting: s, tally: newTally(s.size), events: make(chan event, eventBacklog), progress: progress}
	t.patience, t.quiet = o.Timeout, quietTime
	if !s.check {
		t.patience = rowPatience*o.Timeout + 2*roundTrips*o.Link.Slowest(s.size)
		t.quiet += 2 * o.Link.Slowest(s.size)
	}
	// An id of at most 23 letters and digits is one that every broker must take [MQTT-3.1.3-5].
	name := "waybillprobe" + strings.ToLower(rand.Text()[:8])
	t.publisher = publisher{client: t.newClient(name+"pub", Publisher, 0), setting: s, tally: t.tally, limit: o.InFlight}
	t.subscriber = subscriber{client: t.newClient(name+"sub", Subscriber, 1), setting: s, tally: t.tally, held: map[uint16]bool{}}
	return t
}

func (t *trial) newClient(id string, side Side, stream uint64) *client {
	o := t.options
	var profile link.Profile
	if !t.setting.check && (o.Side == side || o.Side == Both) {
		profile = o.Link
	}
	return &client{
		hello:  hello{version: t.setting.protocol, clientID: id, user: o.User, password: o.Password, persistent: !t.setting.check},
		dialer: transport.Dialer{Target: o.Broker, TLS: o.TLS, Meter: new(transport.Meter)},
		link:   profile, seed: o.Seed, stream: stream, patience: t.patience, backoff: o.Reconnect,
	}
}

func (t *trial) clients() []*client { return []*client{t.subscriber.client, t.publisher.client} }

// run measures. Once interrupt is done it publishes no more, and gives what is in flight a moment to land.
func (t *trial) run(interrupt context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(interrupt))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() {
		select {
		case <-interrupt.Done():
			sleep(ctx, landingTime)
			cancel()
		case <-ctx.Done():
		}
	})
	// One after the other, so that a wrong password is tried only once.
	workers.Go(func() { t.subscriber.stayConnected(ctx, t.events) })
	if err := t.await(interrupt, func() bool { return t.subscriber.subscribed }); err != nil {
		return err
	}
	workers.Go(func() { t.publisher.stayConnected(ctx, t.events) })
	if err := t.await(interrupt, func() bool { return t.publisher.conn != nil }); err != nil {
		return err
	}
	t.opening = t.publisher.dialer.Meter.Read()
	err := t.publishAll(ctx, interrupt)
	if err == nil {
		err = t.drain(ctx)
	}
	t.closing = t.publisher.dialer.Meter.Read()
	if err == nil {
		err = t.settle(ctx)
	}
	t.part(ctx)
	return err
}

// publishAll publishes at the set rate, or slower while the window is full. It never catches up in a burst.
func (t *trial) publishAll(ctx, interrupt context.Context) error {
	interval := time.Second / time.Duration(t.options.Rate)
	for due := time.Now(); len(t.tally.messages) < t.setting.count && interrupt.Err() == nil; {
		if err := t.await(ctx, t.publisher.hasRoom); err != nil {
			return err
		}
		if now := time.Now(); now.Before(due) {
			if err := t.step(ctx, due.Sub(now)); err != nil {
				return err
			}
			continue
		} else if now.Sub(due) > interval {
			due = now
		}
		due = due.Add(interval)
		t.publisher.publish(t.tally.add(time.Now()))
		t.progress()
	}
	return nil
}

// drain waits until the publisher has nothing left to send, and for deliveries until they stop.
func (t *trial) drain(ctx context.Context) error {
	return t.await(ctx, func() bool {
		return t.publisher.idle() && (t.tally.complete() || time.Since(t.tally.moved) > t.quiet)
	})
}

// settle makes sure that no message, and no repeat, is still to come. Brokers keep the order of
// a publisher's messages on one topic [MQTT-4.6.0-5], so none is once the end mark has arrived.
func (t *trial) settle(ctx context.Context) error {
	if t.tally.complete() && t.reconnects() == 0 {
		t.settled = true
		return nil
	}
	var marked time.Time
	err := t.await(ctx, func() bool {
		if marked.IsZero() || t.setting.qos == 0 && time.Since(marked) > t.quiet {
			marked = time.Now()
			t.publisher.publish(endMark)
		}
		return t.tally.ended
	})
	t.settled = err == nil
	return err
}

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
	for timeout := time.After(partingTime + t.quiet); len(open) > 0; {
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

// await handles events until done holds. It fails if no message makes progress for too long.
func (t *trial) await(ctx context.Context, done func() bool) error {
	for start := time.Now(); !done(); {
		// A client that is connecting has the same patience, and knows better what went wrong.
		if min(time.Since(start), time.Since(t.tally.moved)) > t.patience+quietTime {
			return t.stuck()
		}
		if err := t.step(ctx, housekeeping); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) stuck() error {
	patience := t.patience.Round(time.Millisecond)
	switch {
	case t.lastErr != nil && (t.subscriber.conn == nil || t.publisher.conn == nil):
		return fmt.Errorf("gave up after %s without a connection: %w", patience, t.lastErr)
	case t.subscriber.subscribed && len(t.tally.messages) > 0 && len(t.publisher.flights) == 0 && t.setting.check:
		return fmt.Errorf("the broker took a message on %q but did not deliver it within %s: it may deny the topic or the size in silence; "+
			"choose a --topic that this user may read and write", t.setting.topic, patience)
	}
	return fmt.Errorf("%s acknowledged or delivered nothing for %s: check the broker, or raise --timeout", t.options.Broker, patience)
}

// step handles one event, if one comes within wait.
func (t *trial) step(ctx context.Context, wait time.Duration) error {
	for _, c := range t.clients() {
		c.keepAlive(time.Now())
	}
	select {
	case e := <-t.events:
		return t.handle(e)
	case <-time.After(min(wait, housekeeping)):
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
