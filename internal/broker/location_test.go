package broker_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

func TestARetainedMessageKeepsItsFenceAndPlace(t *testing.T) {
	r := newRig(t)
	r.connect("pub").publish(inParis+forBerlin+"news", "x", 1, retained)
	r.cutPower()
	r.connect("passes").subscribe(inBerlin+forParis+"news", 0).hear(inBerlin+forParis+"news", "x")
	r.connect("is outside").subscribe(inParis+"news", 0).expectNothing()
	r.connect("hears others").subscribe(inBerlin+forBerlin+"news", 0).expectNothing()
}

func TestARetainedMessageComesOnEachEntry(t *testing.T) {
	r := newRig(t)
	pub := r.connect("pub")
	pub.publish("$geo/at/0,0/$geo/in/near:2000/road/ice", "old", 1, retained)
	pub.publish("$geo/in/near:2000/road/ice", "ice", 1, retained)
	pub.publish("$geo/in/near:2000/rail/ice", "other topic", 1, retained)
	car := r.connect("car").subscribe("road/#", 1)
	drive := func(to string) { car.send(car.message(broker.LocationTopic, to, 0)) }
	for range 2 {
		drive("0,0.1")
		drive("0,0.01")
		assert.Equal(t, car.take("road/ice", "ice").Retain, true)
		drive("0,0")
		car.expectNothing()
	}

	car = r.connect("short-sighted", locatedAt("0,0.01")).subscribe("$geo/in/near:200/road/#", 0)
	drive("0,0.001")
	car.hear("$geo/in/near:200/road/ice", "ice")
	drive("0,0")
	drive("0,0.1")
	car.expectNothing()
	pub.publish("road/ice", "", 1, retained)
	drive("0,0")
	car.expectNothing()
}

func TestLocationsAndFencesOutliveAPowerCut(t *testing.T) {
	r := newRig(t, func(r *rig) {
		r.options.Geo.Atlas = &geo.Atlas{Zones: map[string]*geo.Fence{"paris": fenceOf(t, "circle:48.857,2.352,9000")}}
	})
	car := r.connect("car", persistent).subscribe("$geo/in/near:9000/near", 1).subscribe(inParis+"here", 1).subscribe("$geo/in/zone:paris/zone", 1)
	car.goTo("52.52,13.405")
	r.options.Geo.Atlas = nil
	r.cutPower()
	r.awaitLog("stored subscription", "unknown zone")
	pub := r.connect("pub")
	for _, name := range []string{inParis + "near", inParis + "zone", forParis + "here", inBerlin + "near", forBerlin + "here"} {
		pub.publish(name, name, 1)
	}
	car = r.connect("car", persistent, locatedAt("0,0"))
	car.take("$geo/in/near:9000/near", inBerlin+"near")
	car.take(inParis+"here", forBerlin+"here")
	car.expectNothing()
}

func TestALocationGoesStale(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		steady, silent := r.connect("steady").subscribe(inBerlin+"road", 0), r.connect("silent").subscribe(inBerlin+"road", 0)
		r.connect("away", persistent).subscribe(inBerlin+"road", 1).disconnect()
		time.Sleep(50 * time.Second)
		steady.goTo("52.52,13.405")
		time.Sleep(10*time.Second + time.Millisecond)
		r.connect("pub").publish(forBerlin+"road", "x", 1)
		steady.hear(inBerlin+"road", "x")
		silent.expectNothing()
		r.connect("away", persistent).goTo("52.52,13.405").disconnect()
		located := time.Now()
		time.Sleep(10 * time.Second)
		r.cutPower()
		r.connect("pub").publish(forBerlin+"road", "in time", 1)
		time.Sleep(time.Minute + time.Millisecond - time.Since(located))
		r.connect("pub").publish(forBerlin+"road", "too late", 1)
		away := r.connect("away", persistent)
		away.take(inBerlin+"road", "in time")
		away.expectNothing()
	}, func(r *rig) { r.options.Geo.LocationTTL = time.Minute })
}

// trail writes down moves, and why messages went nowhere.
type trail struct {
	mu    sync.Mutex
	lines []string
}

func (tr *trail) add(format string, args ...any) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.lines = append(tr.lines, fmt.Sprintf(format, args...))
}

func (tr *trail) Moved(_ *store.Batch, c *mqtt.Client, from, to *geo.Place) {
	tr.add("%s from %v to %v", c.ID, from, to)
}

func (tr *trail) Throttle() {}

func (tr *trail) Observe(a *mqtt.Action) {
	if a.Kind == mqtt.Publish && a.Cause != "" {
		tr.add("%s: %s", a.Topic, a.Cause)
	}
}

func TestSeamsHearOfMovesAndOfFencedOutMessages(t *testing.T) {
	tr := new(trail)
	r := newRig(t, func(r *rig) {
		r.hooks.LocationWatchers, r.hooks.Observers = []broker.LocationWatcher{tr}, []broker.Observer{tr}
	})
	car := r.connect("car", locatedAt("1,1")).subscribe("$geo/in/near:5/road", 0).subscribe("rail", 0).goTo("2,2").goTo("2,2")
	for _, name := range []string{"road", forParis + "rail", forParis + "sea"} {
		r.connect("pub").publish(name, "x", 1)
	}
	car.disconnect()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	assert.Equal(t, strings.Join(tr.lines, "; "),
		"car from unknown to 1,1; car from 1,1 to 2,2; road: fence; rail: fence; sea: no_subscriber; car from 2,2 to unknown")
}

func TestStoredGeoBytesStayAsTheyAre(t *testing.T) {
	place, err := geo.At(1e-9, 2e-9)
	assert.Equal(t, err, nil)
	for want, value := range map[string]interface{ Append([]byte) []byte }{
		"04 01'c' 00 00 00 00  07 04 01000204": &state.Header{Client: &mqtt.Client{ID: "c"}, Place: place, Located: 7},
		"04 00 00  06'near:5'":                 &state.Subscription{Fence: "near:5"},
		"8003 0000000000000000 00  04 01000204  07 01010205000204  01't'": &mqtt.Message{
			Topic: "t", Place: place, Fence: fenceOf(t, "near:0.005").Around(place),
		},
	} {
		assert.Equal(t, fmt.Sprintf("%x", value.Append(nil)), fmt.Sprintf("%x", unhex(want)))
	}
}

func TestAnAdminsDeletionGoesWhereTheRetainedMessageWent(t *testing.T) {
	r := newRig(t)
	inside := r.connect("inside").subscribe(inBerlin+forParis+"news", 0)
	r.connect("pub").publish(inParis+forBerlin+"news", "x", 1, retained)
	inside.hear(inBerlin+forParis+"news", "x")
	assert.Equal(t, r.DeleteRetained("admin", "#"), 1)
	inside.hear(inBerlin+forParis+"news", "")
	assert.Equal(t, len(r.ListRetained("#", "", 1)), 0)
}
