package broker_test

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestAMosquittoBridgeConnectsAndIsSentNoEcho(t *testing.T) {
	const state = "$SYS/broker/connection/e/state"
	r := newRig(t)
	bridge := r.dial().exchange("10 30 0004'MQTT'84 2e 0000 0001'e' 001e'"+state+"' 0001'0'", accepted311)
	bridge.exchange("33 23 001e'"+state+"' 0001'1'", "40 02 0001")
	bridge.exchange("82 13 0002 0001't'00 000a'$share/g/u'00", "90 04 0002 00 00")
	bridge.exchange("30 04 0001't''x' c0 00", "d0 00")

	local := r.connect("local").subscribe("$SYS/broker/connection/+/state", 1)
	assert.Equal(t, local.take(state, "1").Retain, true)
	local.publish("t", "y", 1, retained)
	bridge.exchange("", "31 04 0001't''y'")
	assert.Equal(t, local.tryPublish(state, "0", 1), 0x87)
	assert.Equal(t, local.tryPublish("$SYS/broker/connection/local/state", "up", 1), 0x90)
	bridge.drop()
	local.take(state, "0")
}
