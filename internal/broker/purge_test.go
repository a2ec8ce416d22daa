package broker_test

import (
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestAPurgeReleasesTheIdentifiersThatTheClientMayHold(t *testing.T) {
	r := newRig(t)
	pub, sub := r.connect("pub"), r.connect("sub", persistent, receiveMaximum(3)).subscribe("t", 2)
	for _, qos := range []byte{1, 2, 1, 1, 2} {
		pub.publish("t", "stale", qos)
	}
	sub.hear("t", "stale")
	held := sub.hear("t", "stale").PacketID
	sub.hear("t", "stale")
	sub.drop()
	r.awaitClients(1)
	discarded, _ := r.Purge("sub")
	assert.Equal(t, discarded, 5)
	pub.publish("t", "fresh", 2)

	r.cutPower()
	sub = r.connect("sub", persistent)
	assert.Equal(t, expect[*packets.Pubrel](sub).PacketID, held)
	sub.send(&packets.Pubcomp{PacketID: held})
	sub.take("t", "fresh")
	sub.expectNothing()
	assert.Equal(t, r.Stats().Queued, 0)
}

func TestAConnectedClientGoesOnAfterAPurge(t *testing.T) {
	for _, expiry := range []uint32{0, 3600} {
		r := newRig(t)
		pub, sub := r.connect("pub"), r.connect("sub", lasting(expiry), receiveMaximum(1)).subscribe("t", 1)
		stale := strings.Repeat("x", 10_000) // The queue goes to the disk.
		for range 20 {
			pub.publish("t", stale, 1)
		}
		inFlight := sub.hear("t", stale)
		discarded, _ := r.Purge("sub")
		assert.Equal(t, discarded, 20)
		assert.Equal(t, r.Stats().QueuedBytes, 0)
		sub.complete(inFlight)
		fresh := strings.Repeat("y", 10_000)
		for range 20 {
			pub.publish("t", fresh, 1)
		}
		for range 20 {
			sub.take("t", fresh)
		}
		sub.expectNothing()
	}
}
