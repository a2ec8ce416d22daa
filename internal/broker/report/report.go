// Package report tells the observers, the counters and the log what the broker does. Everything goes to the
// observers. Refusals and lost messages are also counted and logged.
package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Observer is told of everything that the broker does. It is called under the store's lock, on the path of every
// message, and must not wait or call the broker. Unless it is a Recorder, several goroutines may call it at once.
type Observer interface {
	Observe(action *mqtt.Action)
}

// Recorder is an Observer that writes to a disk, as the audit trail does.
type Recorder interface {
	Observer
	// NewBuffer returns what one worker observes through in its shared transactions.
	NewBuffer() mqtt.ActionBuffer
	// Behind reports whether clients should be paused, and Throttle waits until they may go on.
	Behind() bool
	Throttle()
}

// Count is how often something happened for one cause.
type Count struct {
	Cause string
	N     uint64
}

// Counters count from the start of the broker.
type Counters struct {
	Connects         uint64
	MessagesReceived uint64  // from clients
	MessagesSent     uint64  // to clients
	Dropped          []Count // deliveries, by cause
	Refused          []Count // connects, subscriptions and publishes, by cause
}

// Reporter belongs to one transaction at a time.
type Reporter struct {
	observers        []Observer // either direct or buffered
	direct, buffered []Observer
	buffers          []mqtt.ActionBuffer
	log              *RateLimitedLog
	time             mqtt.Millis

	counters         Counters
	dropped, refused map[mqtt.Cause]uint64

	// These are lent to the observers, so that reporting a delivery allocates nothing.
	action    mqtt.Action
	recipient [1]mqtt.Recipient
	idOnly    mqtt.Message

	_ [64]byte // Each worker writes to its own Reporter, which must not share a cache line with the next.
}

// NewReporter makes a Reporter without observers.
func NewReporter(log *RateLimitedLog) *Reporter {
	return &Reporter{log: log, dropped: map[mqtt.Cause]uint64{}, refused: map[mqtt.Cause]uint64{}}
}

// AddObserver adds an observer after the others.
func (r *Reporter) AddObserver(o Observer) {
	r.direct = append(r.direct, o)
	r.observers = r.direct
	if recorder, ok := o.(Recorder); ok {
		buffer := recorder.NewBuffer()
		o, r.buffers = buffer, append(r.buffers, buffer)
	}
	r.buffered = append(r.buffered, o)
}

// BeginBuffering is for the start of a shared transaction, and EndBuffering for its end.
func (r *Reporter) BeginBuffering() {
	r.observers = r.buffered
	for _, buffer := range r.buffers {
		buffer.Begin()
	}
}

// EndBuffering passes on what has been buffered.
func (r *Reporter) EndBuffering() {
	r.observers = r.direct
	for _, buffer := range r.buffers {
		buffer.End()
	}
}

// SetTime sets the time of the actions that follow.
func (r *Reporter) SetTime(t mqtt.Millis) { r.time = t }

// Action reports something that was done.
func (r *Reporter) Action(a *mqtt.Action) {
	a.Time = r.time
	for _, o := range r.observers {
		o.Observe(a)
	}
}

// Refusal reports something that was refused.
func (r *Reporter) Refusal(a *mqtt.Action, refusal *mqtt.Refusal) {
	a.Refused, a.Cause, a.Detail = true, refusal.Cause, refusal.Detail
	r.refused[a.Cause]++
	r.Action(a)
	switch a.Kind {
	case mqtt.Connect:
		r.Warn("refused a connection", a)
	case mqtt.Subscribe:
		r.Warn("refused a subscription", a)
	default:
		r.Warn("refused a message", a)
	}
}

// Progress reports what has become of a message that was published earlier.
func (r *Reporter) Progress(m *mqtt.Message, to mqtt.Recipient) {
	r.recipient[0] = to
	r.delivery(mqtt.Progress, m)
}

