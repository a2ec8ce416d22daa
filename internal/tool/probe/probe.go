// Package probe measures what each QoS level costs, delays and loses on the way to any MQTT broker, or to a CoAP
// broker that has its topics under /ps.
//
// It repeats the experiments of "Quality Evaluation of Information Transfer in a Dispatching System
// Based on MQTT Architecture" on the user's own link. Each row has a publisher and a subscriber with
// persistent sessions, which are removed afterwards. The clients are our own, as a library hides
// the packets to be counted and decides for itself what to send again.
package probe

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

// The names of the remedies' rows.
const (
	nameOnce  = "QoS 1 with $once"
	nameLong  = "long topic"
	nameAlias = "long topic with alias"
)

// nameCoAP is the protocol of a report and its rows, where MQTT has a version.
const nameCoAP = "CoAP"

// longSuffix makes a topic as long as those of a plant's hierarchy. It stays below the chosen topic, where the user has rights.
const longSuffix = "/plant-north/hall-2/line-4/station-17/sensors/temperature"

// ErrInterrupted comes with the report of what was measured until then.
var ErrInterrupted = errors.New("interrupted before the last row was measured")

type run struct {
	options Options
	report  *Report
}

// Run checks that the broker can be measured, and measures it. With an error the report holds
// the rows that were measured until then, if any.
func Run(ctx context.Context, o Options) (*Report, error) {
	if o.Topic == "" {
		o.Topic = "waybill-probe/" + strings.ToLower(rand.Text()[:6])
	}
	o.QoS, o.Sizes = slices.Compact(slices.Sorted(slices.Values(o.QoS))), slices.Compact(slices.Sorted(slices.Values(o.Sizes)))
	r := run{options: o, report: &Report{
		Broker: o.Broker.String(), Protocol: o.Protocol.String(), Topic: o.Topic, Link: o.Link.Describe(o.Broker.IsCoAP()), Side: o.Side, Seed: o.Seed,
		Started: time.Now().UTC().Truncate(time.Second), Results: []Result{}, Remedies: []Result{}, Notes: []string{}, needs: o.Needs,
	}}
	err := o.Check()
	if err == nil && o.Broker.IsCoAP() {
		r.adaptToCoAP()
	}
	if err == nil {
		err = r.measureAll(ctx)
	}
	if ctx.Err() != nil {
		err = ErrInterrupted
	}
	r.report.Partial = err != nil
	r.report.Advice = advise(o.Needs, r.report.alternatives())
	r.noteCaveats()
	return r.report, err
}

// adaptToCoAP leaves out the rows that only MQTT has.
func (r *run) adaptToCoAP() {
	o := &r.options
	r.report.Protocol, o.Remedies = nameCoAP, false
	o.QoS = slices.DeleteFunc(o.QoS, func(qos int) bool { return qos == 2 })
	r.note("In CoAP, QoS 0 is a non-confirmable request that asks for no response, and QoS 1 a confirmable one. There is no QoS 2.")
}

