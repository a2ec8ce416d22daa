package probe

// The report as tables, for the terminal and the page alike.

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/tool/report"
)

const blank = "-"

// terms are what a report calls the layers of its protocol.
type terms struct {
	protocol  string
	request   string // that carries a message
	wrapping  string // what the socket's bytes add to the protocol's
	transport string
	unit      string // of the transport
	header    int    // bytes for each unit
}

func termsOf(protocol string) terms {
	if protocol == nameCoAP {
		return terms{nameCoAP, "the request", "DTLS", "UDP/IP", "datagram", datagramHeader}
	}
	return terms{"MQTT", "PUBLISH", "TLS, WebSocket and reconnecting", "TCP/IP", "segment", segmentHeader}
}

func (r *Report) terms() terms { return termsOf(r.Protocol) }

// column is a heading, and a row's cell under it.
type column struct {
	head string
	cell func(Result) string
}

func tabulate(rows []Result, columns ...column) *report.Table {
	table := &report.Table{Head: []string{"Setting", "Size"}}
	for _, c := range columns {
		table.Head = append(table.Head, c.head)
	}
	for _, row := range rows {
		cells := []string{row.Name, report.Count(row.Size)}
		for _, c := range columns {
			cells = append(cells, c.cell(row))
		}
		table.Rows = append(table.Rows, cells)
	}
	return table
}

func measured(head string, value func(Result) float64) column {
	return column{head, func(r Result) string { return figure(value(r)) }}
}

func whole(head string, value func(Result) int) column {
	return column{head, func(r Result) string { return report.Count(value(r)) }}
}

func optional(head string, value func(Result) *float64) column {
	return column{head, func(r Result) string {
		if v := value(r); v != nil {
			return figure(*v)
		}
		return blank
	}}
}

func delays(head string, value func(Result) *Delays) column {
	return column{head, func(r Result) string {
		if d := value(r); d != nil {
			return figure(d.P50) + " / " + figure(d.P99)
		}
		return blank
	}}
}

func share(head string, value func(Result) (int, Interval)) column {
	return column{head, func(r Result) string {
		n, interval := value(r)
		return fmt.Sprintf("%s (%s-%s)", report.Count(n), figure(100*interval.Low), percent(interval.High))
	}}
}

func (r *Report) protocolBytes() column {
	return measured(r.terms().protocol+" bytes", func(r Result) float64 { return r.MQTTBytes })
}

// tcpColumns are those of a report on MQTT, and none for CoAP.
func (r *Report) tcpColumns() []column {
	if r.Protocol == nameCoAP {
		return nil
	}
	return []column{segments(), retransmissions()}
}

func packets() column { return measured("Packets", func(r Result) float64 { return r.Packets }) }
func socketBytes() column {
	return measured("Socket bytes", func(r Result) float64 { return r.SocketBytes })
}
func segments() column {
	return optional("TCP segments", func(r Result) *float64 { return r.Segments })
}

func payloadShare() column {
	return column{"Payload", func(r Result) string { return percent(r.PayloadShare) }}
}

func retransmissions() column {
	return column{"Retransmitted", func(r Result) string {
		if r.Retransmissions == nil {
			return blank
		}
		return report.Count(*r.Retransmissions)
	}}
}

func ackDelays() column {
	return delays("Acknowledged", func(r Result) *Delays { return r.Acknowledgement })
}

