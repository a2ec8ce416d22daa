package broker_test

import (
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// retainOnPeer delivers the value that a client of another node retains now.
func (r *rig) retainOnPeer(topic, payload string) {
	r.inject(mqtt.Message{Topic: topic, Payload: []byte(payload), Retain: true, Origin: "m/b", Stamp: mqtt.StampAt(mqtt.MillisOf(time.Now()))})
}

func TestADelayedWillNeverFollowsALaterValue(t *testing.T) {
	for _, restart := range []bool{false, true} {
		timed(t, func(t *testing.T, r *rig) {
			r.retainOnPeer("robot/moved", "before")
			r.retainOnPeer("robot/broken", "before")
			time.Sleep(time.Second)
			r.connect("moved", persistent, withWill("$ttl/900/robot/moved", "BROKEN", 30)).drop()
			r.connect("quiet", persistent, withWill("robot/quiet", "BROKEN", 30), func(c *packets.Connect) { c.WillRetain = false }).drop()
			r.connect("broken", persistent, withWill("robot/broken", "BROKEN", 30)).drop()
			time.Sleep(time.Second)
			r.retainOnPeer("robot/moved", "ONLINE")
			r.retainOnPeer("robot/quiet", "ONLINE")
			if restart {
				r.sync()
				r.cutPower()
			}
			watcher := r.connect("watcher").subscribe("robot/#", 0)
			watcher.take("robot/broken", "before")
			watcher.take("robot/moved", "ONLINE")
			watcher.take("robot/quiet", "ONLINE")
			watcher.take("robot/broken", "BROKEN")
			watcher.expectSilence(time.Minute)
			assert.Equal(t, r.dropped(mqtt.CauseSuperseded), 2)
			watcher.subscribe("robot/moved", 0).take("robot/moved", "ONLINE")
		})
	}
}

func TestAWillAfterATimeoutNeverFollowsALaterValueFromAnotherNode(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		keepAlive := func(c *packets.Connect) { c.KeepAlive = 10 }
		r.connect("moved", withWill("robot/moved", "BROKEN", 0), keepAlive)
		r.connect("broken", withWill("robot/broken", "BROKEN", 0), keepAlive).publish("robot/broken", "ONLINE", 1, retained)
		time.Sleep(time.Second)
		r.retainOnPeer("robot/moved", "ONLINE")
		watcher := r.connect("watcher").subscribe("robot/#", 0)
		watcher.take("robot/broken", "ONLINE")
		watcher.take("robot/moved", "ONLINE")
		watcher.take("robot/broken", "BROKEN")
		watcher.expectSilence(time.Minute)
	})
}
