package broker

// The table of results, and whether each load met its target.

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	blank = "–"
	// flashMQ is the name of the --program that has targets of its own.
	flashMQ = "flashmq"
)

// table is the outcome of every load at one count of cores.
type table struct {
	brokers []rig.Broker
	cores   int
	apart   bool // the load had a core of its own
	lines   []line
}

type line struct {
	row
	outcomes []outcome // one for each broker
}

func (t table) print(r *rig.Rig) {
	if len(t.lines) == 0 {
		return
	}
	if t.apart {
		r.Printf("### Cores for the broker: %d, and another for the load", t.cores)
	} else {
		r.Printf("### Cores for the broker: %d, shared with the load", t.cores)
	}
	header := []string{"Load"}
	for _, broker := range t.brokers {
		header = append(header, broker.Title)
	}
	judged := t.cores == 1 && t.apart
	var figures, usage [][]string
	for _, l := range t.lines {
		figure, used := []string{l.title}, []string{l.title}
		for _, o := range l.outcomes {
			figure, used = append(figure, o.text(l.unit)), append(used, o.usage())
		}
		figure = append(figure, t.ratio(l, rig.Mosquitto))
		if judged {
			figure = append(figure, l.goal(), t.verdict(l))
		}
		if _, ran := t.outcome(l, flashMQ); ran {
			figure = append(figure, t.ratio(l, flashMQ), t.flashMQVerdict(l, judged))
		}
		figures = append(figures, figure)
		if l.unit != bytes {
			usage = append(usage, used)
		}
	}
	extra := []string{"Waybill ÷ Mosquitto"}
	if judged {
		extra = append(extra, "Target", "Met")
	}
	if _, ran := t.outcome(t.lines[0], flashMQ); ran {
		extra = append(extra, "Waybill ÷ FlashMQ", "Target")
	}
	r.Table(slices.Concat(header, extra), figures)
	if len(usage) > 0 {
		r.Printf("CPU use of the broker / of the load, where 100%% is one core:")
		r.Table(header, usage)
	}
	for _, l := range t.lines {
		for i, o := range l.outcomes {
			if o.err != nil {
				r.Printf("No figure for %s under \"%s\": %v.", t.brokers[i].Title, l.title, o.err)
			}
		}
	}
}

// outcome returns that of the named broker, if it ran.
func (t table) outcome(l line, name string) (outcome, bool) {
	i := slices.IndexFunc(t.brokers, func(b rig.Broker) bool { return b.Name == name })
	if i < 0 {
		return outcome{}, false
	}
	return l.outcomes[i], true
}

// figure returns that of the named broker, if it has one.
func (t table) figure(l line, name string) (float64, bool) {
	o, ran := t.outcome(l, name)
	return o.figure, ran && o.err == nil
}

func (t table) ratio(l line, peer string) string {
	ours, haveOurs := t.figure(l, rig.Waybill)
	theirs, haveTheirs := t.figure(l, peer)
	if !haveOurs || !haveTheirs {
		return blank
	}
	return fmt.Sprintf("%.2f", ours/theirs)
}

func (t table) flashMQVerdict(l line, judged bool) string {
	ours, haveOurs := t.figure(l, rig.Waybill)
	theirs, haveTheirs := t.figure(l, flashMQ)
	switch {
	case !judged || l.flashMQTarget == 0 || !haveOurs || !haveTheirs:
		return blank
	case ours >= l.flashMQTarget*theirs:
		return fmt.Sprint(l.flashMQTarget, ": met")
	}
	return fmt.Sprint(l.flashMQTarget, ": missed")
}

// verdict is blank while a figure that would decide it is missing.
func (t table) verdict(l line) string {
	ours, haveOurs := t.figure(l, rig.Waybill)
	mosquitto, haveMosquitto := t.figure(l, rig.Mosquitto)
	nats, haveNATS := t.figure(l, rig.NATS)
	var met bool
	switch {
	case !haveOurs || l.target == 0:
		return blank
	case l.unit == bytes:
		met = ours <= l.target
	case !haveMosquitto:
		return blank
	case l.unit == nanoseconds:
		met = ours <= l.target*mosquitto
	default:
		met = ours >= l.target*mosquitto
	}
	switch {
	case !met, l.beatNATS && haveNATS && ours <= nats:
		return "no"
	case l.beatNATS && !haveNATS:
		return blank
	}
	return "yes"
}

// ownFailures are the loads that Waybill could not carry. A peer's failure is only noted.
func (t table) ownFailures() error {
	var failures error
	for _, l := range t.lines {
		if o, _ := t.outcome(l, rig.Waybill); o.err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", l.name, o.err))
		}
	}
	return failures
}

func (r row) goal() string {
	switch {
	case r.target == 0:
		return blank
	case r.unit == bytes:
		return fmt.Sprintf("at most %g KB", r.target/1000)
	case r.unit == nanoseconds:
		return fmt.Sprintf("at most %g", r.target)
	case r.beatNATS:
		return fmt.Sprintf("%g, and ahead of NATS", r.target)
	}
	return fmt.Sprint(r.target)
}

func (o outcome) text(u unit) string {
	switch {
	case o.err != nil:
		return blank
	case u == bytes:
		return fmt.Sprintf("%.1f KB", o.figure/1000)
	case u == nanoseconds:
		return rig.Delay(time.Duration(o.figure))
	}
	return rig.Count(o.figure)
}

func (o outcome) usage() string {
	switch {
	case o.loadCPU == 0:
		return blank
	case o.serverCPU == 0:
		return blank + " / " + rig.Percent(o.loadCPU)
	}
	return rig.Percent(o.serverCPU) + " / " + rig.Percent(o.loadCPU)
}

// detail ends a line of progress.
func (o outcome) detail() string {
	if o.err != nil {
		return o.err.Error()
	}
	if o.loadCPU == 0 {
		return ""
	}
	return fmt.Sprintf("CPU of broker / load: %s, stolen by the host: %s", o.usage(), rig.Percent(o.stolen))
}
