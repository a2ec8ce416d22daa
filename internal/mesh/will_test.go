package mesh

// This file follows the will of a robot that moves from one node to another.

import (
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func robotWithWill(qos byte, retain bool) harness.Login {
	return harness.Login{ID: "robot", Will: &paho.WillMessage{Topic: "robot", Payload: []byte("BROKEN"), QoS: qos, Retain: retain}}
}

// expectNoWill checks that a subscriber of # gets nothing before a message that the will's node sends now.
func expectNoWill(from *site, subscribers ...*harness.Client) {
	from.net.settle()
	from.client().Publish("marker", "x", 1)
	for _, sub := range subscribers {
		sub.Expect("marker", "x")
	}
}

func TestAStoredWillNeverFollowsALaterValue(t *testing.T) {
	for name, c := range map[string]struct {
		qos           byte
		retain, crash bool
	}{
		"stop": {qos: 1, retain: true}, "crash": {qos: 1, retain: true, crash: true}, "QoS 0": {retain: true}, "not retained": {qos: 1},
	} {
		t.Run(name, func(t *testing.T) {
			a, b, third := plan(t, "m1", "m1", "m2").start()
			watchers := []*harness.Client{b.subscriber("#", 1), third.subscriber("#", 1)}
			a.dial(robotWithWill(c.qos, c.retain)).Retain("robot", "ONLINE at a")
			a.net.settle()
			disk := a.fs
			if c.crash {
				disk = a.backup()
			}
			a.stop()
			b.dial(robotWithWill(c.qos, c.retain)).Retain("robot", "ONLINE")
			for _, watcher := range watchers {
				watcher.Expect("robot", "ONLINE at a")
				watcher.Expect("robot", "ONLINE")
			}
			a.restartOn(disk)
			expectNoWill(a, watchers...)
			for _, s := range a.net.nodes {
				s.awaitRetained("robot=ONLINE")
			}
		})
	}
}

func TestTheStoredWillsOfRobotsThatStayAwayReachEveryNode(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	watcher := b.subscriber("#", 1)
	a.dial(robotWithWill(1, true)).Retain("robot", "ONLINE")
	watcher.Expect("robot", "ONLINE")
	other := robotWithWill(1, true) // A will on the same topic is no later value.
	other.ID = "other"
	a.dial(other)
	a.restartOn(a.backup())
	watcher.Expect("robot", "BROKEN")
	watcher.Expect("robot", "BROKEN")
	a.awaitRetained("robot=BROKEN")
	b.awaitRetained("robot=BROKEN")
}

func TestAWillThatWaitedInAnOutboxNeverFollowsALaterValue(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	watcher := b.subscriber("#", 1)
	b.client().Retain("robot", "ONLINE at first")
	watcher.Expect("robot", "ONLINE at first")
	a.awaitRetained("robot=ONLINE at first")
	cut(a, b)
	a.dial(robotWithWill(1, true)).Drop()
	a.awaitRetained("robot=BROKEN")
	published := now()
	assert.Eventually(t, "the next millisecond", func() bool { return now() > published })
	b.client().Retain("robot", "ONLINE")
	watcher.Expect("robot", "ONLINE")
	heal(a, b)
	expectNoWill(a, watcher)
	a.awaitRetained("robot=ONLINE")
}
