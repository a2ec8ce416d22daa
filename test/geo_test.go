package test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/test/harness"
)

const warehouse = `
geo:
  maps:
    hall:      {origin: "48.137,11.575", rotation: 30}
    mezzanine: {origin: "48.137,11.575", rotation: 30, level: 1}
  zones:
    dock: "map:hall,POLYGON((0 0, 20 0, 20 8, 0 8))"
  locate:
    - {topic: "uagv/v2/+/+/+", format: vda5050}
  fences:
    - {topic: "uagv/#", users: [screen], subscribe: "zone:dock"}
    - {topic: "alarm", publish: "near:10"}
`

func TestRobotsThatKnowNoFencesAreFencedAcrossACrash(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	n.WriteFile("waybill.yaml", warehouse)
	n.Start()
	const stateTopic = "uagv/v2/maker/1/state"
	state := func(x int, floor string) string {
		return fmt.Sprintf(`{"agvPosition":{"x":%d,"y":8,"mapId":%q,"positionInitialized":true}}`, x, floor)
	}
	screen := harness.Login{ID: "screen", User: "screen", Persistent: true}
	robot := harness.Login{ID: "robot", Persistent: true}
	harness.Dial(t, n.MQTT, screen).Subscribe("uagv/#", 1).Close()
	c := harness.Dial(t, n.MQTT, robot).Subscribe("alarm", 1)
	for _, payload := range []string{state(21, "hall"), state(5, "mezzanine"), state(5, "roof"), state(20, "hall")} {
		c.Publish(stateTopic, payload, 1)
	}
	n.WaitLog(`unknown map \"roof\"`)
	n.Kill()
	n.Start()

	for _, at := range []string{"map:mezzanine,20,8", "map:hall,31,8", "map:hall,29,8"} {
		harness.Dial(t, n.MQTT, harness.Login{Properties: paho.UserProperties{{Key: "location", Value: at}}}).Publish("alarm", at, 1)
	}
	harness.Dial(t, n.MQTT, robot).Expect("alarm", "map:hall,29,8")
	harness.Dial(t, n.MQTT, screen).Expect(stateTopic, state(20, "hall"))
}

func TestAnOpsResultStaysInsideTheFenceOfItsResponseTopic(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	n.WriteFile("waybill.yaml", "geo:\n  fences:\n    - {topic: \"alarm/#\", publish: \"near:500\"}\n")
	n.Start()
	dialAt := func(location string) *harness.Client {
		return harness.Dial(t, n.MQTT, harness.Login{Properties: paho.UserProperties{{Key: "location", Value: location}}})
	}
	near, far := dialAt("52.521,13.405").Subscribe("alarm/#", 1), dialAt("48.857,2.352").Subscribe("alarm/#", 1).Subscribe("done", 1)
	// The second is refused at once, and the third by the ledger. The sender does not wait for any result.
	for i, body := range []string{`{}`, `{"typo":1}`, `{}`} {
		sender := dialAt("52.52,13.405")
		_, _ = sender.Send(&paho.Publish{Topic: "$asset/a/create", QoS: 1, Payload: []byte(body), Properties: &paho.PublishProperties{
			ResponseTopic: fmt.Sprint("alarm/", i),
		}})
		sender.Close()
		assert.Equal(t, near.Next().Topic, fmt.Sprint("alarm/", i))
	}
	near.Publish("done", "", 1)
	far.Expect("done", "")
}

// assetsWithin follows the pages of a list to their end.
func assetsWithin(n *harness.Node, fence string) (ids []string) {
	for after := ""; ; {
		var page struct {
			Items []op.Asset
			Next  *string
		}
		n.Get("/v1/assets?limit=20&within="+url.QueryEscape(fence)+after, &page)
		for _, item := range page.Items {
			ids = append(ids, item.Asset)
		}
		if page.Next == nil {
			return ids
		}
		after = "&after=" + *page.Next
	}
}

