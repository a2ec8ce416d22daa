// Package deliver sends notifications over HTTP and MQTT, in order, and only to the addresses that the operator allows.
package deliver

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// DefaultTimeout is how long a receiver may take to connect or to answer, unless the message says otherwise.
	DefaultTimeout = 10 * time.Second
	// maxConnections is how many connections one receiver gets. More subscriptions than that take turns.
	maxConnections = 64
	// idleTimeout is how long an unused connection is kept.
	idleTimeout = 30 * time.Second
)

// Message is one notification.
type Message struct {
	URL     *url.URL // http, https or mqtt
	Body    []byte
	Timeout time.Duration

	// For HTTP. The fields of the header must be valid, and leave out Host and Content-Length.
	Method string
	Header []Field

	// For MQTT.
	Topic          string
	QoS            byte
	Retain         bool
	User, Password string
}

// Field is one line of an HTTP header.
type Field struct{ Name, Value string }

func (m *Message) timeout() time.Duration { return cmp.Or(m.Timeout, DefaultTimeout) }

// receiverKey is what messages must share to go over one connection.
type receiverKey struct{ scheme, host, user, password string }

func (m *Message) receiver() receiverKey {
	return receiverKey{m.URL.Scheme, m.URL.Host, m.User, m.Password}
}

// connection is a link to a receiver, used by one goroutine at a time.
type connection interface {
	// send sends one or more of the messages, from the first on, and returns the status of each that was answered.
	// After an error, or if reusable is false, the connection must be closed.
	send(ctx context.Context, messages []Message) (statuses []int, reusable bool, err error)
	close()
}

type pooled struct {
	connection
	targets  *Targets // under which it was dialled
	lastUsed time.Time
}

// receiver holds the connections to one address. Sender.mu guards all but turns.
type receiver struct {
	turns  chan struct{} // has a value for each Send in progress
	users  int
	idle   []pooled
	serial bool // it has dropped pipelined requests, and gets one at a time
}

// Sender keeps connections to receivers. Its methods are safe for concurrent use.
type Sender struct {
	targets atomic.Pointer[Targets]

	mu        sync.Mutex
	receivers map[receiverKey]*receiver
}

// NewSender returns a sender that dials only the targets.
func NewSender(targets Targets) *Sender {
	s := &Sender{receivers: map[receiverKey]*receiver{}}
	s.SetTargets(targets)
	return s
}

// SetTargets replaces the targets. No connection that was made before is used again.
func (s *Sender) SetTargets(targets Targets) { s.targets.Store(&targets) }

// Targets returns what may be dialled.
func (s *Sender) Targets() Targets { return *s.targets.Load() }

// Send sends one or more of the messages in order, from the first on, and returns the HTTP status of each that was
// answered, or 0 for MQTT. An error means that the first was not. Any message after the last status may have arrived too.
func (s *Sender) Send(ctx context.Context, messages []Message) (statuses []int, err error) {
	key := messages[0].receiver()
	if other := slices.IndexFunc(messages, func(m Message) bool { return m.receiver() != key }); other > 0 {
		messages = messages[:other]
	}
	r := s.join(key)
	defer s.leave(r)
	select {
	case r.turns <- struct{}{}:
		defer func() { <-r.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		conn, serial := s.takeIdle(r)
		wasIdle := conn.connection != nil
		if !wasIdle {
			if conn, err = s.dial(ctx, &messages[0]); err != nil {
				return nil, err
			}
		}
		if serial {
			messages = messages[:1]
		}
		statuses, reusable, err := conn.send(ctx, messages)
		s.release(r, conn, reusable && err == nil, err != nil && len(statuses) > 0)
		switch {
		case len(statuses) > 0:
			return statuses, nil
		case !wasIdle || errors.Is(err, os.ErrDeadlineExceeded) || ctx.Err() != nil:
			return nil, err
		}
		// The receiver had closed the connection while it was idle.
	}
}

func (s *Sender) join(key receiverKey) *receiver {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.receivers[key]
	if r == nil {
		r = &receiver{turns: make(chan struct{}, maxConnections)}
		s.receivers[key] = r
	}
	r.users++
	return r
}

func (s *Sender) leave(r *receiver) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.users--
}

// takeIdle returns the connection that was used last, if it is still allowed.
func (s *Sender) takeIdle(r *receiver) (conn pooled, serial bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(r.idle) - 1; last >= 0 && r.idle[last].targets == s.targets.Load() {
		conn, r.idle = r.idle[last], r.idle[:last]
	}
	return conn, r.serial
}

func (s *Sender) release(r *receiver, conn pooled, reusable, brokeOff bool) {
	if !reusable {
		conn.close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.serial = r.serial || brokeOff
	if reusable {
		conn.lastUsed = time.Now()
		r.idle = append(r.idle, conn)
	}
}

func (s *Sender) dial(ctx context.Context, m *Message) (conn pooled, err error) {
	ctx, cancel := context.WithTimeout(ctx, m.timeout())
	defer cancel()
	conn.targets = s.targets.Load()
	var socket net.Conn
	if socket, err = conn.targets.Dial(ctx, AddressOf(m.URL)); err != nil {
		return conn, err
	}
	if m.URL.Scheme == "mqtt" {
		conn.connection, err = openMQTT(ctx, socket, m)
	} else {
		conn.connection, err = openHTTP(ctx, socket, m)
	}
	if err != nil {
		_ = socket.Close()
	}
	return conn, err
}

// CloseIdle closes the connections that have not been used lately. Call it every few seconds.
func (s *Sender) CloseIdle() { s.closeUnusedFor(idleTimeout) }

// Close closes every connection. No Send may be in progress.
func (s *Sender) Close() { s.closeUnusedFor(0) }

func (s *Sender) closeUnusedFor(d time.Duration) {
	var unused []pooled
	s.mu.Lock()
	for key, r := range s.receivers {
		for len(r.idle) > 0 && time.Since(r.idle[0].lastUsed) >= d {
			unused, r.idle = append(unused, r.idle[0]), r.idle[1:]
		}
		if r.users == 0 && len(r.idle) == 0 {
			delete(s.receivers, key)
		}
	}
	s.mu.Unlock()
	for _, conn := range unused {
		conn.close()
	}
}
