package broker_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

var kilobyte = strings.Repeat("x", 1000)

func smallQueues(r *rig) { r.options.Limits.SessionQueue = 10_000 }

func TestAFullQueueSlowsItsPublishersAndThenSheds(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		slow, pub := r.connect("slow", receiveMaximum(1)).subscribe("t", 1), r.connect("pub")
		quick := r.connect("quick").subscribe("t", 0)
		for range 9 {
			pub.publish("t", kilobyte, 1)
		}
		pub.send(pub.message("t", kilobyte, 1))
		pub.expectSilence(4 * time.Second)
		pub.expectNothing() // Its pings are still answered.
		slow.take("t", kilobyte)
		expect[*packets.Puback](pub)
		assert.Equal(t, r.dropped(mqtt.CauseQueueFull), 0)

		start := time.Now()
		for range 6 {
			pub.publish("t", kilobyte, 1)
		}
		assert.Equal(t, time.Since(start), 5*time.Second)
		assert.Equal(t, r.dropped(mqtt.CauseQueueFull), 5)
		r.awaitLog("dropped messages", "client=slow", "queue_full")
		for range 16 {
			quick.take("t", kilobyte)
		}

		for range 10 {
			slow.take("t", kilobyte)
		}
		slow.expectNothing()
		pub.publish("t", "eased", 1)
		slow.take("t", "eased")
	}, smallQueues)
}

func TestAClientThatPublishesToItselfThroughAFullQueueGoesOn(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		const messages = 300
		p := r.connect("loop", persistent, receiveMaximum(1)).subscribe("t", 1)
		start := time.Now()
		for i := range messages {
			p.send(p.message("t", fmt.Sprint(i, kilobyte), 1))
		}
		for heard, acked := 0, 0; heard < messages || acked < messages; {
			switch packet := expect[packets.Packet](p).(type) {
			case *packets.Publish:
				assert.Equal(t, string(p.complete(packet).Payload), fmt.Sprint(heard, kilobyte))
				heard++
			case *packets.Puback:
				acked++
				assert.Equal(t, int(packet.PacketID), acked+1)
			}
		}
		assert.Equal(t, time.Since(start) < time.Second, true)
	}, smallQueues)
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestASubscriberThatStopsReadingCostsBoundedMemory(t *testing.T) {
	const rounds, burst = 200, 200
	r := newRig(t)
	stuck, healthy := r.connect("stuck").subscribe("t", 0), r.connect("healthy").subscribe("t", 0)
	payload := strings.Repeat(kilobyte, 3)
	before := liveHeap()
	for range rounds {
		for range burst {
			r.inject(mqtt.Message{Topic: "t", Payload: []byte(payload)})
		}
		for range burst {
			healthy.hear("t", payload)
		}
	}
	if grown := liveHeap() - before; grown > 32<<20 {
		t.Errorf("120 MB for a stuck subscriber took %d MB", grown>>20)
	}
	dropped := r.dropped(mqtt.CauseQueueFull)
	assert.Equal(t, dropped > 0, true)
	for range rounds*burst - dropped { // Each one is either counted or delivered.
		stuck.hear("t", payload)
	}
	stuck.expectNothing()
}

func TestACleanSessionsBacklogSpillsToDiskInOrder(t *testing.T) {
	const messages = 70_000 // More than there are packet identifiers.
	r := newRig(t)
	sub := r.connect("sub").subscribe("t", 1)
	for i := range messages {
		r.inject(mqtt.Message{Topic: "t", Payload: fmt.Append(nil, i), QoS: 1})
	}
	for i := range messages {
		sub.take("t", fmt.Sprint(i))
	}
	sub.expectNothing()
	assert.Equal(t, r.Stats().QueuedBytes, 0)
}

func TestALargeMessageReachesManyAtOnce(t *testing.T) {
	r := newRig(t)
	var subs []*peer
	for i := range 20 {
		subs = append(subs, r.connect(fmt.Sprint(i)).subscribe("firmware", byte(i%3)))
	}
	pub, image := r.connect("pub"), strings.Repeat("0123456789", 150_000)
	pub.publish("firmware", image, 2)
	for _, sub := range subs {
		sub.take("firmware", image)
	}
}

