package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func TestADeliveryResumesWhereItStopped(t *testing.T) {
	for name, interrupt := range map[string]func(*rig, *peer){
		"dropped connection": func(r *rig, p *peer) { p.drop(); r.awaitClients(1) },
		"takeover":           func(*rig, *peer) {},
		"power cut":          func(r *rig, _ *peer) { r.cutPower() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			sub, pub := r.connect("sub", persistent, receiveMaximum(4)).subscribe("t", 2), r.connect("pub")
			for i, qos := range []byte{1, 1, 2, 2, 1, 1} {
				pub.publish("t", fmt.Sprint(i), qos)
			}
			unanswered, acked, released, unreleased := sub.hear("t", "0"), sub.hear("t", "1"), sub.hear("t", "2"), sub.hear("t", "3")
			sub.send(&packets.Pubrec{PacketID: released.PacketID})
			expect[*packets.Pubrel](sub)
			sub.complete(acked)
			sub.hear("t", "4")
			interrupt(r, sub)

			sub = r.connect("sub", persistent)
			assert.Equal(t, sub.connack.SessionPresent, true)
			again := sub.hear("t", "0")
			assert.Equal(t, again.Duplicate && again.PacketID == unanswered.PacketID, true)
			assert.Equal(t, expect[*packets.Pubrel](sub).PacketID, released.PacketID)
			again = sub.hear("t", "3")
			assert.Equal(t, again.Duplicate && again.PacketID == unreleased.PacketID, true)
			assert.Equal(t, sub.take("t", "4").Duplicate, true)
			assert.Equal(t, sub.take("t", "5").Duplicate, false)
			sub.complete(unanswered)
			sub.complete(unreleased)
			sub.send(&packets.Pubcomp{PacketID: released.PacketID})
			sub.expectNothing()
			assert.Equal(t, r.Stats().Queued+r.Stats().QueuedBytes, 0)
		})
	}
}

func TestADrainedQoS2QueueStaysDrainedAfterACrash(t *testing.T) {
	r := newRig(t)
	r.connect("sub", persistent).subscribe("t", 2).disconnect()
	pub := r.connect("pub")
	for i := range 20 {
		pub.publish("t", fmt.Sprint(i), 2)
	}
	sub := r.connect("sub", persistent, receiveMaximum(1))
	for i := range 20 {
		sub.take("t", fmt.Sprint(i))
	}
	sub.expectNothing()
	r.sync()
	r.cutPower()
	r.connect("sub", persistent).expectNothing()
}

func TestARepeatedQoS2PublishIsDeliveredOnce(t *testing.T) {
	r := newRig(t)
	r.connect("sub", persistent).subscribe("t", 1).disconnect()
	pub := r.connect("pub", persistent)
	m := pub.message("t", "first", 2)
	for try := range 3 {
		if m.Duplicate = try > 0; try == 2 {
			r.cutPower()
			pub = r.connect("pub", persistent)
		}
		pub.send(m)
		assert.Equal(t, expect[*packets.Pubrec](pub).ReasonCode, 0)
	}
	pub.send(&packets.Pubrel{PacketID: m.PacketID}, &packets.Pubrel{PacketID: m.PacketID})
	assert.Equal(t, expect[*packets.Pubcomp](pub).ReasonCode, 0)
	assert.Equal(t, expect[*packets.Pubcomp](pub).ReasonCode, 0x92)
	r.cutPower()
	r.connect("pub", persistent).publish("t", "same id, new message", 2)

	sub := r.connect("sub", persistent)
	sub.take("t", "first")
	sub.take("t", "same id, new message")
	sub.expectNothing()
}

func TestTheTwoDirectionsHaveTheirOwnPacketIDs(t *testing.T) {
	r := newRig(t)
	p := r.dial().exchange(persistent311, accepted311).exchange("82 06 0001 0001't'02", "90 03 0001 02")
	p.exchange("34 06 0001't'0001'x'", "34 06 0001't'0001'x' 50 02 0001")
	p.exchange("50 02 0001", "62 02 0001").exchange("62 02 0001", "70 02 0001").exchange("70 02 0001 c0 00", "d0 00")
	assert.Equal(t, r.Stats().Queued, 0)
}

func TestSessionsEnd(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		r.connect("expires", lasting(60)).subscribe("t", 1).disconnect()
		r.connect("stays", lasting(600)).subscribe("t", 1).disconnect()
		r.connect("cleaned", persistent).subscribe("t", 1).disconnect()
		r.connect("removed", persistent).subscribe("t", 1).disconnect()
		shortened := r.connect("shortened", persistent).subscribe("t", 1)
		shortened.send(&packets.Disconnect{Properties: &packets.Properties{SessionExpiryInterval: new(uint32(0))}})
		shortened.expectEnd()
		r.connect("pub").publish("t", "x", 1)
		time.Sleep(40 * time.Second)
		r.cutPower()
		assert.Equal(t, len(r.Sessions("", "", 10)), 4)
		assert.Equal(t, r.Sessions("", "expires", 1)[0].Client.ID, "removed")
		assert.Equal(t, len(r.Sessions("st", "", 10)), 1)

		time.Sleep(21 * time.Second)
		r.connect("cleaned").disconnect()
		assert.Equal(t, r.EndSession("removed"), true)
		assert.Equal(t, r.dropped(mqtt.CauseSessionEnded), 3)
		r.awaitLog("dropped messages", "client=expires", "session_ended")
		r.sync()
		r.cutPower()
		for _, id := range []string{"expires", "cleaned", "removed", "shortened"} {
			p := r.connect(id, persistent)
			assert.Equal(t, p.connack.SessionPresent, false)
			p.expectNothing()
		}
		r.connect("stays", persistent).take("t", "x")
	})
}

