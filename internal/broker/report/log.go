package report

// This file limits the rate of the warnings that clients can cause.

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	// The log gets at most maxLines lines in each logInterval, and one more that counts all the rest.
	logInterval = time.Second
	maxLines    = 200
	// maxFieldBytes cuts the texts that clients choose.
	maxFieldBytes = 512
)

// RateLimitedLog counts equal warnings together, and writes them from a goroutine of its own. So neither a flood of
// refusals nor a slow terminal holds the broker up.
type RateLimitedLog struct {
	log  *slog.Logger
	wake chan struct{}

	mu       sync.Mutex
	lines    []logLine
	index    map[logKey]int // into lines
	overflow int
}

type logKey struct {
	message string
	client  mqtt.Client
	cause   mqtt.Cause
}

// logLine has the topic, detail and address of the first warning with its key.
type logLine struct {
	logKey
	topic, detail, remote string
	count                 int
}

// NewRateLimitedLog makes a log that writes nothing until Run or Flush is called.
func NewRateLimitedLog(log *slog.Logger) *RateLimitedLog {
	return &RateLimitedLog{log: log, wake: make(chan struct{}, 1), index: map[logKey]int{}}
}

func (l *RateLimitedLog) add(message string, a *mqtt.Action, count int) {
	key := logKey{message: message, cause: a.Cause}
	if a.Client != nil {
		key.client = *a.Client
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i, ok := l.index[key]; ok {
		l.lines[i].count += count
		return
	}
	if len(l.lines) == maxLines {
		l.overflow += count
		return
	}
	line := logLine{logKey: key, topic: a.Topic, detail: a.Detail, count: count}
	if a.Conn != nil && a.Conn.Remote.IsValid() {
		line.remote = a.Conn.Remote.String()
	}
	l.index[key], l.lines = len(l.lines), append(l.lines, line)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Run writes the warnings until ctx ends.
func (l *RateLimitedLog) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
			l.Flush()
		}
		select {
		case <-ctx.Done():
		case <-time.After(logInterval):
		}
	}
}

// Flush writes the warnings that have been collected.
func (l *RateLimitedLog) Flush() {
	l.mu.Lock()
	lines, overflow := l.lines, l.overflow
	l.lines, l.overflow = nil, 0
	clear(l.index)
	l.mu.Unlock()
	for _, line := range lines {
		l.log.LogAttrs(context.Background(), slog.LevelWarn, line.message, line.attributes()...)
	}
	if overflow > 0 {
		l.log.Warn("more was refused or dropped than the log can list; the metrics and the audit trail have it all", "count", overflow)
	}
}

func (line *logLine) attributes() (attrs []slog.Attr) {
	if line.detail == "" {
		line.detail = remedy(line.cause)
	}
	for _, field := range [][2]string{
		{"client", line.client.ID}, {"user", line.client.User}, {"remote", line.remote},
		{"topic", line.topic}, {"cause", string(line.cause)}, {"detail", line.detail},
	} {
		if name, value := field[0], field[1]; value != "" {
			attrs = append(attrs, slog.String(name, value[:min(len(value), maxFieldBytes)]))
		}
	}
	return append(attrs, slog.Int("count", line.count))
}

func remedy(cause mqtt.Cause) string {
	switch cause {
	case mqtt.CauseQueueFull:
		return "the subscriber does not keep up; speed it up or, for QoS 1 and 2, raise limits.session_queue"
	case mqtt.CauseTooLarge:
		return "the message is over the subscriber's Maximum Packet Size"
	case mqtt.CauseExpired:
		return "the message expired before it could be sent"
	case mqtt.CauseInvalid:
		return "its topic or properties hold a control character or a non-character, which MQTT clients may reject"
	case mqtt.CauseSuperseded:
		return "its topic has a later value"
	case mqtt.CauseRejected:
		return "the subscriber answered with a failure code"
	default:
		return ""
	}
}
