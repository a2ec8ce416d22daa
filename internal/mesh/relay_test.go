package mesh

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

func TestANodeThatReturnsGetsRetainedValuesFromAnySibling(t *testing.T) {
	for _, publisher := range []string{"m1", "m2"} {
		t.Run(publisher, func(t *testing.T) {
			n := plan(t, "m1", "m1", publisher)
			n.nodes[0].options.Rules.Import = sharing("door", "gone")
			a, _, origin := n.start()
			pub := origin.client()
			pub.Retain("door", "closed")
			pub.Retain("gone", "soon")
			n.settle()
			a.stop()
			pub.Retain("door", "open")
			pub.Retain("gone", "")
			want := "door=open"
			if publisher != "m1" {
				pub.Retain("a topic that is not imported", "x")
			}
			n.settle()
			origin.stop()
			a.start()
			a.awaitRetained(want)
			assert.Equal(t, a.client().Subscribe("door", 1).Expect("door", "open").Properties.User.Get("origin"), publisher+"/n3")
		})
	}
}

// sendValue sends a value as a peer with a wrong clock, or a hostile one, would.
func (s *site) sendValue(to *site, m mqtt.Message) {
	m.ID, m.Retain = mqtt.MessageID{Run: math.MaxUint64, N: 1}, true
	s.update(func(batch *store.Batch) {
		s.allPeers()[to.options.Name].outbox.Put(batch, (&outbox.Envelope{Message: &m, Value: true}).Append(nil), now())
	})
	s.net.settle()
}

func TestAStampFarInTheFutureDoesNotPinATopic(t *testing.T) {
	for name, stamp := range map[string]uint64{"a year": mqtt.StampAt(now().Add(365 * 24 * time.Hour)), "the last": math.MaxUint64} {
		t.Run(name, func(t *testing.T) {
			a, b, wrong := plan(t, "m1", "m1", "m2").start()
			wrong.sendValue(a, mqtt.Message{Topic: "t", Payload: []byte("pinned"), Stamp: stamp})
			a.awaitRetained("t=pinned")
			arrived := now()
			assert.Eventually(t, "the next millisecond", func() bool { return now() > arrived })
			b.client().Retain("t", "later")
			a.awaitRetained("t=later")
			a.client().Retain("t", "last")
			b.awaitRetained("t=last")
		})
	}
}

func TestOnlyASiblingCanNameAnotherOrigin(t *testing.T) {
	a, b, partner := plan(t, "m1", "m1", "m2").start()
	b.stop()
	partner.sendValue(a, mqtt.Message{Topic: "t", Payload: []byte("x"), Stamp: 1, Origin: "m1/n2"})
	assert.Equal(t, a.client().Subscribe("t", 1).Expect("t", "x").Properties.User.Get("origin"), "m2/n3")
}

func TestALargeParcelArrivesWholeAcrossARestart(t *testing.T) {
	n := plan(t, "m1", "m1")
	n.nodes[0].options.Rules.Local = []string{"local"} // Each entry is then searched for forbidden messages.
	a, b, _ := n.start()
	content := bytes.Repeat([]byte("parcel"), fragmentBytes/2)
	a.update(func(batch *store.Batch) {
		a.allPeers()["n2"].outbox.Put(batch, outbox.Fragment{Content: []byte("start "), More: true}.Append(nil), now())
	})
	n.settle()
	b.restartOn(b.backup())
	parcels := make(chan []byte, 1)
	b.store.Locked(func() { b.HandleParcels(func(_ *store.Batch, _ Node, got []byte) { parcels <- bytes.Clone(got) }) })
	a.update(func(batch *store.Batch) { a.SendParcel(batch, "n2", content) })
	n.settle()
	assert.Equal(t, bytes.Equal(<-parcels, append([]byte("start "), content...)), true)
}
