package wan

// Loads that last: what the windows let through on the longest link, and what a validator that is down costs.

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/bench/ledger"
	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

// warmUp lets TCP's and QUIC's windows grow, and the consensus timeouts adapt.
const warmUp = 3 * time.Second

// steady runs a load for as long as all the runs together.
func (t *trials) steady(ctx context.Context, spec load.Spec, around func(run func() error) error) (result load.Result, err error) {
	g, err := load.Open(ctx, spec)
	if err != nil {
		return result, err
	}
	defer g.Close()
	if _, err := g.Run(ctx, warmUp); err != nil {
		return result, err
	}
	err = around(func() (err error) {
		result, err = g.Run(ctx, time.Duration(t.Runs)*t.Duration)
		return err
	})
	if err == nil {
		_, err = g.Burst(ctx, 0) // What is on its way is counted too, and does not reach the next load.
	}
	return result, err
}

// stream fills the link with large messages, and then with the smallest entries that a log can have.
func (t *trials) stream(ctx context.Context, b brokers, title string) error {
	if !t.Wants(streamLoad) {
		return nil
	}
	row := []string{title}
	for i, spec := range []load.Spec{{Payload: 4 << 10, Window: 8192}, {Window: load.MaxWindow, Lockstep: true}} {
		// On one topic, the test of the path could pass by the last load's interest, just before that is withdrawn.
		topic := fmt.Sprint("stream", i)
		spec.QoS, spec.Groups = 1, []load.Group{{
			Publishers: []load.Endpoint{b.client(newYork, topic)}, Subscribers: []load.Endpoint{b.client(bangalore, topic)},
		}}
		result, err := t.steady(ctx, spec, func(run func() error) error { return run() })
		if err != nil {
			return fmt.Errorf("%s, a stream: %w", title, err)
		}
		row = append(row, rig.Count(result.Rate()))
	}
	t.Logf("%q", row)
	t.streams = append(t.streams, row)
	return nil
}

// quiet ends with London down, so that every block needs the votes of New York and Bangalore.
func (t *trials) quiet(ctx context.Context, b brokers) error {
	if !t.Wants(roundsLoad) {
		return nil
	}
	for i, title := range []string{"All four validators up", "London down"} {
		if i > 0 {
			b.Network[london].Kill()
		}
		var count rounds
		result, err := t.steady(ctx, load.Spec{QoS: 1, Window: 1, Timed: true, Groups: []load.Group{{
			Publishers: []load.Endpoint{b.client(factory)}, Subscribers: []load.Endpoint{b.client(warehouse, assetEvents)},
			Compose: ledger.Creates(fmt.Sprint("quiet", i)),
		}}}, func(run func() error) error { return b.countRounds(ctx, &count, run) })
		if err != nil {
			return fmt.Errorf("%s: %w", title, err)
		}
		t.quiets = append(t.quiets, []string{title, span(result.P50), span(result.P99), count.String()})
	}
	return nil
}
