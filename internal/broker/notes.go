package broker

import (
	"log/slog"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// The log gets at most maxNotes lines in each noteInterval, and one for all the rest.
const (
	noteInterval = time.Second
	maxNotes     = 200
)

// notes are log lines in the making. Equal ones are counted together and written by a goroutine of their own, so
// that neither a flood of refusals nor a slow terminal holds the broker up.
type notes struct {
	lines  []noteLine
	places map[noteKey]int
	others int
	wake   chan struct{}
}

type noteKey struct {
	what   string
	client mqtt.Client
	cause  mqtt.Cause
}

// noteLine has the particulars of the first of its kind.
type noteLine struct {
	noteKey
	topic, detail, remote string
	count                 int
}

func newNotes() notes { return notes{places: map[noteKey]int{}, wake: make(chan struct{}, 1)} }

func (b *Broker) note(what string, a *mqtt.Action, count int) {
	n, key := &b.notes, noteKey{what: what, cause: a.Cause}
	if a.Client != nil {
		key.client = *a.Client
	}
	if at, ok := n.places[key]; ok {
		n.lines[at].count += count
		return
	}
	if len(n.lines) == maxNotes {
		n.others += count
		return
	}
	line := noteLine{noteKey: key, topic: a.Topic, detail: a.Detail, count: count}
	if a.Door != nil && a.Door.Remote.IsValid() {
		line.remote = a.Door.Remote.String()
	}
	n.places[key], n.lines = len(n.lines), append(n.lines, line)
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (b *Broker) writeNotes() {
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-b.notes.wake:
			b.logNotes()
		}
		select {
		case <-b.ctx.Done():
		case <-time.After(noteInterval):
		}
	}
}

func (b *Broker) logNotes() {
	var lines []noteLine
	var others int
	b.store.Update(func(*store.Tx) {
		n := &b.notes
		lines, others, n.lines, n.others = n.lines, n.others, nil, 0
		clear(n.places)
	})
	for _, line := range lines {
		b.log.LogAttrs(b.ctx, slog.LevelWarn, line.what, line.attributes()...)
	}
	if others > 0 {
		b.log.Warn("more was refused or dropped than the log can list; the metrics and the audit trail have it all", "count", others)
	}
}

func (line *noteLine) attributes() (attrs []slog.Attr) {
	const longest = 512
	if line.detail == "" {
		line.detail = remedy(line.cause)
	}
	for _, field := range [][2]string{
		{"client", line.client.ID}, {"user", line.client.User}, {"remote", line.remote},
		{"topic", line.topic}, {"cause", string(line.cause)}, {"detail", line.detail},
	} {
		if name, value := field[0], field[1]; value != "" {
			attrs = append(attrs, slog.String(name, value[:min(len(value), longest)]))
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