// Answer is Progress for a message that a client has accepted or rejected, and that is no longer at hand.
func (r *Reporter) Answer(id mqtt.MessageID, client *mqtt.Client, qos byte, accepted bool) {
	r.idOnly.ID = id
	to := &r.recipient[0]
	to.Client, to.Group, to.Outcome, to.Cause, to.QoS = client, "", mqtt.Acknowledged, "", qos
	if !accepted {
		to.Outcome, to.Cause = mqtt.Dropped, mqtt.CauseRejected
	}
	r.delivery(mqtt.Progress, &r.idOnly)
}

// Replay reports a retained or replayed message on its way to one subscriber.
func (r *Reporter) Replay(m *mqtt.Message, to mqtt.Recipient) {
	r.recipient[0] = to
	r.delivery(mqtt.Replay, m)
}

// delivery reports r.recipient.
func (r *Reporter) delivery(kind mqtt.ActionKind, m *mqtt.Message) {
	a, to := &r.action, &r.recipient[0]
	if to.Outcome == mqtt.Dropped {
		r.Drop(m, *to)
	}
	a.Kind, a.Client, a.Topic, a.Message, a.Recipients = kind, to.Client, m.Topic, m, r.recipient[:]
	r.Action(a)
}

// Drop counts and logs a copy of a message that a recipient does not get. It does not tell the observers.
func (r *Reporter) Drop(m *mqtt.Message, to mqtt.Recipient) {
	switch to.Cause {
	case mqtt.CauseOffline, mqtt.CauseForbidden, mqtt.CauseFence: // These are no faults: the client had no right to it.
		r.dropped[to.Cause]++
	default:
		a := mqtt.Action{Client: to.Client, Topic: m.Topic, Cause: to.Cause}
		if to.Client == nil {
			a.Topic = to.Group
		}
		r.Loss(&a, 1)
	}
}

// Discard reports the messages, if any, that are lost with a session or a shared subscription, or for the action's
// cause if it has one.
func (r *Reporter) Discard(a *mqtt.Action, messages int) {
	if messages > 0 {
		a.Kind, a.Cause, a.Discarded = mqtt.SessionEnd, cmp.Or(a.Cause, mqtt.CauseSessionEnded), messages
		r.Action(a)
		r.Loss(a, messages)
	}
}

// Loss counts and logs messages that were lost for the action's cause. It does not tell the observers.
func (r *Reporter) Loss(a *mqtt.Action, messages int) {
	r.dropped[a.Cause] += uint64(messages)
	r.log.add("dropped messages", a, messages)
}

// Warn logs a message with the action's client, topic, cause and detail.
func (r *Reporter) Warn(message string, a *mqtt.Action) { r.log.add(message, a, 1) }

// CountConnect counts a client that was attached to a session.
func (r *Reporter) CountConnect() { r.counters.Connects++ }

// CountReceived counts a message from a client.
func (r *Reporter) CountReceived() { r.counters.MessagesReceived++ }

// CountSent counts a message to a client.
func (r *Reporter) CountSent() { r.counters.MessagesSent++ }

// Total adds up the counters of several reporters. The caller has the store's lock to itself.
func Total(reporters []*Reporter) (total Counters) {
	dropped, refused := map[mqtt.Cause]uint64{}, map[mqtt.Cause]uint64{}
	for _, r := range reporters {
		total.Connects += r.counters.Connects
		total.MessagesReceived += r.counters.MessagesReceived
		total.MessagesSent += r.counters.MessagesSent
		for cause, n := range r.dropped {
			dropped[cause] += n
		}
		for cause, n := range r.refused {
			refused[cause] += n
		}
	}
	total.Dropped, total.Refused = sortedByCause(dropped), sortedByCause(refused)
	return total
}

func sortedByCause(counts map[mqtt.Cause]uint64) (list []Count) {
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, Count{string(cause), counts[cause]})
	}
	return list
}
