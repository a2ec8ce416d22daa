package probe

// One MQTT client's connection: making it, reading it, and making it again.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

const maxBackoff = 5 * time.Second

// client is fixed once it is made, but for the fields that its trial owns.
type client struct {
	hello   hello
	dialer  transport.Dialer
	link    link.Profile
	seed    uint64
	stream  uint64 // tells its draws from the other client's
	timeout time.Duration
	backoff time.Duration
	parted  atomic.Bool // it has said DISCONNECT, and a further CONNECT could outlast the removal of its session

	// Owned by the trial's goroutine.
	conn        *connection // nil while offline
	connections int
	wrote       time.Time
}

// connection is one that the broker has accepted.
type connection struct {
	*transport.Conn
	in      *bufio.Reader
	welcome welcome
}

// event is news from a client's goroutine: a new connection, a failure, or else a packet.
type event struct {
	from  *client
	at    time.Time
	conn  *connection
	err   error
	frame packet.Frame
	size  int
}

// refusedError is a CONNACK that trying again will not change.
type refusedError struct {
	broker  transport.Target
	verdict verdict
}

func (e refusedError) Error() string {
	switch e.verdict.reason {
	case reason.UnsupportedProtocolVersion:
		return fmt.Sprintf("%s does not speak this version of MQTT: try the other --protocol", e.broker)
	case reason.BadUserNameOrPassword, reason.NotAuthorized:
		return fmt.Sprintf("%s refused the login (%s): check --user and WAYBILL_PASSWORD", e.broker, e.verdict)
	}
	return fmt.Sprintf("%s refused the connection (%s): its log may say why", e.broker, e.verdict)
}

// stayConnected connects, and reconnects with a doubling wait, until ctx ends or the client has parted.
func (c *client) stayConnected(ctx context.Context, events chan<- event) {
	post := func(e event) {
		e.from, e.at = c, time.Now()
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	wait := c.backoff
	for attempt := uint64(0); ; attempt++ {
		conn, err := c.connect(ctx, attempt)
		if err == nil {
			wait = c.backoff
			post(event{conn: conn})
			err = conn.readAll(ctx, post)
		}
		post(event{err: err})
		if !sleep(ctx, wait) || c.parted.Load() {
			return
		}
		wait = min(2*wait, maxBackoff)
	}
}

func sleep(ctx context.Context, d time.Duration) (awoke bool) {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func (c *client) connect(ctx context.Context, attempt uint64) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	dialer, greeted := c.dialer, func() {}
	if c.link != (link.Profile{}) {
		dialer.Through = func(far net.Conn) net.Conn {
			relay := link.NewRelay(far, c.link, c.seed, 2*attempt+c.stream)
			greeted = relay.StartDropping
			return relay
		}
		sleep(ctx, 2*c.link.Delay) // TCP's own handshake
	}
	stream, err := dialer.Dial(ctx)
	if err == nil {
		conn := &connection{Conn: stream, in: bufio.NewReader(stream)}
		stop := context.AfterFunc(ctx, conn.Close)
		if err = conn.greet(c.hello, dialer.Target); stop() && err == nil {
			greeted()
			return conn, nil
		}
		conn.Close()
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s did not answer within %s: check the address, or raise --timeout", dialer.Target, c.timeout)
	}
	return nil, err
}

func (c *connection) greet(h hello, broker transport.Target) error {
	_, _ = c.Write(h.encode()) // The read says more: it has TLS's alert, if there was one.
	first, err := c.in.Peek(1)
	if err != nil {
		return fmt.Errorf("%s closed the connection before it answered (%w): check the URL's scheme and port, "+
			"and whether it wants a login or a client certificate", broker, err)
	}
	if (packet.Frame{First: first[0]}).Type() != packet.TypeConnack {
		return fmt.Errorf("%s does not answer in MQTT: check the URL's scheme and port", broker)
	}
	frame, _, err := readFrame(c.in)
	if err != nil {
		return fmt.Errorf("read the answer of %s: %w", broker, err)
	}
	if c.welcome, err = decodeWelcome(frame, h.version); err != nil {
		return err
	}
	switch v := c.welcome.verdict; {
	case v.reason == reason.ServerUnavailable || v.reason == reason.ServerBusy:
		return fmt.Errorf("%s cannot take a client now (%s): try again later", broker, v)
	case v.reason.Failed():
		return refusedError{broker, v}
	}
	return nil
}

// readAll posts each packet, closes the connection, and returns why it ended.
func (c *connection) readAll(ctx context.Context, post func(event)) error {
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	for {
		frame, size, err := readFrame(c.in)
		if err != nil {
			return droppedError{err}
		}
		if frame.Type() == packet.TypeDisconnect {
			return droppedError{errors.New(decodeVerdict(frame.Body).String())}
		}
		post(event{frame: frame, size: size})
	}
}

// droppedError is the end of a connection that had been accepted.
type droppedError struct{ cause error }

func (e droppedError) Error() string {
	return fmt.Sprintf("the broker closed the connection (%v)", e.cause)
}

// send reports whether the connection took b. One that does not is closed, and its reader tells the trial.
func (c *client) send(b []byte) bool {
	if c.conn == nil {
		return false
	}
	c.wrote = time.Now()
	_ = c.conn.SetWriteDeadline(c.wrote.Add(c.timeout))
	if _, err := c.conn.Write(b); err != nil {
		c.conn.Close()
		c.conn = nil
		return false
	}
	return true
}

// keepAlive pings if the client has been silent for half of its keep-alive.
func (c *client) keepAlive(now time.Time) {
	if c.conn != nil && now.Sub(c.wrote) > time.Duration(c.conn.welcome.keepAlive)*time.Second/2 {
		c.send(encodeBare(packet.TypePingreq))
	}
}

func (c *client) acknowledgement(t packet.Type, id uint16) []byte {
	return packet.Ack{Type: t, ID: id}.Append(nil, packet.Peer{Version: c.hello.version})
}

// endSession removes the client's session from the broker, by a clean connection that skips the relay.
func (c *client) endSession(ctx context.Context, timeout time.Duration) error {
	plain := client{hello: c.hello, dialer: c.dialer, timeout: timeout}
	plain.hello.persistent = false
	conn, err := plain.connect(ctx, 0)
	if err != nil {
		return err
	}
	defer conn.Close()
	plain.conn = conn
	plain.send(encodeBare(packet.TypeDisconnect))
	return nil
}
