package broker_test

import (
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// southerners sends those south of the equator away.
type southerners struct{}

func (southerners) Redirect(door *mqtt.ConnInfo, place *geo.Place) string {
	if lat, _ := place.Degrees(); lat < 0 {
		return door.Listener + ".south:1883"
	}
	return ""
}

func redirecting(r *rig) { r.hooks.Redirectors = []broker.Redirector{southerners{}} }

func connectingAt(location string) func(*packets.Connect) {
	return func(c *packets.Connect) { c.Properties.User = []packets.User{{Key: "location", Value: location}} }
}

func TestAClientThatLeavesTheAreaIsRedirectedOnceItsMessageIsDone(t *testing.T) {
	r := newRig(t, redirecting)
	listener := r.connect("listener").subscribe("t", 0)
	for qos := range byte(3) {
		car := r.connect("car", connectingAt("1,1"))
		car.publish("$geo/location", "2,2", 1)
		if qos == 0 {
			car.send(car.message("$geo/at/-1,1/t", "leaving", 0))
		} else {
			car.publish("$geo/at/-1,1/t", "leaving", qos)
		}
		bye := expect[*packets.Disconnect](car)
		assert.Equal(t, bye.ReasonCode, packets.DisconnectUseAnotherServer)
		assert.Equal(t, bye.Properties.ServerReference, "mqtt.south:1883")
		listener.hear("t", "leaving")
	}
}

func TestAClientThatConnectsElsewhereIsRedirected(t *testing.T) {
	ack := newRig(t, redirecting).tryConnect("car", connectingAt("-1,1")).connack
	assert.Equal(t, ack.ReasonCode, packets.ConnackUseAnotherServer)
	assert.Equal(t, ack.Properties.ServerReference, "mqtt.south:1883")
}

func TestLastingSessionsAndOlderClientsAreNotRedirected(t *testing.T) {
	r := newRig(t, redirecting)
	car := r.connect("car", persistent, connectingAt("-1,1"))
	car.publish("$geo/location", "-2,2", 1)
	car.expectNothing()

	r.dial().exchange("10 0d 0004 4d515454 04 02 0000 0001 6f", "20 02 00 00").
		exchange("32 15 000d 2467656f2f6c6f636174696f6e 0001 2d312c31", "40 02 0001"). // -1,1 on $geo/location
		exchange("c0 00", "d0 00")
}
