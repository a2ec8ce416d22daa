package broker_test

import (
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// backlog is a handler whose queue never drains.
type backlog struct {
	history
	gauge mqtt.Gauge
}

func (h *backlog) Gauge(_ *store.Tx, now mqtt.Millis) *mqtt.Gauge {
	h.gauge.Add(1, now)
	return &h.gauge
}

func TestAHandlersFullQueueSlowsItsPublishers(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		pub, start := r.connect("pub"), time.Now()
		pub.publish("$log/all", "", 1)
		assert.Equal(t, time.Since(start) < time.Second, true)
		pub.publish("$log/all", "", 1)
		assert.Equal(t, time.Since(start) > mqtt.Patience-time.Second, true)
	}, func(r *rig) {
		h := &backlog{gauge: mqtt.Gauge{Limit: 2}}
		h.rig, r.seams.Handlers = r, map[string]broker.Handler{"$log": h}
	})
}
