package broker

import (
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Whatever the broker does goes to the observer. Refusals and losses are also counted and logged.

// counters are the parts of Stats that are kept as things happen.
type counters struct {
	Stats
	dropped, refused map[mqtt.Cause]uint64
}

func newCounters() counters {
	return counters{dropped: map[mqtt.Cause]uint64{}, refused: map[mqtt.Cause]uint64{}}
}

// progress is the working space for an action with one recipient.
type progress struct {
	action    mqtt.Action
	recipient [1]mqtt.Recipient
	message   mqtt.Message // has only its ID
}

// begin starts b.action and b.route for a message.
func (b *Broker) begin(kind mqtt.ActionKind, m *mqtt.Message) {
	a, r := &b.action, &b.route
	a.Kind, a.Client, a.Topic, a.QoS, a.Message = kind, m.From, m.Topic, m.QoS, m
	a.Refused, a.Cause, a.Detail, a.Recipients, a.Hops = false, "", "", a.Recipients[:0], nil
	r.Groups, r.Hops, r.Full = r.Groups[:0], r.Hops[:0], r.Full[:0]
}

func (b *Broker) observe(a *mqtt.Action) {
	if b.seams.Observer != nil {
		a.Time = mqtt.MillisOf(b.clock)
		b.seams.Observer.Observe(a)
	}
}

func (b *Broker) refuse(a *mqtt.Action, refusal *mqtt.Refusal) {
	a.Refused, a.Cause, a.Detail = true, refusal.Cause, refusal.Detail
	b.counters.refused[a.Cause]++
	b.observe(a)
	switch a.Kind {
	case mqtt.Connect:
		b.note("refused a connection", a, 1)
	case mqtt.Subscribe:
		b.note("refused a subscription", a, 1)
	default:
		b.note("refused a message", a, 1)
	}
}

// reached adds a recipient to the message being published.
func (b *Broker) reached(r *mqtt.Recipient, m *mqtt.Message) {
	b.action.Recipients = append(b.action.Recipients, *r)
	if r.Outcome == mqtt.Dropped {
		b.dropped(r, m)
	}
}

// progressed reports news of an earlier message.
func (b *Broker) progressed(m *mqtt.Message, r *mqtt.Recipient) { b.report(mqtt.Progress, m, r) }

func (b *Broker) report(kind mqtt.ActionKind, m *mqtt.Message, r *mqtt.Recipient) {
	if r.Outcome == mqtt.Dropped {
		b.dropped(r, m)
	}
	b.route.Full = b.route.Full[:0] // No publisher waits for this one.
	if b.seams.Observer != nil {
		p, a := &b.progress, &b.progress.action
		p.recipient[0] = *r
		a.Kind, a.Client, a.Topic, a.Message, a.Recipients = kind, r.Client, m.Topic, m, p.recipient[:]
		b.observe(a)
	}
}

func (b *Broker) dropped(r *mqtt.Recipient, m *mqtt.Message) {
	switch r.Cause {
	case mqtt.CauseOffline, mqtt.CauseForbidden, mqtt.CauseFence: // None is a fault: the client was owed nothing.
		b.counters.dropped[r.Cause]++
	default:
		a := mqtt.Action{Client: r.Client, Topic: m.Topic, Cause: r.Cause}
		if r.Client == nil {
			a.Topic = r.Group
		}
		b.lose(&a, 1)
	}
}

// discard reports the end of a session or a group, and the messages lost with it.
func (b *Broker) discard(a *mqtt.Action, messages int) {
	if messages > 0 {
		a.Kind, a.Cause, a.Discarded = mqtt.SessionEnd, mqtt.CauseSessionEnded, messages
		b.observe(a)
		b.lose(a, messages)
	}
}

func (b *Broker) lose(a *mqtt.Action, messages int) {
	b.counters.dropped[a.Cause] += uint64(messages)
	b.note("dropped messages", a, messages)
}
