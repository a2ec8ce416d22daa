package broker_test

import (
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const goldenStore = "testdata/store-v1.txt"

// fillStore leaves one of each kind of stored thing.
func fillStore(r *rig) {
	r.connect("worker", persistent).subscribe("$share/g/jobs", 1).disconnect()
	p := r.connect("robot", persistent, asUser("ops"), receiveMaximum(2), withWill("state", "gone", 9))
	p.trySubscribe(packets.SubOptions{Topic: "jobs", QoS: 2, NoLocal: true}, &packets.Properties{SubscriptionIdentifier: new(7)})
	r.store.Update(func(batch *store.Batch) {
		for n := range uint64(3) {
			r.Inject(batch, &mqtt.Message{
				ID: mqtt.MessageID{Run: 0xAB, N: n + 1}, Topic: "jobs", Payload: fmt.Append(nil, n), QoS: 2, Retain: true,
				Props: packet.Carried(nil).WithUser("k", "v"), Expires: 1 << 42, Origin: "m/n", Stamp: 5,
			})
		}
	})
	first := p.hear("jobs", "0")
	p.hear("jobs", "1")
	p.send(&packets.Pubrec{PacketID: first.PacketID})
	expect[*packets.Pubrel](p)
	p.send(&packets.Publish{Topic: "$once/1/nobody", QoS: 2, PacketID: 300, Properties: &packets.Properties{}})
	expect[*packets.Pubrec](p)
}

func TestStoredBytesStayAsTheyAre(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		fillStore(r)
		var dump bytes.Buffer
		assert.Equal(t, r.store.Scan([]byte{1}, nil, func(key, value []byte) (bool, error) {
			fmt.Fprintf(&dump, "%x %x\n", key, value)
			return true, nil
		}), nil)
		if *update {
			assert.Equal(t, os.WriteFile(goldenStore, dump.Bytes(), 0o600), nil)
		}
		want, _ := os.ReadFile(goldenStore)
		assert.Equal(t, dump.String(), string(want))
	})
}

func TestStoredBytesOpenWhole(t *testing.T) {
	golden, err := os.ReadFile(goldenStore)
	assert.Equal(t, err, nil)
	timed(t, func(t *testing.T, r *rig) {
		r.store.Update(func(batch *store.Batch) {
			for line := range strings.Lines(string(golden)) {
				key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				batch.Set(unhex(key), unhex(value))
			}
		})
		r.sync()
		r.cutPower()
		watcher := r.connect("watcher").subscribe("#", 0)
		watcher.take("jobs", "2")
		watcher.take("state", "gone")
		worker := r.connect("worker", persistent)
		for _, payload := range []string{"0", "1", "2"} {
			worker.take("jobs", payload)
		}
		p := r.connect("robot", persistent, asUser("ops"))
		assert.Equal(t, expect[*packets.Pubrel](p).PacketID, 1)
		assert.Equal(t, p.hear("jobs", "1").Duplicate, true)
		props := p.hear("jobs", "2").Properties
		assert.Equal(t, fmt.Sprint(props.User, *props.SubscriptionIdentifier), "[{k v} {origin m/n}] 7")
		p.send(&packets.Pubrel{PacketID: 300})
		assert.Equal(t, expect[*packets.Pubcomp](p).ReasonCode, 0)
		p.publish("$once/1/repeat", "x", 1)
		watcher.expectNothing()
	})
}

// FuzzStoredForms checks that whatever a decoder accepts is encoded again to something that it reads the same.
func FuzzStoredForms(f *testing.F) {
	golden, _ := os.ReadFile(goldenStore)
	for _, field := range strings.Fields(string(golden)) {
		seed, _ := hex.DecodeString(field)
		f.Add(seed)
	}
	type form interface {
		Decode([]byte) error
		Append([]byte) []byte
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		_ = new(state.Entry).Decode(b, nil)
		for _, v := range []form{new(mqtt.Message), new(state.Header), new(state.Subscription)} {
			if v.Decode(b) == nil {
				once := v.Append(nil)
				assert.Equal(t, v.Decode(once), nil)
				assert.Equal(t, string(v.Append(nil)), string(once))
			}
		}
	})
}
