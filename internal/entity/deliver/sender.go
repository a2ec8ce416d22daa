// Package deliver sends notifications over HTTP and MQTT, in order, and only to the addresses that the operator allows.
package deliver

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// DefaultTimeout is how long a receiver may take to connect or to answer, unless the message says otherwise.
	DefaultTimeout = 10 * time.Second
	// maxConnections is how many connections one address gets, and maxPathConnections how many of those one path may
	// take, so that a dead service behind a proxy leaves room for the others. More subscriptions than that take turns.
	maxConnections     = 256
	maxPathConnections = 32
	// A receiver that refuses a request or breaks off a pipeline gets one request at a time for a while. That time
	// doubles with each pipeline in a row that ends so, from minSerialTime up to maxSerialTime.
	minSerialTime = time.Second
	maxSerialTime = 10 * time.Minute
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

// AsksForRetry reports whether a status says that the receiver, or the proxy before it, did not take the notification.
func AsksForRetry(status int) bool {
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	default:
		return false
	}
}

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

// turns bounds the calls of Send that are in progress. Sender.mu guards users.
type turns struct {
	taken *semaphore.Weighted
	users int // have a turn, or wait for one
}

// receiver holds the connections to one address. Sender.mu guards it.
type receiver struct {
	turns
	paths       map[string]*turns // those that have users
	idle        []pooled
	serialTime  time.Duration
	serialUntil time.Time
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
	path := messages[0].URL.Path
	r, onPath := s.join(key, path)
	defer s.leave(r, path)
	for _, limit := range [...]*turns{onPath, &r.turns} {
		if err := limit.taken.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer limit.taken.Release(1)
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
		s.release(r, conn, reusable && err == nil)
		s.adjustPipelining(r, statuses, err)
		switch {
		case len(statuses) > 0:
			return statuses, nil
		case !wasIdle || errors.Is(err, os.ErrDeadlineExceeded) || ctx.Err() != nil:
			return nil, err
		}
		// The receiver had closed the connection while it was idle.
	}
}

func (s *Sender) join(key receiverKey, path string) (r *receiver, onPath *turns) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r = s.receivers[key]; r == nil {
		r = &receiver{turns: turns{taken: semaphore.NewWeighted(maxConnections)}, paths: map[string]*turns{}}
		s.receivers[key] = r
	}
	if onPath = r.paths[path]; onPath == nil {
		onPath = &turns{taken: semaphore.NewWeighted(maxPathConnections)}
		r.paths[path] = onPath
	}
	r.users++
	onPath.users++
	return r, onPath
}

func (s *Sender) leave(r *receiver, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.users--
	r.paths[path].users--
	if r.paths[path].users == 0 {
		delete(r.paths, path)
	}
}

// takeIdle returns the connection that was used last, if it is still allowed.
func (s *Sender) takeIdle(r *receiver) (conn pooled, serial bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(r.idle) - 1; last >= 0 && r.idle[last].targets == s.targets.Load() {
		conn, r.idle = r.idle[last], r.idle[:last]
	}
	return conn, time.Now().Before(r.serialUntil)
}

func (s *Sender) release(r *receiver, conn pooled, reusable bool) {
	if !reusable {
		conn.close()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	conn.lastUsed = time.Now()
	r.idle = append(r.idle, conn)
}

// adjustPipelining takes in the result of a send. What is pipelined behind a refused request overtakes it, and adds to
// the load of a receiver that has too much already.
func (s *Sender) adjustPipelining(r *receiver, statuses []int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	hadTrouble := err != nil && len(statuses) > 0 || slices.ContainsFunc(statuses, AsksForRetry)
	switch {
	case hadTrouble && len(statuses) == 1 && err == nil:
		r.serialUntil = time.Now().Add(max(r.serialTime, minSerialTime))
	case hadTrouble:
		r.serialTime = min(max(2*r.serialTime, minSerialTime), maxSerialTime)
		r.serialUntil = time.Now().Add(r.serialTime)
	case len(statuses) > 1:
		r.serialTime = 0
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
		if r.users == 0 && len(r.idle) == 0 && time.Now().After(r.serialUntil) {
			delete(s.receivers, key)
		}
	}
	s.mu.Unlock()
	for _, conn := range unused {
		conn.close()
	}
}
