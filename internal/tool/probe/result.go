package probe

import (
	"math"
	"slices"
	"time"
)

// Report is all that one run measured.
type Report struct {
	Broker   string    `json:"broker"`
	Protocol string    `json:"protocol"`
	Topic    string    `json:"topic"`
	Link     string    `json:"link"` // the relay's settings; empty if there was none
	Side     Side      `json:"side"`
	Seed     uint64    `json:"seed"`
	Started  time.Time `json:"started"`
	Partial  bool      `json:"partial"` // the run was interrupted, or failed on the way

	Results  []Result `json:"results"`  // one for each QoS and size
	Remedies []Result `json:"remedies"` // settings to compare with those
	Advice   []Advice `json:"advice"`   // one for each size
	Notes    []string `json:"notes"`

	needs Needs
}

// Result is one row. Costs are those between publisher and broker, in both directions, for each message that was sent.
type Result struct {
	Name       string `json:"name"`
	Protocol   string `json:"protocol"`
	QoS        int    `json:"qos"`
	Size       int    `json:"size"`
	TopicBytes int    `json:"topic_bytes"`

	Count int     `json:"count"`
	Sent  int     `json:"sent"` // less than Count by the QoS 0 messages that found the publisher offline
	Rate  float64 `json:"rate"` // reached, in messages a second

	MQTTBytes       float64  `json:"mqtt_bytes"` // of PUBLISH, or CoAP's request, and its acknowledgements, resent ones included
	Packets         float64  `json:"packets"`
	SocketBytes     float64  `json:"socket_bytes"`  // adds TLS, WebSocket, pings and reconnecting
	PayloadShare    float64  `json:"payload_share"` // of SocketBytes, from 0 to 1
	Segments        *float64 `json:"tcp_segments"`
	Retransmissions *int64   `json:"tcp_retransmissions"` // in the whole row, by the publisher
	ConnectBytes    int64    `json:"connect_bytes"`       // on the socket before the first message, counted in none of the above
	Reconnects      int      `json:"reconnects"`          // of both clients

	Acknowledgement *Delays `json:"ack_ms"` // until PUBACK or PUBCOMP
	Delivery        *Delays `json:"delivery_ms"`

	Lost               int      `json:"lost"`
	Repeated           int      `json:"repeated"` // messages that arrived more than once
	OutOfOrder         int      `json:"out_of_order"`
	LostInterval       Interval `json:"lost_interval"`
	RepeatedInterval   Interval `json:"repeated_interval"`
	OutOfOrderInterval Interval `json:"out_of_order_interval"`

	once    bool
	plotted []fate // the first messages
}

// Delays are in milliseconds from the moment of publishing.
type Delays struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
}

// Interval holds a true share, from 0 to 1, with 95% confidence.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

const maxPlotted = 300

// result sums a row up. It is not ok if no message was sent whose fate is known.
func (m *measurement) result() (r Result, ok bool) {
	s, messages := m.setting, m.tally.messages
	if !m.settled {
		messages = messages[:m.tally.highest] // Those after it are not lost, only on their way.
	}
	r = summarise(messages)
	if r.Sent == 0 {
		return r, false
	}
	r.Name, r.Protocol, r.QoS, r.Size, r.TopicBytes, r.once = s.name, s.protocol.String(), int(s.qos), s.size, len(s.topic), s.once
	if m.options.Broker.IsCoAP() {
		r.Protocol = nameCoAP
	}
	r.ConnectBytes, r.Reconnects = m.opening.Bytes, m.pair.reconnects()

	// The socket cannot tell messages apart, so its totals are shared among all that were sent.
	used, sent := m.closing.Since(m.opening), float64(summarise(m.tally.messages).Sent)
	r.SocketBytes = float64(used.Bytes) / sent
	r.PayloadShare = float64(s.size) / r.SocketBytes
	if used.HasSegments {
		r.Segments, r.Retransmissions = new(float64(used.Segments)/sent), &used.Retransmissions
	}
	return r, true
}

// summarise fills in all that follows from the messages alone.
func summarise(messages []fate) Result {
	r := Result{Count: len(messages), plotted: slices.Clone(messages[:min(len(messages), maxPlotted)])}
	var bytes, packets int
	var acknowledgements, deliveries []time.Duration
	for _, m := range messages {
		if bytes, packets = bytes+m.bytes, packets+m.packets; m.packets > 0 {
			r.Sent++
		}
		if m.acknowledged > 0 {
			acknowledgements = append(acknowledgements, m.acknowledged)
		}
		if m.copies > 0 {
			deliveries = append(deliveries, m.delivered)
		}
		if m.copies > 1 {
			r.Repeated++
		}
		if m.late {
			r.OutOfOrder++
		}
	}
	if r.Sent == 0 {
		return r
	}
	r.MQTTBytes, r.Packets = float64(bytes)/float64(r.Sent), float64(packets)/float64(r.Sent)
	r.Acknowledgement, r.Delivery, r.Lost = percentiles(acknowledgements), percentiles(deliveries), r.Count-len(deliveries)
	r.LostInterval, r.RepeatedInterval, r.OutOfOrderInterval = wilson(r.Lost, r.Count), wilson(r.Repeated, r.Count), wilson(r.OutOfOrder, r.Count)
	if span := messages[r.Count-1].published.Sub(messages[0].published); span > 0 {
		r.Rate = float64(r.Count-1) / span.Seconds()
	}
	return r
}

// percentiles takes the nearest rank. It sorts delays, and returns nil if there are none.
func percentiles(delays []time.Duration) *Delays {
	if len(delays) == 0 {
		return nil
	}
	slices.Sort(delays)
	rank := func(percent int) float64 { return milliseconds(delays[(len(delays)*percent+99)/100-1]) }
	return &Delays{P50: rank(50), P99: rank(99)}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// wilson is the score interval, which unlike the usual one is still sound when nothing was seen.
func wilson(seen, of int) Interval {
	const z = 1.959964
	k, n := float64(seen), float64(of)
	centre, spread := (k+z*z/2)/(n+z*z), z/(n+z*z)*math.Sqrt(k*(n-k)/n+z*z/4)
	round := func(share float64) float64 { return math.Abs(math.Round(share*1e6) / 1e6) }
	return Interval{Low: round(centre - spread), High: round(centre + spread)}
}