// figure keeps three digits of a small number and all of a large one.
func figure(v float64) string {
	switch {
	case v >= 1000:
		return report.Count(int64(v + 0.5))
	case v >= 100:
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return report.Short(v)
}

func percent(share float64) string { return figure(100*share) + "%" }

func (r *Report) summary() string {
	protocol := r.Protocol
	if protocol != nameCoAP {
		protocol = "MQTT " + protocol
	}
	text := fmt.Sprintf("%s, %s, topic %q.", r.Broker, protocol, r.Topic)
	if r.Link == "" {
		return text
	}
	whose := "The " + string(r.Side) + "'s"
	if r.Side == Both {
		whose = "Each client's"
	}
	return fmt.Sprintf("%s %s link is relayed with seed %d: %s.", text, whose, r.Seed, r.Link)
}

func (r *Report) delaySection() report.Section {
	return report.Section{
		Heading: "Delay in milliseconds, p50 / p99",
		Table: tabulate(r.Results, ackDelays(),
			delays("Delivered", func(r Result) *Delays { return r.Delivery }),
			measured("Messages/s", func(r Result) float64 { return r.Rate })),
	}
}

func (r *Report) lossSection() report.Section {
	return report.Section{
		Heading: "Messages lost, repeated and out of order, with 95% intervals",
		Table: tabulate(r.Results,
			whole("Messages", func(r Result) int { return r.Count }),
			share("Lost", func(r Result) (int, Interval) { return r.Lost, r.LostInterval }),
			share("Repeated", func(r Result) (int, Interval) { return r.Repeated, r.RepeatedInterval }),
			share("Out of order", func(r Result) (int, Interval) { return r.OutOfOrder, r.OutOfOrderInterval }),
			whole("Reconnects", func(r Result) int { return r.Reconnects })),
	}
}

// remedySections set each remedy beside the plain rows that it competes with.
func (r *Report) remedySections() []report.Section {
	var sections []report.Section
	if len(r.onceRows()) > 0 {
		rows := slices.DeleteFunc(r.alternatives(), func(row Result) bool { return row.QoS == 0 })
		slices.SortStableFunc(rows, func(a, b Result) int { return cmp.Or(a.Size-b.Size, a.QoS-b.QoS) })
		sections = append(sections, report.Section{
			Heading: "Remedy: QoS 1 with $once, against QoS 2",
			Table: tabulate(rows, r.protocolBytes(), packets(), segments(), ackDelays(),
				whole("Lost", func(r Result) int { return r.Lost }),
				whole("Repeated", func(r Result) int { return r.Repeated })),
		})
	}
	if topics := slices.DeleteFunc(slices.Clone(r.Remedies), func(row Result) bool { return row.once }); len(topics) > 0 && len(r.Results) > 0 {
		short := r.Results[0]
		short.Name = "short topic"
		sections = append(sections, report.Section{
			Heading: fmt.Sprintf("Remedy: a short topic or an alias, at QoS %d", short.QoS),
			Table: tabulate(append(topics, short),
				column{"MQTT", func(r Result) string { return r.Protocol }},
				whole("Topic bytes", func(r Result) int { return r.TopicBytes }),
				r.protocolBytes(), socketBytes(), payloadShare()),
		})
	}
	return sections
}

func (r *Report) adviceSection() report.Section {
	section := report.Section{
		Heading: "Advice",
		Table:   &report.Table{Head: []string{"Setting", "Size", "MB a month", "With " + r.terms().transport + ", about", "Meets the needs"}},
	}
	for _, a := range r.Advice {
		verdict := fmt.Sprintf("At %s bytes, %s is the cheapest setting with %s.", report.Count(a.Size), a.Best, r.needs)
		if a.Best == "" {
			verdict = fmt.Sprintf("At %s bytes, no setting that was measured has %s.", report.Count(a.Size), r.needs)
		}
		section.Text = append(section.Text, verdict)
		for _, c := range a.Choices {
			meets := "yes"
			if c.Fault != "" {
				meets = "no: " + c.Fault
			}
			section.Table.Rows = append(section.Table.Rows, []string{c.Name, report.Count(a.Size), figure(c.Megabytes), figure(c.WithHeaders), meets})
		}
	}
	section.Text = append(section.Text,
		fmt.Sprintf("Megabytes are for 30 days, one message every %s from each device, and a fleet of %s.", r.needs.Every, report.Count(r.needs.Fleet)))
	return section
}

// closingSections end both forms of the report.
func (r *Report) closingSections() []report.Section {
	sections := append(r.remedySections(), r.adviceSection())
	if len(r.Notes) > 0 {
		sections = append(sections, report.Section{Heading: "Notes", Text: r.Notes})
	}
	return sections
}

// WriteText prints the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	cost := report.Section{
		Heading: "Cost of a message between publisher and broker",
		Table:   tabulate(r.Results, append([]column{r.protocolBytes(), packets(), socketBytes(), payloadShare()}, r.tcpColumns()...)...),
	}
	var text strings.Builder // cannot fail
	text.WriteString(r.summary() + "\n")
	for _, section := range append([]report.Section{cost, r.delaySection(), r.lossSection()}, r.closingSections()...) {
		text.WriteString("\n" + strings.Join(append([]string{section.Heading}, section.Text...), "\n") + "\n")
		if section.Table != nil {
			_ = section.Table.WriteText(&text)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
