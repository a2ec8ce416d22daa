// Package mesh is the suite that sets two Waybill nodes beside two bridged Mosquittos.
package mesh

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const pairs = 10

// row is a load from the clients of one broker to those of another.
type row struct {
	name, title, target string
	spec                load.Spec // without its groups
}

func rows() []row {
	return []row{
		{"link1", "10 pairs, QoS 1, a second", "at least 3", load.Spec{QoS: 1}},
		{"linkdurable", "The same to persistent sessions", "", load.Spec{QoS: 1, Persistent: true}},
		{"link0", "10 pairs, QoS 0, a second", "", load.Spec{}},
		{"linkdelay", "One QoS 0 message at a time, p50", "at most 2", load.Spec{Window: 1, Timed: true}},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	suite := rig.Suite{Name: "mesh", Run: run}
	for _, row := range rows() {
		suite.Loads = append(suite.Loads, row.name)
	}
	suite.Loads = append(suite.Loads, "reconnect", "outbox", "outbox4")
	return suite
}

// contender is a pair of brokers, the first of which passes messages to the second.
type contender struct {
	title string
	start func(ctx context.Context, dir string) (rig.Network, error)
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Mesh")
	r.Printf("Publishers on one broker and subscribers on another, on loopback, with %d-byte payloads and nothing pinned. Waybill's nodes "+
		"belong to two members; they encrypt the link, and sign and sync QoS 1 at both ends. Mosquitto's bridge does none of that.",
		load.DefaultPayload)
	contenders := []contender{waybill(r, "tcp"), waybill(r, "quic")}
	header := []string{"Load", contenders[0].title, contenders[1].title}
	mosquitto, err := r.Broker(ctx, rig.Mosquitto)
	if err != nil {
		r.Printf("Skipped %s: %v.", rig.Mosquitto, err)
	} else if slices.Contains(r.Brokers, rig.Mosquitto) {
		contenders = append(contenders, bridge(r, mosquitto))
		header = append(header, contenders[2].title, "TCP ÷ Mosquitto", "Target")
	}
	var table [][]string
	for _, row := range rows() {
		if r.Wants(row.name) {
			line, err := row.compare(ctx, r, contenders)
			if err != nil {
				return err
			}
			table = append(table, line)
		}
	}
	if len(table) > 0 {
		r.Table(header, table)
	}
	return outages(ctx, r)
}

func waybill(r *rig.Rig, transport string) contender {
	return contender{"Waybill, " + transport, func(ctx context.Context, dir string) (rig.Network, error) {
		return r.Testnet(ctx, dir, 2, 2, nil, "mesh.transport="+transport)
	}}
}

func bridge(r *rig.Rig, mosquitto rig.Broker) contender {
	return contender{mosquitto.Title + ", bridged", func(ctx context.Context, dir string) (rig.Network, error) {
		to, err := mosquitto.Start(ctx, dir, nil)
		if err != nil {
			return nil, err
		}
		var from *rig.Server
		bridged, err := r.BridgedMosquitto(ctx, to)
		if err == nil {
			if dir, err = os.MkdirTemp(dir, ""); err == nil {
				from, err = bridged.Start(ctx, dir, nil)
			}
		}
		if err != nil {
			to.Stop()
			return nil, err
		}
		return rig.Network{from, to}, nil
	}}
}

// compare returns a line of the table. The contenders take turns, so that a slow spell of the machine falls on all.
func (w row) compare(ctx context.Context, r *rig.Rig, contenders []contender) ([]string, error) {
	runs := make([][]float64, len(contenders))
	for range r.Runs {
		for i, c := range contenders {
			figure, err := w.runOnce(ctx, r, c)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", w.name, c.title, err)
			}
			runs[i] = append(runs[i], figure)
		}
	}
	line, medians := []string{w.title}, make([]float64, len(runs))
	for i := range runs {
		medians[i] = rig.Median(runs[i], func(figure float64) float64 { return figure })
		line = append(line, w.text(medians[i]))
	}
	if len(medians) == 3 {
		line = append(line, fmt.Sprintf("%.1f", medians[0]/medians[2]), w.target)
	}
	return line, nil
}

func (w row) text(figure float64) string {
	if w.spec.Timed {
		return rig.Delay(time.Duration(figure))
	}
	return rig.Count(figure)
}

func (w row) runOnce(ctx context.Context, r *rig.Rig, c contender) (float64, error) {
	dir, err := r.Dir()
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	brokers, err := c.start(ctx, dir)
	if err != nil {
		return 0, err
	}
	defer brokers.Stop()
	spec := w.spec
	if spec.Groups = load.Pairs(brokers[0].MQTT, brokers[1].MQTT, pairs); spec.Timed {
		spec.Groups = spec.Groups[:1]
	}
	sample, err := r.Measure(ctx, spec, nil, brokers...)
	figure := sample.Rate()
	if spec.Timed {
		figure = float64(sample.P50)
	}
	r.Logf("%-11s %-26s %10s  brokers %s, load %s", w.name, c.title, w.text(figure), rig.Percent(sample.ServerCPU), rig.Percent(sample.LoadCPU))
	return figure, err
}
