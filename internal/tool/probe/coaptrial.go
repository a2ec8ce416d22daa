package probe

// One row's measurement over CoAP: a publisher that sends PUT, and an observer.

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

const (
	// firstRequest numbers a client's first request: the observer's registration, or the publisher's discovery.
	firstRequest = -1
	// longestExchange is from a confirmable request's first attempt until its sender gives up.
	longestExchange = wire.AckTimeout * 3 / 2 * (2<<wire.MaxRetransmit - 1)
)

type coapTrial struct {
	measurement
	publisher, observer coapClient
	events              chan coapEvent
	notified            map[uint16]time.Time // by message id, to know a retransmission
}

func newCoAPTrial(o *Options, s setting, progress func()) *coapTrial {
	t := &coapTrial{events: make(chan coapEvent, eventBacklog), notified: map[uint16]time.Time{}}
	t.measurement = newMeasurement(o, s, t, progress)
	if !s.check && o.Link.Drop > 0 {
		t.timeout += longestExchange
	}
	t.observer.carried = func(int, int) {}
	t.publisher.carried = func(number, size int) {
		if number != firstRequest {
			t.tally.carried(number, size)
		}
	}
	return t
}

// run measures, as trial.run does.
func (t *coapTrial) run(interrupt context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := withGracePeriod(interrupt, &workers)
	defer cancel()
	// One after the other, so that a wrong password is tried only once.
	for stream, c := range []*coapClient{&t.observer, &t.publisher} {
		startDropping, err := t.connect(interrupt, c, uint64(stream))
		if err != nil {
			return err
		}
		defer c.conn.Close()
		workers.Go(func() { c.readAll(ctx, t.events) })
		c.send(firstRequest, t.request(c, firstRequest))
		if err := t.await(interrupt, func() bool { return c.ready }); err != nil {
			return err
		}
		startDropping()
	}
	err := t.measure(ctx, interrupt, &t.publisher.meter)
	t.deregister(ctx)
	return err
}

func (t *coapTrial) connect(ctx context.Context, c *coapClient, stream uint64) (startDropping func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	o, profile := t.options, t.linkOf(Subscriber)
	if c == &t.publisher {
		profile = t.linkOf(Publisher)
	}
	dialer := transport.Dialer{Target: o.Broker, TLS: o.TLS, Meter: &c.meter}
	startDropping = func() {}
	if profile != (link.Profile{}) {
		dialer.Through = func(far net.Conn) net.Conn {
			relay := link.NewDatagramRelay(far, profile, o.Seed, stream)
			startDropping = relay.StartDropping
			return relay
		}
	}
	c.lastID = uint16(rand.Uint32())
	c.conn, err = dialer.DialDatagrams(ctx)
	return startDropping, err
}

// request makes a client's request with a number.
func (t *coapTrial) request(c *coapClient, number int) *wire.Message {
	o, s := t.options, t.setting
	m := &wire.Message{Type: wire.Confirmable, Code: codes.GET, Path: strings.Split("ps/"+s.topic, "/")}
	switch {
	case c == &t.observer:
		m.Observe, m.Query = new(uint32(wire.Register)), []string{fmt.Sprint("qos=", s.qos)}
	case number == firstRequest:
		m.Path, m.Query = []string{".well-known", "core"}, []string{"rt=core.ps"}
	case s.qos == 0:
		m.Code, m.Payload, m.Type, m.NoResponse = codes.PUT, t.tally.payload(number), wire.NonConfirmable, new(uint32(wire.NoSuccess))
	default:
		m.Code, m.Payload = codes.PUT, t.tally.payload(number)
	}
	if o.User != "" {
		m.Query = append(m.Query, "u="+o.User)
	}
	if o.Password != "" {
		m.Query = append(m.Query, "p="+o.Password)
	}
	return m
}

// deregister ends the observation. If that is lost, the broker ends it when the observer stops answering.
func (t *coapTrial) deregister(ctx context.Context) {
	m := t.request(&t.observer, firstRequest)
	m.Observe = new(uint32(wire.Deregister))
	t.observer.send(firstRequest, m)
	for deadline := time.Now().Add(closeTimeout + t.quiet); len(t.observer.exchanges) > 0 && time.Now().Before(deadline); {
		if t.step(ctx, pollInterval) != nil {
			return
		}
	}
}

func (t *coapTrial) hasRoom() bool      { return len(t.publisher.exchanges) < t.options.InFlight }
func (t *coapTrial) idle() bool         { return len(t.publisher.exchanges) == 0 }
func (t *coapTrial) publish(number int) { t.publisher.send(number, t.request(&t.publisher, number)) }
func (t *coapTrial) reconnects() int    { return 0 }

func (t *coapTrial) stuck() error {
	if !t.observer.ready {
		return fmt.Errorf("%s did not answer within %s: check the URL's scheme and port, or raise --timeout", t.options.Broker, t.timeout)
	}
	return t.noProgress()
}

func (t *coapTrial) step(ctx context.Context, wait time.Duration) error {
	t.publisher.retransmit(time.Now())
	t.observer.retransmit(time.Now())
	select {
	case e := <-t.events:
		return t.handle(e)
	case <-time.After(min(wait, pollInterval)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *coapTrial) handle(e coapEvent) error {
	if e.err != nil {
		return transport.Unreachable(t.options.Broker, e.err)
	}
	c, m := e.from, e.message
	switch m.Type {
	case wire.Reset:
		return fmt.Errorf("%s rejected a request: check that it is a CoAP broker with topics under /ps", t.options.Broker)
	case wire.Acknowledgement:
		f := c.finishExchange(m.ID)
		if f == nil {
			return nil
		}
		c.carried(f.number, e.size)
		if f.number != firstRequest && m.Class() <= 2 {
			t.tally.acknowledged(f.number, e.at)
		}
	default:
		if m.Type == wire.Confirmable {
			c.write(wire.Empty(wire.Acknowledgement, m.ID))
		}
		if c == &t.observer && t.isRetransmission(m.ID, e.at) {
			return nil
		}
	}
	return t.takeResponse(c, m, e.at)
}

func (t *coapTrial) isRetransmission(id uint16, now time.Time) bool {
	if now.Sub(t.notified[id]) < longestExchange {
		return true
	}
	t.notified[id] = now
	return false
}

func (t *coapTrial) takeResponse(c *coapClient, m *wire.Message, at time.Time) error {
	number, ours := numberOf(m.Token)
	switch {
	case m.Code == codes.Empty || !ours || number < firstRequest || number > len(t.tally.messages):
	case m.Code == codes.Unauthorized && m.Echo != nil: // The broker verifies our address (RFC 9175).
		again := t.request(c, number)
		again.Echo = m.Echo
		c.send(number, again)
	case m.Code == codes.Unauthorized:
		return fmt.Errorf("%s refused the login (%s %q): check --user and WAYBILL_PASSWORD", t.options.Broker, m.Status(), m.Payload)
	case m.Class() != 2:
		return fmt.Errorf("%s answered %s %q: choose a --topic that this user may read and write", t.options.Broker, m.Status(), m.Payload)
	case number == firstRequest:
		c.ready = true
		if delivered, isOurs := t.tally.identify(m.Payload); c == &t.observer && isOurs && m.Type != wire.Acknowledgement {
			t.tally.delivered(delivered, at)
		}
	}
	return nil
}
