package broker_test

// This file tests large messages that many queues share, and what a slow disk holds up.

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// queueBytesOnDisk adds up the values of all queues and of the bodies that they share.
func (r *rig) queueBytesOnDisk() (n int) {
	r.sync()
	for _, prefix := range []store.Prefix{store.Queues, store.QueueBodies} {
		assert.NoError(r.t, r.store.ScanPrefix(prefix.Key(), func(_, value []byte) (bool, error) {
			n += len(value)
			return true, nil
		}))
	}
	return n
}

func TestALargeMessageIsStoredOnceAndFreedWithItsLastQueue(t *testing.T) {
	const sessions = 40
	r := newRig(t)
	for i := range sessions {
		r.connect(fmt.Sprint(i), persistent).subscribe("firmware", 1).disconnect()
	}
	large := strings.Repeat(kilobyte, 1100)
	r.connect("pub").publish("firmware", large, 1)
	isStoredOnce := func() {
		t.Helper()
		assert.Equal(t, r.queueBytesOnDisk()/len(large), 1)
		assert.Equal(t, r.Stats().StoredQueueBytes/int64(len(large)), 1)
	}
	isStoredOnce()
	assert.Equal(t, r.Stats().Queued, sessions)

	// The sessions let go of it in every way that there is, with power cuts between.
	for i := range sessions {
		id := fmt.Sprint(i)
		if i%7 == 0 {
			r.sync()
			r.cutPower()
			isStoredOnce()
		}
		switch i % 4 {
		case 0:
			assert.Equal(t, r.EndSession(id), true)
		case 1:
			discarded, _ := r.Purge(id)
			assert.Equal(t, discarded, 1)
		case 2:
			r.connect(id).expectNothing() // A clean start.
		default:
			sub := r.connect(id, persistent)
			sub.take("firmware", large)
			sub.expectNothing()
		}
	}
	r.await("the message to be freed", func() bool { return r.queueBytesOnDisk() < len(large)/10 })
	r.cutPower()
	assert.Equal(t, r.Stats().StoredQueueBytes, 0)
	assert.Equal(t, r.queueBytesOnDisk() < len(large)/10, true)
}

func TestASlowDiskHoldsUpOnlyThoseWhoStore(t *testing.T) {
	r := newRig(t)
	r.connect("archive", persistent).subscribe("stored", 1).disconnect()
	storer, pub, sub := r.connect("storer"), r.connect("pub"), r.connect("sub").subscribe("live", 1)
	r.sync()
	r.fs.pauseSyncs()
	const messages = 60
	sent := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < messages && err == nil; i++ {
			err = storer.trySend(&packets.Publish{Topic: "stored", QoS: 1, PacketID: uint16(i + 1), Payload: make([]byte, 1<<20), Properties: &packets.Properties{}})
		}
		sent <- err
	}()
	r.await("the disk to be behind", r.store.Behind)

	pub.publish("live", "on time", 1)
	sub.take("live", "on time")
	sub.expectNothing()
	r.connect("newcomer").expectNothing()
	assert.Equal(t, r.Stats().Queued < messages, true)

	r.fs.resumeSyncs()
	assert.NoError(t, <-sent)
	for range messages {
		assert.Equal(t, expect[*packets.Puback](storer).ReasonCode, 0)
	}
}

func TestAPingIsAnsweredWhileAnAcknowledgementWaitsForTheDisk(t *testing.T) {
	r := newRig(t)
	p := r.connect("p")
	r.sync()
	r.fs.pauseSyncs()
	p.send(p.message("state", "on", 1, retained), &packets.Pingreq{})
	expect[*packets.Pingresp](p)
	r.fs.resumeSyncs()
	expect[*packets.Puback](p)
}

func TestWhatWaitsForTheDiskIsBounded(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.MaxBatchBytes = 50_000 })
	r.connect("archive", persistent).subscribe("kept", 1).disconnect()
	large := mqtt.Message{Topic: "kept", Payload: []byte(strings.Repeat(kilobyte, 70)), QoS: 1}
	r.store.Update(func(batch *store.Batch) {
		for range 3 {
			m := large
			r.Inject(batch, &m)
		}
	})
	assert.Equal(t, r.Stats().Queued, 2)
	assert.Equal(t, r.dropped(mqtt.CauseOverloaded), 1)

	pub := r.connect("pub")
	r.sync()
	pub.send(pub.message("kept", string(large.Payload[:60_000]), 1))
	assert.Equal(t, expect[*packets.Puback](pub).ReasonCode, 0)
	r.fs.pauseSyncs()
	for range 8 {
		pub.send(pub.message("kept", string(large.Payload[:60_000]), 1))
	}
	r.await("a refusal", func() bool { return len(r.Stats().Refused) > 0 })
	assert.Equal(t, r.Stats().Refused[0].Cause, string(mqtt.CauseOverloaded))
	r.fs.resumeSyncs()
}
