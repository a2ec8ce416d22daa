package probe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	month = 30 * 24 * time.Hour

	// segmentHeader is the bytes of IPv4 and TCP with timestamps. A carrier bills them, but no socket shows them.
	segmentHeader = 52
	// datagramHeader is those of IPv4 and UDP.
	datagramHeader = 28
)

// Needs are what the user asks of a setting, and the traffic to price.
type Needs struct {
	MaxLoss   float64       // percent
	MaxDelay  time.Duration // to delivery, at p99; 0 is any
	NoRepeats bool
	Fleet     int           // devices
	Every     time.Duration // between the messages of each
}

func (n Needs) check() error {
	switch {
	case !(n.MaxLoss >= 0 && n.MaxLoss <= 100):
		return errors.New("--max-loss must be from 0 to 100 percent")
	case n.MaxDelay < 0:
		return errors.New("--max-delay must not be negative")
	case n.Fleet < 1 || n.Every <= 0:
		return errors.New("--fleet and --every must be above zero")
	}
	return nil
}

func (n Needs) String() string {
	text := "no loss"
	if n.MaxLoss > 0 {
		text = fmt.Sprintf("at most %g%% lost", n.MaxLoss)
	}
	if n.NoRepeats {
		text += " and no repeats"
	}
	if n.MaxDelay > 0 {
		text += fmt.Sprintf(" and 99%% delivered within %s", n.MaxDelay)
	}
	return text
}

// Advice weighs the settings that were measured at one size.
type Advice struct {
	Size    int      `json:"size"`
	Best    string   `json:"best"`    // the name of the cheapest choice that meets the needs; empty if none does
	Choices []Choice `json:"choices"` // the cheapest first
}

// Choice is one setting's cost for the whole fleet in 30 days, in millions of bytes.
type Choice struct {
	Name        string  `json:"name"`
	Megabytes   float64 `json:"megabytes_a_month"`      // on the socket
	WithHeaders float64 `json:"with_headers_megabytes"` // an estimate of what a carrier bills
	Fault       string  `json:"fault"`                  // the need that it misses; empty if it meets them all
}

// advise takes the rows that are alternatives to each other.
func advise(needs Needs, rows []Result) []Advice {
	all := []Advice{}
	for _, row := range rows {
		i := slices.IndexFunc(all, func(a Advice) bool { return a.Size == row.Size })
		if i < 0 {
			i, all = len(all), append(all, Advice{Size: row.Size})
		}
		all[i].Choices = append(all[i].Choices, needs.weigh(row))
	}
	for i, a := range all {
		slices.SortStableFunc(a.Choices, func(a, b Choice) int { return cmp.Compare(a.WithHeaders, b.WithHeaders) })
		if best := slices.IndexFunc(a.Choices, func(c Choice) bool { return c.Fault == "" }); best >= 0 {
			all[i].Best = a.Choices[best].Name
		}
	}
	return all
}

func (n Needs) weigh(r Result) Choice {
	millions := float64(n.Fleet) * float64(month) / float64(n.Every) / 1e6
	return Choice{Name: r.Name, Megabytes: r.SocketBytes * millions, WithHeaders: r.withHeaders() * millions, Fault: n.fault(r)}
}

// withHeaders estimates a message's bytes in IP packets. Where segments are not reported, each packet stands for one.
func (r Result) withHeaders() float64 {
	return r.SocketBytes + float64(termsOf(r.Protocol).header)*valueOr(r.Segments, r.Packets)
}

// fault trusts a promise of the protocol's that the run bore out, and otherwise only what the sample can show.
func (n Needs) fault(r Result) string {
	switch lost := 100 * float64(r.Lost) / float64(r.Count); {
	case lost > n.MaxLoss:
		return fmt.Sprintf("lost %.3g%%", lost)
	case r.QoS == 0 && n.MaxLoss == 0:
		return "may lose messages"
	case r.QoS == 0 && 100*r.LostInterval.High > n.MaxLoss:
		return fmt.Sprintf("may lose %.3g%%; raise --count", 100*r.LostInterval.High)
	case n.NoRepeats && r.Repeated > 0:
		return fmt.Sprintf("repeated %.3g%%", 100*float64(r.Repeated)/float64(r.Count))
	case n.NoRepeats && r.QoS == 1 && !r.once:
		return "may repeat messages"
	case r.Delivery == nil:
		return "delivered nothing"
	case n.MaxDelay > 0 && r.Delivery.P99 > milliseconds(n.MaxDelay):
		return fmt.Sprintf("took %s ms at p99", figure(r.Delivery.P99))
	}
	return ""
}
