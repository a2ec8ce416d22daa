package audit

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/internal/audit"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// The trail that is searched: devices take turns to publish at QoS 1 to one collector, and visitors come once.
const (
	devices         = 1000
	messagesPerMs   = 10
	visitorInterval = 1000 // messages
	firstTime       = mqtt.Millis(1_700_000_000_000)
	runID           = 1
	samples         = 101
)

type question struct {
	title  string
	filter func(message int) query.Filter
	want   int
}

func timeOf(message int) mqtt.Millis { return firstTime + mqtt.Millis(message/messagesPerMs) }

func visitor(message int) string { return fmt.Sprint("visitor", message/visitorInterval) }

func questions() []question {
	return []question{
		{"By message", func(n int) query.Filter { return query.Filter{Message: mqtt.MessageID{Run: runID, N: uint64(n)}} }, 1},
		{"By client", func(n int) query.Filter { return query.Filter{Client: visitor(n)} }, 1},
		{"By time", func(n int) query.Filter { return query.Filter{Since: timeOf(n).Time(), Until: timeOf(n).Time()} }, messagesPerMs},
	}
}

func queries(ctx context.Context, r *rig.Rig) error {
	var small, large []time.Duration
	if err := errors.Join(timeQueries(ctx, r, 1_000_000, &small), timeQueries(ctx, r, 10_000_000, &large)); err != nil {
		return err
	}
	var rows [][]string
	for i, q := range questions() {
		rows = append(rows, []string{q.title, rig.Delay(small[i]), rig.Delay(large[i]), fmt.Sprintf("%.2f", float64(large[i])/float64(small[i]))})
	}
	r.Printf("The median of %d queries at random places in a trail of publishes, each with its acknowledgement, from %s devices. "+
		"The target is at most twice as long in ten times the trail.", samples, rig.Count(devices))
	r.Table([]string{"Query", "1,000,000 publishes", "10,000,000", "Ratio"}, rows)
	return nil
}

// withTrail writes a trail into dir, and keeps it open for use.
func withTrail(ctx context.Context, dir string, messages int, use func(*audit.Recorder) error) (err error) {
	s, err := store.Open(dir, store.Options{LargeValues: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	recorder, err := audit.Open(audit.Options{
		Store: s, Node: "n1", Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), Now: (firstTime - 1).Time,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, recorder.Close()) }()
	fill(recorder, messages)
	if err := recorder.Flush(ctx); err != nil {
		return err
	}
	return use(recorder)
}

// timeQueries sets medians to the time of each question in a trail of that length.
func timeQueries(ctx context.Context, r *rig.Rig, messages int, medians *[]time.Duration) error {
	dir, err := r.Dir()
	if err != nil {
		return err
	}
	return withTrail(ctx, dir, messages, func(recorder *audit.Recorder) (err error) {
		random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // The places must be the same in each run.
		for _, q := range questions() {
			times := make([]time.Duration, samples)
			for i := range times {
				if times[i], err = ask(ctx, recorder, q, random.IntN(messages)); err != nil {
					return err
				}
			}
			*medians = append(*medians, rig.Median(times, time.Duration.Seconds))
		}
		return nil
	})
}

func fill(recorder *audit.Recorder, messages int) {
	clients, topics := make([]*mqtt.Client, devices), make([]string, devices)
	for i := range clients {
		clients[i], topics[i] = &mqtt.Client{ID: fmt.Sprint("device", i)}, fmt.Sprint("readings/", i)
	}
	m, collector := &mqtt.Message{Payload: make([]byte, load.DefaultPayload)}, &mqtt.Client{ID: "collector"}
	publish := mqtt.Action{Kind: mqtt.Publish, QoS: 1, Message: m, Recipients: []mqtt.Recipient{{Client: collector, Outcome: mqtt.Sent, QoS: 1}}}
	ack := mqtt.Action{Kind: mqtt.Progress, Client: collector, Message: m, Recipients: []mqtt.Recipient{{Client: collector, Outcome: mqtt.Acknowledged, QoS: 1}}}
	for n := range messages {
		m.ID, publish.Time, ack.Time = mqtt.MessageID{Run: runID, N: uint64(n)}, timeOf(n), timeOf(n)
		if publish.Client, publish.Topic = clients[n%devices], topics[n%devices]; n%visitorInterval == 0 {
			publish.Client = &mqtt.Client{ID: visitor(n)}
		}
		recorder.Observe(&publish)
		recorder.Observe(&ack)
		recorder.Throttle()
	}
}

func ask(ctx context.Context, source query.Source, q question, message int) (time.Duration, error) {
	start, found := time.Now(), 0
	for record, err := range query.Records(ctx, source, q.filter(message)) {
		if err != nil {
			return 0, err
		}
		if record.Recipients[0].Settled() {
			found++
		}
	}
	if found != q.want {
		return 0, fmt.Errorf("%s found %d acknowledged messages, not %d", q.title, found, q.want)
	}
	return time.Since(start), nil
}
