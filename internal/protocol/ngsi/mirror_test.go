package ngsi

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func TestQoS0MessagesLeaveAMirrorRoomForItsWindow(t *testing.T) {
	m := new(Server).newMirror("tenant", "prefix")
	d := &broker.Delivery{Message: &mqtt.Message{Topic: "prefix/Room/r1"}}
	for range cap(m.inbox) {
		m.Deliver(d)
	}
	assert.Equal(t, m.Deliver(d), mqtt.CauseQueueFull)

	d.QoS = 1
	for range mirrorWindow {
		assert.Equal(t, m.Deliver(d), "")
	}
}
