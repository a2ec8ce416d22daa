package probe

// The report as a page, in the order of the paper's tables and its figure.

import (
	"fmt"
	"math"
	"time"

	"github.com/waybill-broker/waybill/internal/tool/report"
)

// Page lays the report out for a browser. It needs at least one result.
func (r *Report) Page() report.Page {
	loss := r.lossSection()
	loss.Text = []string{"The paper's table 3. The intervals take messages as independent; a dropped connection takes several at once, so they are on the narrow side."}
	return report.Page{
		Title:    "What each QoS level costs on this link",
		Lead:     r.summary(),
		Sections: append([]report.Section{r.packetSection(), r.overheadSection(), r.plotSection(), loss, r.socketSection()}, r.closingSections()...),
		Footer: "Measured by waybill probe at " + r.Started.Format(time.RFC3339) +
			`. The paper is "Quality Evaluation of Information Transfer in a Dispatching System Based on MQTT Architecture".`,
	}
}

func (r *Report) packetSection() report.Section {
	return report.Section{
		Heading: "Bytes and packets for each message",
		Text:    []string{"The paper's table 1: " + r.terms().request + " and its acknowledgements between publisher and broker, with any that were sent again."},
		Table:   tabulate(r.Results, r.protocolBytes(), packets()),
	}
}

func (r *Report) overheadSection() report.Section {
	chart := report.Bars{Title: "Bytes for each message", Stacked: true, Series: []report.Series{
		{Name: "Payload"}, {Name: r.terms().protocol}, {Name: r.terms().wrapping}, {Name: r.terms().transport + " headers, estimated"},
	}}
	for _, row := range r.Results {
		chart.Labels = append(chart.Labels, fmt.Sprintf("%s, %s bytes", row.Name, report.Count(row.Size)))
		below := 0.0
		for i, total := range []float64{float64(row.Size), row.MQTTBytes, row.SocketBytes, row.withHeaders()} {
			total = max(total, below)
			chart.Series[i].Values, below = append(chart.Series[i].Values, total-below), total
		}
	}
	return report.Section{
		Heading: "Payload and overhead",
		Text:    []string{"The paper's table 2, as shares of the bytes on the socket."},
		Charts:  []report.Chart{chart},
		Table:   tabulate(r.Results, payloadShare(), column{"Overhead", func(r Result) string { return percent(1 - r.PayloadShare) }}),
	}
}

func (r *Report) plotSection() report.Section {
	section := r.delaySection()
	section.Text = []string{"The paper's figure 2. An exchange ends with its last acknowledgement or, at QoS 0, with the delivery. A gap is a lost message."}
	size := r.Results[0].Size
	exchange := report.Lines{Title: fmt.Sprintf("Milliseconds until the exchange ends, at %s bytes", report.Count(size)), Across: "Message"}
	delivery := report.Lines{Title: fmt.Sprintf("Milliseconds until delivery, at %s bytes", report.Count(size)), Across: "Message"}
	for _, row := range r.Results {
		if row.Size != size {
			continue
		}
		ended, delivered := report.Series{Name: row.Name}, report.Series{Name: row.Name}
		for _, m := range row.plotted {
			arrival := plotted(m.delivered, m.copies > 0)
			end := plotted(m.acknowledged, m.acknowledged > 0)
			if row.QoS == 0 {
				end = arrival
			}
			ended.Values, delivered.Values = append(ended.Values, end), append(delivered.Values, arrival)
		}
		exchange.Series, delivery.Series = append(exchange.Series, ended), append(delivery.Series, delivered)
	}
	section.Charts = []report.Chart{exchange, delivery}
	return section
}

func plotted(d time.Duration, happened bool) float64 {
	if !happened {
		return math.NaN()
	}
	return milliseconds(d)
}

func (r *Report) socketSection() report.Section {
	terms := r.terms()
	columns := append([]column{socketBytes(), measured("With "+terms.transport+", about", Result.withHeaders)}, r.tcpColumns()...)
	return report.Section{
		Heading: "Data that each message consumes",
		Text: []string{fmt.Sprintf("The paper's table 4. Socket bytes include %s. The estimate adds %d bytes of headers "+
			"for each %s. Retransmissions and the first connection are totals for the row.", terms.wrapping, terms.header, terms.unit)},
		Table: tabulate(r.Results, append(columns, whole("Bytes to connect", func(r Result) int { return int(r.ConnectBytes) }))...),
	}
}
