package node

// This file measures how long messages take to reach their subscribers, on a sample of them.

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	// delaySampleInterval is the least time between two messages that are followed.
	delaySampleInterval = 20 * time.Millisecond
	// A followed message is given up when another takes its slot, on average after 80 s at the earliest.
	delaySlots = 4096
)

// delaySampler observes the broker. For a message that is not followed it makes a comparison or two, and nothing else.
type delaySampler struct {
	lastSample atomic.Int64              // in mqtt.Millis
	followed   [delaySlots]atomic.Uint64 // by slot, the keys of message ids; it is apart from the times, to stay in the cache
	published  [delaySlots]atomic.Pointer[time.Time]
	histogram  prometheus.Histogram
}

func newDelaySampler() *delaySampler {
	return &delaySampler{histogram: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "waybill_delivery_delay_seconds",
		Help:    "The latency from receiving a message to its acknowledgement by a subscriber, for a sample of those at QoS 1 and 2.",
		Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 60, 600},
	})}
}

func (n *Node) addDelaySampler(hooks *broker.Hooks) {
	sampler := newDelaySampler()
	hooks.Observers = append(hooks.Observers, sampler)
	n.metrics.MustRegister(sampler.histogram)
}

// slotOf gives consecutive messages of one node consecutive slots.
func slotOf(id mqtt.MessageID) (key, slot uint64) {
	key = id.Run + id.N
	return key, key % delaySlots
}

func (d *delaySampler) Observe(a *mqtt.Action) {
	switch a.Kind {
	case mqtt.Publish:
		// A clock that was set back makes the unsigned difference large, so sampling goes on.
		if a.QoS > 0 && len(a.Recipients) > 0 && uint64(int64(a.Time)-d.lastSample.Load()) >= uint64(delaySampleInterval.Milliseconds()) {
			key, slot := slotOf(a.Message.ID)
			d.lastSample.Store(int64(a.Time))
			d.published[slot].Store(new(time.Now()))
			d.followed[slot].Store(key)
		}
	case mqtt.Progress:
		key, slot := slotOf(a.Message.ID)
		if d.followed[slot].Load() == key && key != 0 && a.Recipients[0].Outcome == mqtt.Acknowledged {
			d.histogram.Observe(time.Since(*d.published[slot].Load()).Seconds())
		}
	}
}