func (r *run) measureAll(ctx context.Context) error {
	o := &r.options
	if _, err := r.check(ctx, r.setting(slices.Max(o.QoS), slices.Max(o.Sizes))); err != nil {
		return err
	}
	var plan []setting
	for _, size := range o.Sizes {
		for _, qos := range o.QoS {
			plan = append(plan, r.setting(qos, size))
		}
	}
	plain := len(plan)
	if o.Remedies {
		plan = slices.Concat(plan, r.planOnce(ctx), r.planTopics(ctx))
	}
	done := 0
	for i, s := range plan {
		rows := &r.report.Results
		if i >= plain {
			rows = &r.report.Remedies
		}
		err := r.measure(ctx, s, rows, func() {
			if done++; o.Progress != nil {
				o.Progress(fmt.Sprintf("%s, %d bytes", s.name, s.size), done, len(plan)*o.Count)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) setting(qos, size int) setting {
	o := &r.options
	return setting{name: fmt.Sprint("QoS ", qos), protocol: o.Protocol, topic: o.Topic, qos: byte(qos), size: size, count: o.Count}
}

func (r *run) measure(ctx context.Context, s setting, rows *[]Result, progress func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m, left, err := r.runRow(ctx, s, progress)
	if row, ok := m.result(); ok {
		*rows = append(*rows, row)
	} else if err == nil && ctx.Err() == nil {
		r.note("%s at %d bytes is left out: the publisher was offline for every message. Raise --count.", s.name, s.size)
	}
	if len(left) > 0 {
		r.note("The broker could not be reached to remove the sessions of %s. Connect with those ids and a clean session to remove them.",
			strings.Join(left, " and "))
	}
	return err
}

// runRow measures one setting, and returns the client ids of the sessions that it could not remove.
func (r *run) runRow(ctx context.Context, s setting, progress func()) (m *measurement, left []string, err error) {
	if r.options.Broker.IsCoAP() {
		t := newCoAPTrial(&r.options, s, progress)
		return &t.measurement, nil, t.run(ctx)
	}
	t := newTrial(&r.options, s, progress)
	err = t.run(ctx)
	return &t.measurement, t.endSessions(ctx), err
}

// check sends one message with a setting, or two with the same $once id, and returns how many arrived.
func (r *run) check(ctx context.Context, s setting) (arrived int, err error) {
	if s.check, s.count, s.sameID = true, 1, s.once; s.once {
		s.count = 2
	}
	m, _, err := r.runRow(ctx, s, func() {})
	return m.tally.arrived, err
}

func (r *run) planOnce(ctx context.Context) []setting {
	if !slices.Contains(r.options.QoS, 1) {
		return nil
	}
	var plan []setting
	for _, size := range r.options.Sizes {
		s := r.setting(1, size)
		s.name, s.once = nameOnce, true
		plan = append(plan, s)
	}
	// Another broker takes the prefix for part of the topic and delivers neither message, or refuses it.
	if arrived, err := r.check(ctx, plan[len(plan)-1]); err != nil || arrived != 1 {
		r.note("%s is left out: this broker does not filter repeats by a $once id.", nameOnce)
		return nil
	}
	return plan
}

// planTopics varies the first row, whose topic is the short one.
func (r *run) planTopics(ctx context.Context) []setting {
	long := r.setting(r.options.QoS[0], r.options.Sizes[0])
	long.name, long.topic = nameLong, long.topic+longSuffix
	if _, err := r.check(ctx, long); err != nil {
		r.note("The long topic and its alias are left out: %v.", err)
		return nil
	}
	alias := long
	alias.name, alias.alias, alias.protocol = nameAlias, true, packet.V5
	if _, err := r.check(ctx, alias); err != nil {
		if !errors.Is(err, errNoAliases) {
			err = errors.New("they need MQTT 5, which did not work with this broker")
		}
		r.note("Topic aliases are left out: %v.", err)
		return []setting{long}
	}
	return []setting{long, alias}
}

func (r *run) note(format string, args ...any) {
	r.report.Notes = append(r.report.Notes, fmt.Sprintf(format, args...))
}

// noteCaveats says what a reader might otherwise take the figures to mean.
func (r *run) noteCaveats() {
	const keptUp = 0.8
	o, report := &r.options, r.report
	if len(report.Results) == 0 {
		return
	}
	if report.Partial {
		r.note("The run ended early: rows are missing, and the last may have fewer messages.")
	}
	slow := func(row Result) bool { return row.Rate > 0 && row.Rate < keptUp*float64(o.Rate) }
	if slices.ContainsFunc(report.Results, slow) {
		r.note("Some rows fell short of %d messages a second, as the publisher waits while %d are unacknowledged. That wait is in no delay.",
			o.Rate, o.InFlight)
	}
	if offered := report.Results[len(report.Results)-1].SocketBytes * 8 * float64(o.Rate) / 1000; o.Link.Bandwidth > 0 && offered > float64(o.Link.Bandwidth) {
		r.note("%.0f kbit/s were offered to a link of %d, so the delays include a queue. Lower --rate to see the link alone.", offered, o.Link.Bandwidth)
	}
	if o.Link.Drop > 0 && !o.Broker.IsCoAP() {
		r.note("A drop costs what is in flight and, at QoS 0, what is published until the client is back. Set --rate to your devices' own to see their share.")
	}
	if o.Link.Drop > 0 && o.Side != Publisher && len(report.onceRows()) > 0 {
		r.note("$once filters repeats on the way in. Those between broker and subscriber remain.")
	}
}

// onceRows are the remedies that use $once.
func (r *Report) onceRows() []Result {
	return slices.DeleteFunc(slices.Clone(r.Remedies), func(row Result) bool { return !row.once })
}

// alternatives are the rows that differ only in their promise.
func (r *Report) alternatives() []Result { return slices.Concat(r.Results, r.onceRows()) }
