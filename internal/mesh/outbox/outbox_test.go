package outbox

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

func sample() []byte {
	m := &mqtt.Message{ID: mqtt.MessageID{Run: 1, N: 2}, Topic: "t", QoS: 1, Payload: []byte("hi")}
	return (&Envelope{Message: m, Groups: []string{"g"}, Value: true}).Append(nil)
}

func TestGoldenParcel(t *testing.T) {
	if got := hex.EncodeToString(sample()); got != "02"+"010167"+"01"+"000000000000000102"+"0174"+"6869" {
		t.Fatal(got)
	}
}

func FuzzParcel(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, b []byte) {
		p := Envelope{Message: new(mqtt.Message)}
		if p.Decode(b) != nil {
			return
		}
		once := p.Append(nil)
		if err := p.Decode(once); err != nil || !bytes.Equal(p.Append(nil), once) {
			t.Fatalf("%x does not survive: %v", b, err)
		}
	})
}

func TestEpochsDrainInOrderAndLeaveNothing(t *testing.T) {
	st, err := store.Open("data", store.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = st.Close() }()
	logs, err := logstore.Open(logstore.Options{Store: st, Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))})
	if err != nil {
		t.Fatal(err)
	}
	var o *Outbox
	step := func(wantBacklog uint64, wantSince mqtt.Millis, wantEpochs int, change func(*store.Batch)) {
		t.Helper()
		if err := st.UpdateSync(t.Context(), change); err != nil {
			t.Fatal(err)
		}
		st.Locked(func() {
			backlog, since := o.Backlog()
			if backlog != wantBacklog || since != wantSince || len(logs.All()) != wantEpochs || (o.Backpressure.Used() == 0) != (backlog == 0) {
				t.Errorf("%d messages since %d, in %d epochs and %d bytes", backlog, since, len(logs.All()), o.Backpressure.Used())
			}
		})
	}
	run := func(now mqtt.Millis) func(*store.Batch) {
		return func(batch *store.Batch) {
			o = Open(batch, logs, "out", logs.All(), 1<<20, now)
			o.Put(batch, sample(), now+500)
			o.Put(batch, sample(), now+500)
		}
	}
	acknowledge := func(batch *store.Batch) { o.Acknowledge(batch, o.Oldest(), o.Oldest().Durable().Head) }
	step(2, 1500, 1, run(1000))
	step(4, 2000, 2, run(2000))
	step(2, 2500, 1, acknowledge)
	step(0, 0, 1, acknowledge)
	step(0, 0, 1, o.Trim)
	step(2, 3500, 1, run(3000))
	if last := o.Oldest().Durable().Head.Records; last != 6 {
		t.Errorf("the sixth message is numbered %d", last)
	}
}
