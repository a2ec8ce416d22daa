package broker_test

import (
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// backlog is a handler whose queue never drains.
type backlog struct {
	history
	queue mqtt.Backpressure
}

func (h *backlog) Publish(_ *store.Batch, _ *auth.Principal, _ *mqtt.Message, now mqtt.Millis) (*mqtt.Backpressure, *mqtt.Refusal) {
	h.queue.Add(1, now)
	return &h.queue, nil
}

func TestAHandlersFullQueueSlowsItsPublishers(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		pub, start := r.connect("pub"), time.Now()
		pub.publish("$log/all", "", 1)
		assert.Equal(t, time.Since(start) < time.Second, true)
		pub.publish("$log/all", "", 1)
		assert.Equal(t, time.Since(start) > mqtt.BackpressureTimeout-time.Second, true)
	}, func(r *rig) {
		h := &backlog{queue: mqtt.Backpressure{Limit: 2}}
		h.rig, r.hooks.Handlers = r, map[string]broker.Handler{"$log": h}
	})
}
