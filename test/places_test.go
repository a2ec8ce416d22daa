package test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// writeLargeZone writes a disc of 16,000 vertices and one degree around 0,5, and returns its path.
func writeLargeZone(t *testing.T) string {
	ring := make([]string, 16_000)
	for i := range ring {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(len(ring)))
		ring[i] = fmt.Sprintf("[%f,%f]", 5+cos, sin)
	}
	path := filepath.Join(t.TempDir(), "land.geojson")
	assert.NoError(t, os.WriteFile(path, []byte(`{"type":"Polygon","coordinates":[[`+strings.Join(ring, ",")+`]]}`), 0o600))
	return path
}

func TestLargeZonesAndBridgedDevicesWorkAcrossNodes(t *testing.T) {
	t.Parallel()
	const inside, justOutside = "$geo/at/0,5.9999/", "$geo/at/0,6.0001/"
	s := startSites(t, []string{"both", "both"}, fmt.Sprintf("geo.zones={land: %q}", "file:"+writeLargeZone(t)),
		`geo.locate=[{topic: "fleet/+/+", lat: /lat, lon: /lon, device: "fleet/+"}]`)
	in, out := s.dial(1, "in").Subscribe(inside+"news", 1), s.dial(1, "out").Subscribe(justOutside+"news", 1)
	screen := s.dial(1, "screen").Subscribe("$geo/in/zone:land/fleet/+/door", 1)
	s.settle()

	pub := s.dial(0, "pub")
	pub.Publish("$geo/in/zone:land/news", "for the zone", 1)
	pub.Publish("news", "for all", 1)
	in.Expect(inside+"news", "for the zone")
	out.Expect(justOutside+"news", "for all")

	bridge := s.dial(0, "bridge")
	bridge.Publish("fleet/1/gps", `{"lat":0,"lon":6.0001}`, 1)
	bridge.Publish("fleet/2/gps", `{"lat":0,"lon":5.9999}`, 1)
	bridge.Publish("fleet/1/door", "open", 1)
	bridge.Publish("fleet/2/door", "open", 1)
	screen.Expect("$geo/in/zone:land/fleet/2/door", "open")

	var shown struct {
		Zones   []struct{ Rings [][][2]float64 }
		Clients []struct{ Client, Device string }
	}
	s.nodes[0].Get("/v1/map?within=zone:land", &shown)
	assert.Equal(t, fmt.Sprint(shown.Clients), "[{bridge fleet/2}]")
	if n := len(shown.Zones[0].Rings[0]); n < 500 || n > 2000 {
		t.Errorf("the zone is drawn with %d vertices", n)
	}
}

func TestADeviceFilterMustFitItsRule(t *testing.T) {
	t.Parallel()
	for _, device := range []string{"fleet/#", "lorry/+", "fleet/+/+/+"} {
		harness.Run(t, "config", "check", "--dir", t.TempDir(), "--set", `geo.locate=[{topic: "fleet/+/+", lat: /lat, lon: /lon, device: "`+device+`"}]`).
			Expect(t, 1, "name a device")
	}
}
