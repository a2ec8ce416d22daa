package audit

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// BenchmarkObserve times one message from Observe to the disk. With -cpu 1, that includes all the background work.
func BenchmarkObserve(b *testing.B) {
	for _, load := range []struct {
		name                          string
		publishers, burst, recipients int
		qos                           byte
	}{{"pairs0", 10, 64, 1, 0}, {"pairs1", 10, 64, 1, 1}, {"fanout", 1, 64, 100, 0}, {"fanin", 1000, 1, 1, 1}} {
		b.Run(load.name, func(b *testing.B) {
			s, err := store.Open(b.TempDir(), store.Options{LargeValues: true})
			assert.NoError(b, err)
			r, err := Open(Options{Store: s, Node: "n1", Key: assert.Key(1)})
			assert.NoError(b, err)
			m := &mqtt.Message{ID: mqtt.MessageID{Run: 1}, Payload: make([]byte, 64)}
			publishes, acks := make([]mqtt.Action, load.publishers), make([]mqtt.Action, load.publishers)
			for i := range publishes {
				a := mqtt.Action{Kind: mqtt.Publish, Client: &mqtt.Client{ID: fmt.Sprint("pub", i)}, Topic: fmt.Sprint("bench/", i), QoS: load.qos, Message: m}
				for j := range load.recipients {
					a.Recipients = append(a.Recipients, mqtt.Recipient{Client: &mqtt.Client{ID: fmt.Sprint("sub", i, j)}, Outcome: mqtt.Sent, QoS: load.qos})
				}
				ack := mqtt.Recipient{Client: a.Recipients[0].Client, Outcome: mqtt.Acknowledged, QoS: 1}
				publishes[i], acks[i] = a, mqtt.Action{Kind: mqtt.Progress, Client: ack.Client, Message: m, Recipients: []mqtt.Recipient{ack}}
			}
			burst := func(a *mqtt.Action, first int) {
				a.Time = 1_700_000_000_000 + mqtt.Millis(first/1000)
				for n := first; n < first+load.burst; n++ {
					m.ID.N = uint64(n)
					binary.BigEndian.PutUint64(m.Payload, m.ID.N)
					r.Observe(a)
				}
			}
			b.ReportAllocs()
			b.ResetTimer()
			for n, turn := 0, 0; n < b.N; n, turn = n+load.burst, (turn+1)%load.publishers {
				if burst(&publishes[turn], n); load.qos > 0 {
					burst(&acks[turn], n)
				}
				r.Throttle()
			}
			assert.NoError(b, r.Close())
			b.ReportMetric(float64(r.Size())/float64(b.N), "stored-B/op")
			assert.NoError(b, s.Close())
		})
	}
}
