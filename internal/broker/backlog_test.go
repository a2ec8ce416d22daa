package broker_test

// This file gives retained messages to a client that is always behind.

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func TestAConsumerThatStaysBehindGetsItsRetainedMessages(t *testing.T) {
	for _, c := range []struct {
		behind, topics, size int
		qos                  byte
	}{
		{behind: 30, topics: 10, size: 1, qos: 0},
		{behind: 30, topics: 10, size: 1, qos: 1},
		{behind: 1, topics: 10, size: 1, qos: 2},
		{behind: 3, topics: 40, size: 20_000, qos: 1}, // More than one portion.
	} {
		r := newRig(t)
		pub, value := r.connect("pub"), strings.Repeat("v", c.size)
		for i := range c.topics {
			pub.publish(fmt.Sprintf("state/%02d", i), value, c.qos, retained)
		}
		sub := r.connect("sub", receiveMaximum(1)).subscribe("stream", 1)
		for range c.behind + 1 {
			pub.publish("stream", "x", 1)
		}
		inFlight := sub.hear("stream", "x")
		sub.subscribe("state/#", c.qos).complete(inFlight)
		for got, live := 0, 0; got < c.topics; {
			m := expect[*packets.Publish](sub)
			if m.Topic == "stream" {
				live++
				assert.Equal(t, live <= max(c.behind, 20), true)
				pub.publish("stream", "x", 1)
			} else {
				assert.Equal(t, fmt.Sprint(m.Topic, m.Retain, m.QoS), fmt.Sprint(fmt.Sprintf("state/%02d", got), true, c.qos))
				got++
			}
			sub.complete(m)
		}
	}
}

func TestAReplayBehindABacklogNeverGivesAnOlderValueAfterANewerOne(t *testing.T) {
	for _, restart := range []bool{false, true} {
		r := newRig(t)
		pub, sub := r.connect("pub"), r.connect("sub", persistent, receiveMaximum(1)).subscribe("stream", 1).subscribe("s/a", 1)
		pub.publish("stream", "x", 1)
		inFlight := sub.hear("stream", "x")
		pub.publish("s/a", "old", 1, retained)
		pub.publish("s/a", "new", 1, retained)
		pub.publish("s/b", "old", 1, retained)
		pub.publish("s/c", "old", 1, retained)
		sub.subscribe("s/+", 0) // The value of s/a must not overtake the older one in the queue.
		pub.publish("s/b", "new", 0, retained)
		sub.hear("s/b", "new") // This has overtaken the replay.
		if restart {
			r.sync()
			r.cutPower()
			sub = r.connect("sub", persistent, receiveMaximum(1))
			inFlight = sub.hear("stream", "x")
		}
		sub.complete(inFlight)
		sub.take("s/a", "old")
		sub.take("s/a", "new")
		assert.Equal(t, sub.take("s/a", "new").Retain, true)
		assert.Equal(t, sub.take("s/c", "old").Retain, true)
		sub.expectNothing()
		assert.Equal(t, r.Stats().Queued, 0)
	}
}

func TestAConsumerWhoseSocketStaysFullGetsItsRetainedMessages(t *testing.T) {
	for qos := range byte(2) {
		timed(t, func(t *testing.T, r *rig) {
			const behind, topics = 30, 10
			for i := range topics {
				r.inject(mqtt.Message{Topic: fmt.Sprint("state/", i), Payload: []byte("v"), QoS: qos, Retain: true})
			}
			sub, frame := r.connect("sub").subscribe("stream", 0), mqtt.Message{Topic: "stream", Payload: make([]byte, 100_000)}
			for range behind {
				r.inject(frame)
			}
			sub.send(&packets.Subscribe{PacketID: 9, Subscriptions: []packets.SubOptions{{Topic: "state/#", QoS: qos}}})
			got := 0
			for i := 0; i < 2*behind && got < topics; i++ {
				synctest.Wait()
				next, err := sub.read(patience)
				assert.NoError(t, err)
				if m, ok := next.(*packets.Publish); ok && m.Retain {
					got++
				} else {
					r.inject(frame)
				}
			}
			assert.Equal(t, got, topics)
		})
	}
}
