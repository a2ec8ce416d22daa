package broker_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

func TestALargeZoneIsExactWhereverItsMessageHasBeen(t *testing.T) {
	const vertices, inside, justOutside = geo.MaxVertices + 1, "0,0.9999", "0,1.0001"
	var ring []string
	for i := range vertices {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / vertices)
		ring = append(ring, fmt.Sprint(cos, sin))
	}
	atlas := new(geo.Atlas)
	zone := assert.Must(atlas.LoadZone("POLYGON((" + strings.Join(ring, ",") + "))"))
	atlas.Zones = map[string]*geo.Fence{"land": zone}
	fromPeer := assert.Must(geo.DecodeFence(zone.Append(nil)))
	assert.Equal(t, fromPeer.Contains(assert.Must(atlas.Place(justOutside))), true)

	r := newRig(t, func(r *rig) { r.options.Geo.Atlas, r.options.Limits.SubscriptionBytes = atlas, 20_000 })
	r.connect("stored", persistent).subscribe("$geo/in/zone:land/rail", 1)
	r.connect("pub").publish("$geo/in/zone:land/road", "retained", 1, retained)
	r.cutPower()
	in, out := r.connect("in", locatedAt(inside)).subscribe("road", 0), r.connect("out", locatedAt(justOutside)).subscribe("road", 0)
	in.hear("road", "retained")
	r.inject(mqtt.Message{Topic: "road", Payload: []byte("from a peer"), Fence: fromPeer})
	in.hear("road", "from a peer")
	out.expectNothing()

	out.publish("rail", "outside", 1)
	in.publish("rail", "inside", 1)
	r.connect("stored", persistent).take("$geo/in/zone:land/rail", "inside")
	out.send(out.message("$geo/location", inside, 0))
	out.hear("road", "retained")
}

func TestStoredTextKeepsItsMeaningWhereNewTextIsRefused(t *testing.T) {
	const box = "POLYGON((-100 -10,100 -10,100 10,-100 10))"
	const fenced = "$geo/in/" + box + "/"
	r := newRig(t)
	r.connect("old", persistent).goTo("0,180").disconnect()
	will := &state.Will{Message: mqtt.Message{Topic: "$geo/at/0,179/" + fenced + "road", Payload: []byte("will"), QoS: 1}}
	r.store.Update(func(batch *store.Batch) {
		batch.Set(append(record.AppendBytes(store.Sessions.Key(), "old"), fenced+"road"...), (&state.Subscription{Options: 1, Fence: box}).Append(nil))
		batch.Set(record.AppendBytes(store.Sessions.Key(), "gone"), (&state.Header{Client: &mqtt.Client{ID: "gone"}, Will: will}).Append(nil))
	})
	r.sync()
	r.cutPower()
	r.connect("old", persistent).take(fenced+"road", "will")
	assert.Equal(t, r.connect("new").tryPublish(fenced+"road", "x", 1), packets.PubackTopicNameInvalid)
	assert.Equal(t, r.tryConnect("new", withWill(fenced+"road", "x", 0)).connack.ReasonCode, packets.ConnackTopicNameInvalid)
}