func TestAPersistentSessionBelongsToItsUser(t *testing.T) {
	r := newRig(t)
	r.connect("robot", persistent, asUser("owner")).subscribe("t", 1).disconnect()
	r.connect("open", persistent).subscribe("t", 1).disconnect()
	r.connect("pub").publish("t", "private", 1)
	r.cutPower()
	assert.Equal(t, r.tryConnect("robot", persistent, asUser("other")).connack.ReasonCode, 0x87)
	assert.Equal(t, r.tryConnect("robot").connack.ReasonCode, 0x87)
	r.connect("robot", persistent, asUser("owner")).take("t", "private")

	// A device that has been given a user keeps its client id, but not what anyone could have subscribed to.
	named := r.connect("open", persistent, asUser("other"))
	assert.Equal(t, named.connack.SessionPresent, false)
	named.expectNothing()
}

func TestTakeoverPublishesTheWillFirst(t *testing.T) {
	r := newRig(t)
	host := r.connect("host", persistent).subscribe("state", 1)
	old := r.connect("edge", withWill("state", "death", 0))
	next := r.dial()
	next.send(connectPacket("edge"), next.message("state", "birth", 0)) // QoS 0, which waits for no disk.
	old.expectDisconnect(0x8E)
	assert.Equal(t, expect[*packets.Connack](next).ReasonCode, 0)
	host.take("state", "death")
	host.take("state", "birth")
	next.expectNothing()
}

func TestWills(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		watcher := r.connect("watcher").subscribe("will/#", 1)
		r.connect("polite", withWill("will/polite", "x", 0)).disconnect()
		r.connect("asks", withWill("will/asks", "x", 0)).send(&packets.Disconnect{ReasonCode: 4, Properties: &packets.Properties{}})
		watcher.take("will/asks", "x")

		r.connect("back", persistent, withWill("will/back", "x", 30)).drop()
		r.connect("late", persistent, withWill("will/late", "x", 30)).drop()
		r.connect("expires", lasting(20), withWill("will/expires", "x", 30)).drop()
		r.connect("cleaned", persistent, withWill("will/cleaned", "x", 30)).drop()
		start := time.Now()
		watcher.expectSilence(10 * time.Second)
		r.connect("back", persistent)
		r.connect("cleaned")
		for i, name := range []string{"cleaned", "expires", "late"} {
			watcher.take("will/"+name, "x")
			assert.Equal(t, time.Since(start), time.Duration(i+1)*10*time.Second)
		}
		watcher.expectSilence(5 * time.Minute)
	})
}

func TestWillsArePublishedAfterARestart(t *testing.T) {
	for _, restart := range []func(*rig){(*rig).cutPower, func(r *rig) { r.stop(); r.start() }} {
		r := newRig(t)
		r.connect("host", persistent).subscribe("state/#", 1).disconnect()
		r.connect("left", withWill("state/left", "offline", 0)).disconnect()
		r.connect("robot", withWill("state/robot", "offline", 0)).publish("state/robot", "online", 1, retained)
		restart(r)
		r.sync()
		restart(r)
		host := r.connect("host", persistent)
		host.take("state/robot", "online")
		host.take("state/robot", "offline")
		host.expectNothing()
		r.connect("new").subscribe("state/#", 1).take("state/robot", "offline")
	}
}

func TestAStopTellsClientsWhy(t *testing.T) {
	r := newRig(t)
	p, silent := r.connect("p"), r.dial()
	r.stop()
	p.expectDisconnect(0x8B)
	silent.expectEnd()
	r.start()
}

func TestTheRepeatFilter(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		r.connect("sub", persistent).subscribe("t", 1).disconnect()
		pub := r.connect("pub")
		pub.publish("$once/a%2Fb/t", "1", 1)
		pub.publish("$ttl/9000/$once/a%2Fb/t", "repeat", 1)
		pub.publish("t", "repeat", 2, userProperty("message-id", "a/b"))
		r.connect("other").publish("$once/a%2Fb/t", "2", 1)
		time.Sleep(9 * time.Minute)
		r.cutPower()
		pub = r.connect("pub")
		pub.publish("$once/a%2Fb/t", "repeat", 1)
		time.Sleep(62 * time.Second)
		pub.publish("$once/a%2Fb/t", "3", 1)

		sub := r.connect("sub", persistent)
		for _, payload := range []string{"1", "2", "3"} {
			sub.take("t", payload)
		}
		sub.expectNothing()
	})
}
