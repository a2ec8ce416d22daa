package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func TestExpiredMessagesMakeRoomInAnAbsentClientsQueue(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		away, pub := r.connect("away", persistent).subscribe("t", 1), r.connect("pub")
		pub.publish("$ttl/60/t", kilobyte, 1)
		away.hear("t", kilobyte) // It vanishes with this one in flight.
		away.drop()
		r.awaitClients(1)
		for range 8 {
			pub.publish("$ttl/60/t", kilobyte, 1)
		}
		time.Sleep(2 * time.Minute)

		start := time.Now()
		for i := range 9 {
			pub.publish("t", fmt.Sprint(i, kilobyte), 1)
		}
		assert.Equal(t, time.Since(start) < time.Second, true)
		assert.Equal(t, r.dropped(mqtt.CauseExpired), 9)
		assert.Equal(t, r.dropped(mqtt.CauseQueueFull), 0)

		r.cutPower()
		away = r.connect("away", persistent)
		for i := range 9 {
			away.take("t", fmt.Sprint(i, kilobyte))
		}
		away.expectNothing()
	}, smallQueues)
}

func TestAFullQueueEasesWhenItsFrontExpires(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		r.connect("away", persistent).subscribe("t", 1).disconnect()
		pub := r.connect("pub")
		for range 5 {
			pub.publish("$ttl/60/t", kilobyte, 1)
		}
		for range 6 {
			pub.publish("t", kilobyte, 1)
		}
		assert.Equal(t, r.dropped(mqtt.CauseQueueFull), 1)
		r.cutPower()
		time.Sleep(2 * time.Minute)
		assert.Equal(t, r.dropped(mqtt.CauseExpired), 5)

		r.connect("pub").publish("t", "fresh", 1)
		away := r.connect("away", persistent)
		for range 5 {
			away.take("t", kilobyte)
		}
		away.take("t", "fresh")
	}, smallQueues)
}

func TestASweepLeavesQoS2ThatHasBegun(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		away, pub := r.connect("away", persistent).subscribe("t", 2), r.connect("pub")
		pub.publish("$ttl/60/t", "begun", 2)
		away.hear("t", "begun")
		away.drop()
		r.awaitClients(1)
		for range 10 {
			pub.publish("$ttl/60/t", kilobyte, 2)
		}
		time.Sleep(2 * time.Minute)
		away = r.connect("away", persistent)
		away.take("t", "begun")
		away.expectNothing()
	}, smallQueues)
}
