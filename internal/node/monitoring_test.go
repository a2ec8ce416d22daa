package node

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func TestLoadAveragesApproachTheRatePerMinute(t *testing.T) {
	var load loadAverage
	for tick := range uint64(6) {
		load.update(100*(tick+1), 10*time.Second)
	}
	assert.Equal(t, fmt.Sprintf("%.0f", load.perMinute), "[379 109 39]") // 600 × (1 − e^(−1/window))
}

// deliverySteps are what the broker reports of one message at QoS 1.
func deliverySteps() (m *mqtt.Message, published, acknowledged *mqtt.Action) {
	m = &mqtt.Message{ID: mqtt.MessageID{Run: 77}}
	return m, &mqtt.Action{Kind: mqtt.Publish, QoS: 1, Time: 1000, Message: m, Recipients: []mqtt.Recipient{{Outcome: mqtt.Sent}}},
		&mqtt.Action{Kind: mqtt.Progress, Message: m, Recipients: []mqtt.Recipient{{Outcome: mqtt.Acknowledged}}}
}

func TestTheDelayOfOneMessageIsMeasuredInEachInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sampler := newDelaySampler()
		m, published, acknowledged := deliverySteps()
		for range 100 {
			m.ID.N++
			published.Time += 5
			sampler.Observe(published)
			time.Sleep(2 * time.Second)
			sampler.Observe(acknowledged)
		}
		var measured dto.Metric
		assert.NoError(t, sampler.histogram.Write(&measured))
		assert.Equal(t, measured.GetHistogram().GetSampleCount(), 25)
		assert.Equal(t, measured.GetHistogram().GetSampleSum(), 50)
	})
}

// BenchmarkDelaySampler is the cost for one message and its acknowledgement, at a million messages a second.
func BenchmarkDelaySampler(b *testing.B) {
	sampler := newDelaySampler()
	m, published, acknowledged := deliverySteps()
	for b.Loop() {
		m.ID.N++
		published.Time = mqtt.Millis(m.ID.N / 1000)
		sampler.Observe(published)
		sampler.Observe(acknowledged)
	}
}
