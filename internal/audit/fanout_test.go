package audit

import (
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func offlineSessions(n int) []mqtt.Recipient {
	to := make([]mqtt.Recipient, n)
	for i := range to {
		to[i] = mqtt.Recipient{Client: &mqtt.Client{ID: fmt.Sprintf("device-%06d", i)}, Outcome: mqtt.Queued, QoS: 1}
	}
	return to
}

func TestALargeAudienceIsStoredOnceInABlock(t *testing.T) {
	for _, sessions := range []int{20_000, 40_000, 160_000} {
		b := trail.NewBuilder(new(trail.DigestKey))
		a := mqtt.Action{Kind: mqtt.Publish, Topic: "t", Message: &mqtt.Message{ID: mqtt.MessageID{Run: 1}}, Recipients: offlineSessions(sessions)}
		for range 20 {
			a.Message.ID.N++
			b.Add(&a)
			assert.Equal(t, b.Full(), false)
		}
		for i := 0; !b.Full(); i++ { // Audiences that differ do fill it.
			a.Recipients[i].Outcome = mqtt.Sent
			b.Add(&a)
			assert.Equal(t, i < 8, true)
		}
	}
}

func TestNewsReachesEachOfManyRecipients(t *testing.T) {
	const sessions = 40_000
	r, to := newRig(t), offlineSessions(sessions)
	id := r.publish(nil, "t", append(to, mqtt.Recipient{Group: "g/t", Outcome: mqtt.Queued, QoS: 1})...)
	for i, recipient := range to[1:] {
		if i%100 == 0 {
			r.see(mqtt.Action{Kind: mqtt.SessionEnd, Client: recipient.Client, Discarded: 1})
			continue
		}
		for _, recipient.Outcome = range []mqtt.Outcome{mqtt.Sent, mqtt.Acknowledged} {
			r.progress(id, recipient)
		}
	}
	first, second := &mqtt.Client{ID: "first"}, &mqtt.Client{ID: "second"}
	r.progress(id, mqtt.Recipient{Client: first, Group: "g/t", Outcome: mqtt.Sent, QoS: 1})
	r.progress(id, mqtt.Recipient{Client: second, Group: "g/t", Outcome: mqtt.Sent, QoS: 1})
	r.progress(id, mqtt.Recipient{Client: second, Outcome: mqtt.Acknowledged, QoS: 1})

	counts := map[string]int{}
	for _, got := range r.records(query.Filter{Message: id})[0].Recipients {
		counts[fmt.Sprint(got.Outcome, " ", got.Reason)]++
	}
	assert.DeepEqual(t, counts, map[string]int{"queued ": 1, "dropped session_ended": 400, "dropped handed_over": 1, "acknowledged ": sessions - 400})
}

// BenchmarkLargeAudience times one message to many offline sessions, from Observe to the disk.
func BenchmarkLargeAudience(b *testing.B) {
	for _, sessions := range []int{20_000, 40_000, 80_000} {
		b.Run(fmt.Sprint(sessions), func(b *testing.B) {
			r, to := newRig(b), offlineSessions(sessions)
			b.ResetTimer()
			for range b.N {
				r.publish(nil, "t", to...)
				r.Throttle()
			}
			r.flush()
			b.ReportMetric(float64(r.Size())/float64(b.N), "stored-B/op")
		})
	}
}
