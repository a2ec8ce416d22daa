package wan

// Bursts from the factory to a subscriber at each other site.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/bench/ledger"
	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	centralTitle = "Mosquitto in Amsterdam"
	ledgerTitle  = "Ledger"
	assetEvents  = "$asset/+/events"
	payloadBytes = 256
	// rest comes before each burst. After it TCP starts slowly again, and the ledger needs a tick first.
	rest = 1200 * time.Millisecond
)

func listeners() []int { return []int{warehouse, amsterdam, london, newYork, bangalore} }

// burst is a row of the table.
type burst struct {
	title  string
	size   int
	last   []time.Duration // when each listener had the last message, in the median run
	each   []time.Duration // when the last listener had the last message, in each run
	rounds rounds          // of all runs
}

// sendBursts fails if a listener misses a message, or gets one twice or out of order.
func (t *trials) sendBursts(ctx context.Context, b brokers, title string) error {
	sizes := slices.DeleteFunc(burstSizes(), func(size int) bool { return !t.Wants(burstLoad(size)) })
	if len(sizes) == 0 {
		return nil
	}
	topic, group := "burst", load.Group{Publishers: []load.Endpoint{b.client(factory, "burst")}}
	if title == ledgerTitle {
		topic, group.Compose = assetEvents, ledger.Creates("burst")
	}
	for _, site := range listeners() {
		group.Subscribers = append(group.Subscribers, b.client(site, topic))
	}
	g, err := load.Open(ctx, load.Spec{Groups: []load.Group{group}, QoS: 1, Payload: payloadBytes, Window: load.MaxWindow})
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	defer g.Close()
	for _, size := range sizes {
		row := burst{title: title, size: size}
		measure := func() error { return t.measureBurst(ctx, g, &row) }
		if title == ledgerTitle {
			err = b.countRounds(ctx, &row.rounds, measure)
		} else {
			err = measure()
		}
		if err != nil {
			return fmt.Errorf("%s, a burst of %d: %w", title, size, err)
		}
		t.bursts = append(t.bursts, row)
	}
	return nil
}

func (t *trials) measureBurst(ctx context.Context, g *load.Generator, row *burst) error {
	var runs [][]time.Duration
	for range t.Runs {
		time.Sleep(rest)
		last, err := g.Burst(ctx, row.size)
		if err != nil {
			return err
		}
		t.Logf("%-22s %7d  %s", row.title, row.size, span(slices.Max(last)))
		runs, row.each = append(runs, last), append(row.each, slices.Max(last))
	}
	row.last = rig.Median(runs, func(last []time.Duration) float64 { return slices.Max(last).Seconds() })
	return nil
}

func (t *trials) printBursts() {
	if len(t.bursts) == 0 {
		return
	}
	header := []string{"Burst", "Through"}
	for _, site := range listeners() {
		header = append(header, siteName(site))
	}
	slices.SortStableFunc(t.bursts, func(a, b burst) int { return cmp.Compare(a.size, b.size) })
	var rows [][]string
	var central burst
	for _, b := range t.bursts {
		row, ratio, failed := []string{rig.Count(float64(b.size)), b.title}, "", ""
		for _, last := range b.last {
			row = append(row, span(last))
		}
		if b.title == centralTitle {
			central = b
		} else if central.size == b.size {
			ratio = fmt.Sprintf("%.2f", slices.Max(b.last).Seconds()/slices.Max(central.last).Seconds())
		}
		if b.title == ledgerTitle {
			failed = b.rounds.String()
		}
		rows = append(rows, append(row, ratio, failed))
	}
	t.Printf("The time from the start of a burst at the factory until its last message has reached a subscriber at each site. " +
		"Every subscriber got every message, once and in order.")
	t.Table(append(header, "Slowest ÷ Mosquitto", "Failed rounds"), rows)
	if largest := t.bursts[len(t.bursts)-1]; largest.title == ledgerTitle && len(largest.each) > 1 {
		largest.printGrowth(t.Rig)
	}
}

// printGrowth shows whether bursts slow down as the ledger that they all go to grows.
func (b burst) printGrowth(r *rig.Rig) {
	var times []string
	for _, took := range b.each {
		times = append(times, fmt.Sprintf("%.1f", took.Seconds()))
	}
	r.Printf("The bursts of %s ops took %s s as the ledger grew. The last took %.2f times as long as the first.",
		rig.Count(float64(b.size)), strings.Join(times, ", "), b.each[len(b.each)-1].Seconds()/b.each[0].Seconds())
}

func span(d time.Duration) string { return rig.Count(d.Seconds()*1e3) + " ms" }
