package probe

// The course of one row, which is the same for MQTT and CoAP.

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

const (
	rowTimeoutFactor = 6                      // times Options.Timeout, for a link that is bad and a broker that restarts
	quietTime        = 200 * time.Millisecond // without a delivery, before the end mark goes
	gracePeriod      = 2 * time.Second        // for messages in flight after an interrupt
	pollInterval     = 100 * time.Millisecond
	roundTrips       = 8 // of a reconnect with TLS and WebSocket, and then a QoS 2 exchange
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

// pair is the publisher and the subscriber of a row, in one protocol. They write what they see to the tally.
type pair interface {
	hasRoom() bool // for another unacknowledged message
	idle() bool    // the publisher has nothing left to send
	publish(number int)
	reconnects() int
	// step handles one event, if one comes within wait.
	step(ctx context.Context, wait time.Duration) error
	// stuck explains why nothing has made progress for too long.
	stuck() error
}

type measurement struct {
	options  *Options
	setting  setting
	pair     pair
	tally    *tally
	progress func()
	timeout  time.Duration
	quiet    time.Duration

	opening, closing transport.Reading // of the publisher's meter, around the messages
	settled          bool              // every message has either arrived or is known to be lost
}

func newMeasurement(o *Options, s setting, clients pair, progress func()) measurement {
	m := measurement{options: o, setting: s, pair: clients, tally: newTally(s.size), progress: progress, timeout: o.Timeout, quiet: quietTime}
	if !s.check {
		m.timeout = rowTimeoutFactor*o.Timeout + 2*roundTrips*o.Link.Slowest(s.size)
		m.quiet += 2 * o.Link.Slowest(s.size)
	}
	return m
}

// linkOf returns the link that one side's client passes through.
func (m *measurement) linkOf(side Side) link.Profile {
	if o := m.options; !m.setting.check && (o.Side == side || o.Side == Both) {
		return o.Link
	}
	return link.Profile{}
}

// withGracePeriod returns a context that outlasts an interrupt by gracePeriod.
func withGracePeriod(interrupt context.Context, workers *sync.WaitGroup) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(interrupt))
	workers.Go(func() {
		select {
		case <-interrupt.Done():
			sleep(ctx, gracePeriod)
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, cancel
}

// measure sends the row's messages, once both clients are ready. meter is the publisher's.
func (m *measurement) measure(ctx, interrupt context.Context, meter *transport.Meter) error {
	m.opening = meter.Read()
	err := m.publishAll(ctx, interrupt)
	if err == nil {
		err = m.drain(ctx)
	}
	m.closing = meter.Read()
	if err == nil {
		err = m.settle(ctx)
	}
	return err
}

// publishAll publishes at the set rate, or slower while the window is full. It never catches up in a burst.
func (m *measurement) publishAll(ctx, interrupt context.Context) error {
	interval := time.Second / time.Duration(m.options.Rate)
	for due := time.Now(); len(m.tally.messages) < m.setting.count && interrupt.Err() == nil; {
		if err := m.await(ctx, m.pair.hasRoom); err != nil {
			return err
		}
		if now := time.Now(); now.Before(due) {
			if err := m.pair.step(ctx, due.Sub(now)); err != nil {
				return err
			}
			continue
		} else if now.Sub(due) > interval {
			due = now
		}
		due = due.Add(interval)
		m.pair.publish(m.tally.add(time.Now()))
		m.progress()
	}
	return nil
}

// drain waits until the publisher has nothing left to send, and for deliveries until they stop.
func (m *measurement) drain(ctx context.Context) error {
	return m.await(ctx, func() bool {
		return m.pair.idle() && (m.tally.complete() || time.Since(m.tally.moved) > m.quiet)
	})
}

// settle makes sure that no message, and no repeat, is still to come. Brokers keep the order of
// a publisher's messages on one topic [MQTT-4.6.0-5], so none is once the end mark has arrived.
func (m *measurement) settle(ctx context.Context) error {
	if m.tally.complete() && m.pair.reconnects() == 0 {
		m.settled = true
		return nil
	}
	var marked time.Time
	err := m.await(ctx, func() bool {
		if marked.IsZero() || m.setting.qos == 0 && time.Since(marked) > m.quiet {
			marked = time.Now()
			m.pair.publish(endMark)
		}
		return m.tally.ended
	})
	m.settled = err == nil
	return err
}

// await handles events until done holds. It fails if no message makes progress for too long.
func (m *measurement) await(ctx context.Context, done func() bool) error {
	for start := time.Now(); !done(); {
		// A client that is connecting has the same timeout, and knows better what went wrong.
		if min(time.Since(start), time.Since(m.tally.moved)) > m.timeout+quietTime {
			return m.pair.stuck()
		}
		if err := m.pair.step(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}

func (m *measurement) noProgress() error {
	return fmt.Errorf("%s acknowledged or delivered nothing for %s: check the broker, or raise --timeout",
		m.options.Broker, m.timeout.Round(time.Millisecond))
}