func TestLimitsRefuseAndNameTheirKey(t *testing.T) {
	r := newRig(t, func(r *rig) {
		l := &r.options.Limits
		r.mqtt.Limits.Connections, l.Sessions, l.Subscriptions, l.SubscriptionBytes, l.Retained, l.RepeatIDs = 2, 2, 2, 10_000, 1500, 1
	})
	p := r.connect("p").subscribe("a", 0).subscribe("b", 0).subscribe("b", 1)
	assert.Equal(t, p.trySubscribe(packets.SubOptions{Topic: "c"}, nil), 0x97)
	p.unsubscribe("a")
	assert.Equal(t, p.trySubscribe(packets.SubOptions{Topic: strings.Repeat("+/", 100)}, nil), 0x97)

	p.publish("r/1", kilobyte, 1, retained)
	assert.Equal(t, p.tryPublish("r/2", kilobyte, 1, retained), 0x97)
	p.publish("r/1", kilobyte, 1, retained)
	p.publish("r/1", "", 1, retained)
	p.publish("r/2", kilobyte, 1, retained)

	p.publish("$once/1/t", "", 1)
	assert.Equal(t, p.tryPublish("$once/2/t", "", 1), 0x97)

	q := r.connect("q", persistent)
	refused := r.tryConnect("third")
	assert.Equal(t, refused.connack.ReasonCode == 0x97 && strings.Contains(refused.connack.Properties.ReasonString, "limits.connections"), true)
	refused.drop()
	q.drop()
	r.await("the limit on sessions", func() bool {
		third := r.tryConnect("third")
		third.drop()
		return strings.Contains(third.connack.Properties.ReasonString, "limits.sessions")
	})
}

func TestALowDiskRefusesDurableWorkAndDeliveryGoesOn(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		r.connect("away", persistent).subscribe("kept", 1).disconnect()
		live, pub := r.connect("live").subscribe("live", 1), r.connect("pub")
		pub.publish("kept", "before", 1)
		r.fs.setFull(true)
		r.await("the disk check", r.store.DiskLow)

		assert.Equal(t, pub.tryPublish("kept", "refused", 1), 0x97)
		assert.Equal(t, pub.tryPublish("live", "refused", 1, retained), 0x97)
		assert.Equal(t, r.tryConnect("new", persistent).connack.ReasonCode, 0x97)
		// A 3.1.1 PUBACK would be read as "stored".
		r.dial().exchange(connect311, accepted311).exchange("32 09 0004'kept'0001'x'", "").expectEnd()
		pub.publish("live", "flows", 1)
		live.take("live", "flows")
		away := r.connect("away", persistent)
		away.take("kept", "before")

		r.fs.setFull(false)
		r.await("the disk check", func() bool { return !r.store.DiskLow() })
		pub.publish("kept", "after", 1)
		away.take("kept", "after")
	})
}

func TestManyFiltersSearchTheRetainedMessagesALittleAtATime(t *testing.T) {
	r := newRig(t, func(r *rig) { r.piped = true }) // A pipe keeps the two packets in one read.
	for i := range 3000 {
		r.inject(mqtt.Message{Topic: fmt.Sprint(i, "/status"), Payload: []byte("x"), Retain: true})
	}
	p := r.connect("p")
	filters := []packets.SubOptions{{Topic: "+/a"}, {Topic: "+/b"}, {Topic: "+/c"}, {Topic: "6/status"}, {Topic: "7/status"}}
	p.send(&packets.Subscribe{PacketID: 1, Subscriptions: filters},
		&packets.Unsubscribe{PacketID: 2, Topics: []string{"6/status"}, Properties: &packets.Properties{}})
	expect[*packets.Suback](p)
	expect[*packets.Unsuback](p)
	p.take("7/status", "x")
	p.expectNothing()
}

func TestGroupsOfOneFilterEndInAnyOrder(t *testing.T) {
	r := newRig(t)
	p, pub := r.connect("p"), r.connect("pub")
	for _, group := range "abcd" {
		p.subscribe("$share/"+string(group)+"/t", 0)
	}
	for i, group := range "adcb" {
		p.subscribe("$share/"+string(group)+"/t", 0).unsubscribe("$share/" + string(group) + "/t")
		pub.publish("t", "x", 0)
		for range 3 - i {
			p.take("t", "x")
		}
		p.expectNothing()
	}
}