func TestAssetsAreFoundAndHeardByWhereTheyAre(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	n.WriteFile("waybill.yaml", warehouse)
	n.Start()
	const dock = "$geo/in/zone:dock/"
	live := harness.Dial(t, n.MQTT, harness.Login{ID: "live"}).Subscribe(dock+"$asset/+/events", 1)
	commitOp(t, n, "ann", op.Create, "nowhere", `{}`)
	commitOp(t, n, "ann", op.Create, "above", `{"location":"map:mezzanine,5,5"}`)
	commitOp(t, n, "ann", op.Create, "pallet", `{"location":"map:hall,25,5"}`)
	commitOp(t, n, "ann", op.Update, "pallet", `{"location":"map:hall,20,5"}`)
	commitOp(t, n, "ann", op.Update, "above", `{"location":{"lat":48.13705,"lon":11.57505,"level":1}}`)
	expectVersion(t, live, dock+"$asset/pallet/events", "pallet", 2)
	for _, filter := range []string{"$from/1/" + dock + "$asset/+/events", dock + "$asset/+/state"} {
		late := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe(filter, 1)
		expectVersion(t, late, strings.Replace(filter, "+", "pallet", 1), "pallet", 2)
	}
	assert.DeepEqual(t, assetsWithin(n, "zone:dock"), []string{"pallet"})
	assert.DeepEqual(t, assetsWithin(n, "circle:48.137,11.575,30"), []string{"above", "pallet"})
	commitOp(t, n, "ann", op.Update, "pallet", `{"location":null}`)
	assert.DeepEqual(t, assetsWithin(n, "circle:48.137,11.575,30"), []string{"above"})

	live.Subscribe("$reply/live", 1)
	for topic, body := range map[string]string{"$asset/x/create": `{"location":"120,50"}`, dock + "$asset/x/create": `{}`} {
		_, _ = live.Send(&paho.Publish{Topic: topic, Payload: []byte(body), QoS: 1}) // The result has the refusal too.
		expectResult(t, live, op.Invalid)
	}
}

func TestWithinAgreesWithAScan(t *testing.T) {
	t.Parallel()
	n, random := harness.Start(t), rand.New(rand.NewPCG(6, 2))
	scales := []float64{0.0003, 0.03, 3, 80} // in degrees, around a point of the antimeridian
	spot := func(scale float64) string {
		return fmt.Sprintf("%.6f,%.6f", scale*(random.Float64()-0.5), float64(1-2*random.IntN(2))*(180-scale*random.Float64()/2))
	}
	var places [200]*geo.Place
	for _, name := range []op.Name{op.Create, op.Update} {
		var ops []string
		for i := range places {
			at := spot(scales[random.IntN(len(scales))])
			places[i], _ = new(geo.Atlas).Place(at)
			ops = append(ops, fmt.Sprintf(`{"op":%q,"asset":"a%03d","location":%q}`, name, i, at))
		}
		assert.Equal(t, n.Do("POST", "/v1/ops?wait=1m", "["+strings.Join(ops, ",")+"]", nil), 200)
	}
	found := 0
	for i := range 24 {
		scale := scales[i%len(scales)]
		text := fmt.Sprintf("circle:%s,%f", spot(scale), scale*60e3*random.Float64())
		if i >= 20 {
			text = fmt.Sprintf("POLYGON((%f 0,-180 %f,%f %f))", 180-scale/2, scale/2, scale/3-180, -scale/2)
		}
		fence, err := new(geo.Atlas).Fence(text)
		assert.NoError(t, err)
		var want []string
		for id, place := range places {
			if fence.Contains(place) {
				want = append(want, fmt.Sprintf("a%03d", id))
			}
		}
		assert.DeepEqual(t, assetsWithin(n, text), want)
		found += len(want)
	}
	if found < len(places) {
		t.Errorf("%d assets say little about the index", found)
	}
}
