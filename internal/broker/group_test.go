package broker_test

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

const jobs = "$share/workers/jobs"

func TestMembersTakeTurnsAndTheAbsentAreSkipped(t *testing.T) {
	r := newRig(t)
	a := r.connect("a").subscribe(jobs, 1)
	r.connect("away", persistent).subscribe(jobs, 1).disconnect()
	b := r.connect("b").subscribe(jobs, 1)
	other, pub := r.connect("other").subscribe("$share/others/+", 1), r.connect("pub")
	for i := range 8 {
		pub.publish("jobs", fmt.Sprint(i), byte(i/4))
		[]*peer{a, b}[i%2].take("jobs", fmt.Sprint(i))
		other.take("jobs", fmt.Sprint(i))
	}
	r.connect("away", persistent).expectNothing()
	for _, filter := range []string{"$share", "$share/g", "$share//t", "$share/+/t", "$share/g/", "$share/g/$share/h/t"} {
		assert.Equal(t, a.trySubscribe(packets.SubOptions{Topic: filter}, nil), 0x8F)
	}
}

func TestSharedWorkWaitsForWhoeverHasRoomFirst(t *testing.T) {
	r := newRig(t)
	r.connect("never", persistent).subscribe(jobs, 1).disconnect()
	r.connect("returns", persistent).subscribe(jobs, 1).disconnect()
	pub := r.connect("pub")
	for i := range 4 {
		pub.publish("jobs", fmt.Sprint(i), 1)
	}
	r.cutPower()
	slow := r.connect("returns", persistent, receiveMaximum(1))
	slow.hear("jobs", "0")
	slow.subscribe(jobs, 1) // Subscribing anew loses nothing.
	fast := r.connect("new").subscribe(jobs, 1)
	for i := range 3 {
		fast.take("jobs", fmt.Sprint(i+1))
	}
}

func TestUnacknowledgedSharedWorkMovesAtQoS1Only(t *testing.T) {
	for name, options := range map[string][]func(*packets.Connect){"clean": nil, "persistent": {persistent}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			first, pub := r.connect("first", options...).subscribe(jobs, 2), r.connect("pub")
			pub.publish("jobs", "moves", 1)
			pub.publish("jobs", "stays", 2)
			first.hear("jobs", "moves")
			first.hear("jobs", "stays")
			second := r.connect("second").subscribe(jobs, 2)
			first.drop()
			second.take("jobs", "moves")
			second.expectNothing()
			if name == "clean" {
				assert.Equal(t, r.dropped(mqtt.CauseSessionEnded), 1)
				return
			}
			first = r.connect("first", persistent)
			first.take("jobs", "stays")
			first.expectNothing()
		})
	}
}

func TestSharedWorkInFlightMovesAfterAPowerCut(t *testing.T) {
	r := newRig(t)
	r.connect("second", persistent).subscribe(jobs, 1).disconnect()
	first := r.connect("first", persistent).subscribe(jobs, 1)
	r.connect("pub").publish("jobs", "x", 1)
	first.hear("jobs", "x")
	r.cutPower()
	r.connect("second", persistent).take("jobs", "x")
	r.connect("first", persistent).expectNothing()
}

func TestAGroupEndsWithItsLastMember(t *testing.T) {
	r := newRig(t)
	r.connect("only", persistent).subscribe(jobs, 1).disconnect()
	r.connect("pub").publish("jobs", "x", 1)
	r.connect("only").subscribe(jobs, 1).expectNothing()
	assert.Equal(t, r.dropped(mqtt.CauseSessionEnded), 1)
	assert.Equal(t, r.Stats().Queued, 0)
}

func TestATurnPicksTheMemberWhateverElseTheGroupIsGiven(t *testing.T) {
	r := newRig(t)
	a := r.connect("a").subscribe(jobs, 1)
	r.connect("away", persistent).subscribe(jobs, 1).disconnect()
	b := r.connect("b").subscribe(jobs, 1)
	for turn := uint64(1); turn < 5; turn++ {
		for _, job := range []string{"x", "y"} {
			r.inject(mqtt.Message{Topic: "jobs", Payload: []byte(job), QoS: 1, Audience: mqtt.Audience{Turn: turn}})
			[]*peer{a, b}[turn%2].take("jobs", job)
		}
	}
}
