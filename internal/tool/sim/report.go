package sim

import (
	"fmt"
	"io"

	"github.com/waybill-broker/waybill/internal/tool/report"
	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

const columnNotes = "Messages are events and subscriptions between brokers, as the paper counts them. " +
	"Excess is the event messages that led to no delivery."

func (r Result) setUp() string {
	return fmt.Sprintf("Scenario %s, seed %d: %s brokers and %s clients, who publish %s events in %.0f minutes.",
		r.Scenario, r.Seed, report.Count(r.Brokers), report.Count(r.Clients), report.Count(r.Events), world.Duration.Minutes())
}

func (r Result) table() *report.Table {
	t := &report.Table{Head: []string{"Strategy", "Messages", "Events", "Excess", "Locations", "With locations", "Deliveries", "Mean ms", "p99 ms"}}
	for _, s := range r.Strategies {
		t.Rows = append(t.Rows, []string{
			s.Name, report.Count(s.Messages), report.Count(s.EventMessages), report.Count(s.ExcessMessages),
			report.Count(s.LocationMessages), report.Count(s.Messages + s.LocationMessages), report.Count(s.Deliveries),
			fmt.Sprintf("%.1f", s.MeanLatency), fmt.Sprintf("%.0f", s.P99Latency),
		})
	}
	return t
}

// WriteText prints the result for a terminal.
func (r Result) WriteText(w io.Writer) error {
	if _, err := fmt.Fprintf(w, "%s\n\n", r.setUp()); err != nil {
		return err
	}
	if err := r.table().WriteText(w); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\nA node's mesh.routing can be auto, events (disgb_e), subscriptions (disgb_s) or both.\n", columnNotes)
	return err
}

func (r Result) series(name string, value func(Strategy) float64) report.Series {
	series := report.Series{Name: name}
	for _, s := range r.Strategies {
		series.Values = append(series.Values, value(s))
	}
	return series
}

// Page is the HTML report.
func (r Result) Page() report.Page {
	var names []string
	for _, s := range r.Strategies {
		names = append(names, s.Name)
	}
	messages := report.Bars{Title: "Messages between brokers (logarithmic)", Labels: names, Log: true, Series: []report.Series{
		r.series("events and subscriptions", func(s Strategy) float64 { return float64(s.Messages) }),
		r.series("with locations", func(s Strategy) float64 { return float64(s.Messages + s.LocationMessages) }),
	}}
	events := report.Bars{Title: "Event messages (logarithmic)", Labels: names, Log: true, Series: []report.Series{
		r.series("all", func(s Strategy) float64 { return float64(s.EventMessages) }),
		r.series("excess", func(s Strategy) float64 { return float64(s.ExcessMessages) }),
	}}
	latency := report.Bars{Title: "Latency from publisher to subscriber", Unit: "ms", Labels: names, Series: []report.Series{
		r.series("mean", func(s Strategy) float64 { return s.MeanLatency }),
		r.series("99th percentile", func(s Strategy) float64 { return s.P99Latency }),
	}}
	return report.Page{
		Title: "Routing strategies compared",
		Lead:  r.setUp() + " " + r.about,
		Sections: []report.Section{
			{Heading: "Results", Text: []string{columnNotes}, Table: r.table()},
			{Heading: "Messages", Charts: []report.Chart{messages, events}},
			{Heading: "Latency", Charts: []report.Chart{latency}},
			{Heading: "The strategies", Text: []string{
				"flood_e sends every event to every broker, and flood_s every subscription.",
				"disgb_e (mesh.routing: events) sends an event to the brokers whose area meets its fence. " +
					"disgb_s (subscriptions) sends a subscription and its client's location to the brokers whose area meets its fence.",
				"both sends coarse interests and no locations. An event needs a matching interest, and an area that meets its fence.",
				"auto, the default, moves each link between both and disgb_e, by the announcements and the unwanted events that it has measured.",
				"dht matches at the broker that owns the topic, gqps along the rows and columns of a grid of brokers, " +
					"and bg within groups that meet at a broker in the cloud. These pass messages through third parties, so a node does not offer them.",
			}},
		},
		Footer: "After Hasenburg and Bermbach, “DisGB: Using Geo-Context Information for Efficient Routing in Geo-Distributed Pub/Sub Systems”. " + world.Credit,
	}
}
