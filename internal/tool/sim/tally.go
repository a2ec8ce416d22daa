package sim

import (
	"math"

	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

// maxLatency is more than any trip takes, in milliseconds: four hops to the far side of the Earth.
const maxLatency = 2048

// tally counts messages between brokers, and deliveries.
type tally struct {
	events, subscriptions, locations, excess int64
	deliveries                               [maxLatency]int64 // by latency
}

func (t *tally) add(u *tally) {
	t.events += u.events
	t.subscriptions += u.subscriptions
	t.locations += u.locations
	t.excess += u.excess
	for ms, n := range &u.deliveries {
		t.deliveries[ms] += n
	}
}

func (t *tally) summary(name string) Strategy {
	s := Strategy{
		Name: name, Messages: t.events + t.subscriptions, EventMessages: t.events,
		SubscriptionMessages: t.subscriptions, LocationMessages: t.locations, ExcessMessages: t.excess,
	}
	var total, quicker int64
	for ms, n := range &t.deliveries {
		s.Deliveries += n
		total += n * int64(ms)
	}
	for ms := 0; quicker*100 < s.Deliveries*99; ms++ {
		quicker, s.P99Latency = quicker+t.deliveries[ms], float64(ms)
	}
	s.MeanLatency = math.Round(float64(total)/float64(max(s.Deliveries, 1))*1000) / 1000
	return s
}

// trip is the way of one event from broker to broker.
type trip struct {
	delays [][]int32
	stops  []stop // the first is the publisher's broker
}

// origin is the index of a trip's first stop.
const origin = 0

type stop struct {
	from     int // an earlier stop
	broker   int32
	at       int32 // milliseconds after it was published
	delivers bool  // the broker hands the event to its subscribers; if it gets several copies, the first counts
	useful   bool
}

func (t *trip) start(broker int32) {
	t.stops = append(t.stops[:0], stop{broker: broker, at: world.ClientDelay, delivers: true, useful: true})
}

// send is one message, and returns the stop at which it arrives. A broker sends itself none.
func (t *trip) send(from int, to int32) int {
	last := &t.stops[from]
	if last.broker == to {
		return from
	}
	t.stops = append(t.stops, stop{from: from, broker: to, at: last.at + t.delays[last.broker][to], delivers: true})
	return len(t.stops) - 1
}

// count takes a finished trip.
func (t *tally) count(trip *trip, e event) {
	t.events += int64(len(trip.stops) - 1)
	t.excess += int64(len(trip.stops) - 1)
	for _, a := range e.audience {
		var first *stop
		for i := range trip.stops {
			if s := &trip.stops[i]; s.broker == a.broker && s.delivers && (first == nil || s.at < first.at) {
				first = s
			}
		}
		if first == nil {
			continue
		}
		t.deliveries[first.at+world.ClientDelay] += int64(a.subscribers)
		for s := first; !s.useful; s = &trip.stops[s.from] {
			s.useful = true
			t.excess--
		}
	}
}
