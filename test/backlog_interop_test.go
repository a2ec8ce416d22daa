//go:build interop

package test

import (
	"testing"

	"github.com/waybill-broker/waybill/bench/scale"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// It needs no outside program, only more time than the other tests.
func TestInteropAMillionQueuedMessagesDrainInOrderAfterACrash(t *testing.T) {
	t.Parallel()
	const messages = 1_000_000
	n := harness.Start(t)
	assert.NoError(t, scale.Queue(n.MQTT, messages))
	n.Kill()
	n.Start()
	assert.NoError(t, scale.Drain(n.MQTT, messages, func() {}))
	var status struct{ Queued, Dropped int }
	if n.Get("/v1/status", &status); status.Queued != 0 || status.Dropped != 0 {
		t.Errorf("after the drain: %+v", status)
	}
}
