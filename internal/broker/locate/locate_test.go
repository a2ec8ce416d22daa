package locate

import (
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
)

func sources() (*geo.Atlas, *Rules) {
	hall := assert.Must(geo.NewMap(assert.Must(geo.At(48, 11)), 30, 2))
	pointer := func(text string) Pointer { return assert.Must(ParsePointer(text)) }
	return &geo.Atlas{Maps: map[string]*geo.Map{"hall": hall, "7": hall}}, &Rules{Sources: []Source{
		{Topic: "owntracks/+/+", Format: OwnTracks{}},
		{Topic: "robot", Format: VDA5050{}},
		{Topic: "truck", Format: Degrees{pointer("/gps~1fix/1"), pointer("/gps~1fix/0")}},
		{Topic: "truck", Format: Degrees{pointer("/lat"), pointer("/lon")}},
		{Topic: "cart", Format: Metres{X: pointer("/x"), Y: pointer("/y"), Map: "hall"}},
		{Topic: "tag", Format: Metres{X: pointer("/x"), Y: pointer("/y"), MapAt: pointer("/on/floor")}},
	}}
}

func TestPositionsInPayloads(t *testing.T) {
	const silent, lost = "says nothing", "is lost"
	atlas, rules := sources()
	for _, c := range []struct{ topic, payload, want, cause string }{
		{"owntracks/a/b", `{"_type":"location","lat":1.5,"lon":-2,"tst":9}`, "1.5,-2", ""},
		{"owntracks/a/b", "\uFEFF" + `{"_type":"location","lat":"1.5","lon":"-2"}`, "1.5,-2", ""},
		{"owntracks/a/b", `{"_type":"waypoint","lat":1,"lon":2}`, silent, ""},
		{"owntracks/a/b", `not JSON`, silent, ""},
		{"owntracks/a/b", ``, silent, ""},
		{"owntracks/a", `{"_type":"location","lat":1,"lon":2}`, silent, ""},
		{"owntracks/a/b", `{"_type":"location","lat":1}`, lost, "lacks"},
		{"owntracks/a/b", `{"_type":"location","lat":120,"lon":2}`, lost, "swapped"},
		{"owntracks/a/b", `{"_type":"location","lat":"NaN","lon":2}`, lost, "finite"},
		{"robot", `{"agvPosition":{"x":3,"y":4,"theta":0,"mapId":"hall","positionInitialized":true}}`, "map:hall,3,4", ""},
		{"robot", `{"mobileRobotPosition":{"x":3,"y":4,"mapId":"hall","localized":true}}`, "map:hall,3,4", ""},
		{"robot", `{"agvPosition":{"x":3,"y":4,"mapId":"hall","positionInitialized":false}}`, lost, ""},
		{"robot", `{"mobileRobotPosition":{"x":3,"y":4,"mapId":"hall","localized":false}}`, lost, ""},
		{"robot", `{"agvPosition":{"x":3,"y":4,"mapId":"roof","positionInitialized":true}}`, lost, `unknown map "roof"`},
		{"robot", `{"driving":true}`, silent, ""},
		{"truck", `{"gps/fix":[2,1]}`, "1,2", ""},
		{"truck", `{"lat":1,"lon":2}`, "1,2", ""},
		{"truck", `{"lat":null,"lon":null}`, lost, ""},
		{"truck", `{"lat":{},"lon":2}`, lost, "not a finite number"},
		{"truck", `{"gps/fix":[]}`, silent, ""},
		{"cart", `{"x":-1,"y":0}`, "map:hall,-1,0", ""},
		{"tag", `{"x":1,"y":2,"on":{"floor":7}}`, "map:hall,1,2", ""},
		{"tag", `{"x":1,"y":2}`, lost, "unknown map"},
	} {
		place, found, err := rules.Locate(atlas, c.topic, []byte(c.payload))
		want, _ := atlas.Place(c.want)
		if found != (c.want != silent) || !place.Equal(want) || (err != nil) != (c.cause != "") ||
			err != nil && !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s %s: got %v, %v, %v; want %s %s", c.topic, c.payload, place, found, err, c.want, c.cause)
		}
	}
}

func TestBadPointers(t *testing.T) {
	for _, text := range []string{"", "lat", "$.lat", "/a~2"} {
		if _, err := ParsePointer(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestEveryRuleThatAppliesNarrows(t *testing.T) {
	west, both, east := assert.Must(geo.At(0, -1)), assert.Must(geo.At(0, 0)), assert.Must(geo.At(0, 1))
	rules := &Rules{Fences: []FenceRule{
		{Topic: "road/#", Publish: assert.Must(geo.Circle(west, 120e3)), Subscribe: assert.Must(geo.Near(120e3))},
		{Topic: "road/ice", Users: []string{"car"}, Publish: assert.Must(geo.Circle(east, 120e3))},
	}}
	if f := rules.PublishFence("car", "road/ice"); !f.Contains(both) || f.Contains(west) || f.Contains(east) {
		t.Errorf("both rules give %v", f)
	}
	if f := rules.PublishFence("bus", "road/ice"); !f.Contains(west) || f.Contains(east) {
		t.Errorf("the first rule gives %v", f)
	}
	if f := rules.PublishFence("car", "rail"); f != nil {
		t.Errorf("no rule gives %v", f)
	}
	if f, partial := rules.SubscribeFence("car", "road/+"); !f.Moves() || partial != nil {
		t.Errorf("a filter within the rule gets %v and %v", f, partial)
	}
	f, partial := rules.SubscribeFence("car", "#")
	if f != nil || partial.Passes("road/ice", east, west) || !partial.Passes("road/ice", both, west) || !partial.Passes("rail", east, west) {
		t.Errorf("a wider filter gets %v and %v", f, partial)
	}
}

func FuzzLocate(f *testing.F) {
	f.Add([]byte(`{"_type":"location","lat":1,"lon":2,"x":1,"y":2,"gps/fix":[1,2],"agvPosition":{"positionInitialized":true}}`))
	atlas, rules := sources()
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, name := range []string{"owntracks/a/b", "robot", "truck", "tag"} {
			if place, found, err := rules.Locate(atlas, name, payload); place != nil && (!found || err != nil) {
				t.Fatalf("%s: %v, %v, %v", name, place, found, err)
			}
		}
	})
}
