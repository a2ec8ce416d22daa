package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/node/config"
)

func geoOf(t *testing.T, dir, yaml string) (geoSettings, error) {
	t.Helper()
	cfg, err := config.Parse(dir, "waybill.yaml", yaml, nil)
	if err != nil {
		t.Fatal(err)
	}
	return readGeo(cfg)
}

func TestGeoSectionInEveryForm(t *testing.T) {
	const box = `{"type": "Polygon", "coordinates": [[[10, 47], [12, 47], [12, 49], [10, 49]]]}`
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "yard.geojson"), []byte("\uFEFF"+box+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := geoOf(t, dir, `
geo:
  area: zone:saved
  maps:
    hall: {origin: "48,11", rotation: 90, level: 1}
  zones:
    saved: file:yard.geojson
    pasted: `+box+`
    dock: "map:hall,POLYGON((0 0,9 0,9 9,0 9))"
  locate:
    - {topic: "cart/+", x: /x, y: /y, map: hall}
  fences:
    - {topic: "cart/#", users: [ann], publish: "zone:dock"}
`)
	if err != nil {
		t.Fatal(err)
	}
	cart, _, err := s.Rules.Locate(s.Atlas, "cart/1", []byte(`{"x":1,"y":2}`))
	if err != nil || !s.area.Equal(s.Atlas.Zones["pasted"]) || !s.area.Contains(cart) {
		t.Errorf("the cart is at %v (%v), and the area is %v", cart, err, s.area)
	}
	if fence := s.Rules.PublishFence("ann", "cart/1"); fence == nil || !fence.Contains(cart) {
		t.Errorf("the rule gives %v", fence)
	}
}

func TestBadGeoSectionNamesLineAndCause(t *testing.T) {
	for line, want := range map[string]string{
		`area: "near:5"`:                                "does not move",
		`area: "zone:moon"`:                             "unknown zone",
		`zones: {a: "circle:120,5,1"}`:                  "swapped",
		`zones: {a: ""}`:                                "needs an area",
		`zones: {a: "file:absent.geojson"}`:             "absent.geojson",
		`maps: {a: {level: 1}}`:                         "not a location",
		`maps: {"a,b": {origin: "1,2"}}`:                "comma",
		`locate: [{format: owntracks}]`:                 "needs a topic",
		`locate: [{topic: "a/#/b", format: owntracks}]`: "topic",
		`locate: [{topic: a}]`:                          "give one of",
		`locate: [{topic: a, format: vda5050}]`:         "geo.maps",
		`locate: [{topic: a, lat: lat, lon: /lon}]`:     "JSON pointer",
		`locate: [{topic: a, x: /x, y: /y, map: b}]`:    "unknown map",
		`fences: [{topic: a}]`:                          "has no fence",
	} {
		_, err := geoOf(t, t.TempDir(), "geo:\n  "+line)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "waybill.yaml:2: geo.") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
