package geo

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

// coast is a WKT ring of n vertices around a point, with bays of several sizes.
func coast(lon, lat, radius float64, n int) string {
	vertices := make([]string, n)
	for i := range vertices {
		angle := 2 * math.Pi * float64(i) / float64(n)
		r := radius * (1 + 0.2*math.Sin(5*angle) + 0.05*math.Sin(61*angle) + 0.01*math.Sin(997*angle))
		vertices[i] = fmt.Sprintf("%.8f %.8f", lon+r*math.Cos(angle), lat+r*math.Sin(angle))
	}
	return "(" + strings.Join(vertices, ",") + ")"
}

// squares are WKT rings on a grid of one degree around 0,0, n in all.
func squares(n int) (rings []string) {
	side := int(math.Ceil(math.Sqrt(float64(n))))
	for i := range n {
		rings = append(rings, coast(float64(i%side)/float64(side)-0.5, float64(i/side)/float64(side)-0.5, 0.3/float64(side), 4))
	}
	return rings
}

// largeZones are texts of about n vertices, within two degrees of 0,0.
func largeZones(n int) map[string]string {
	return map[string]string{
		"coast":   "POLYGON(" + coast(0, 0, 1, n) + ")",
		"islands": "MULTIPOLYGON((" + strings.Join(squares(n/4), "),(") + "))",
		"lakes":   "POLYGON(" + coast(0, 0, 1.5, n/2) + "," + strings.Join(squares(n/8), ",") + ")",
	}
}

func TestALargeZoneAgreesWithItsPlainPolygons(t *testing.T) {
	for name, text := range largeZones(16_000) {
		t.Run(name, func(t *testing.T) {
			var here, peer Atlas
			zone, plain := assert.Must(here.LoadZone(text)), assert.Must(here.fence(text, limits{MaxZoneText, MaxZoneVertices}))
			assert.Must(peer.LoadZone(text))
			encoded := zone.Append(nil)
			decoded := assert.Must(DecodeFence(encoded))
			assert.Equal(t, decoded.Size(), zone.Size())
			assert.Equal(t, decoded.Shapes(), zone.Shapes())

			random, lines, inside := rand.New(rand.NewPCG(1, 2)), plain.lines(), 0
			for i := range 1500 {
				p := assert.Must(At(4*random.Float64()-2, 4*random.Float64()-2))
				if line := lines[random.IntN(len(lines))].points; i%3 > 0 { // on a vertex, or some metres from one
					lat, lon := coordAt(line[random.IntN(len(line))]).degrees()
					p = assert.Must(At(lat+float64(i%3-1)*random.NormFloat64()*1e-4, lon))
				}
				want := plain.Contains(p)
				if zone.Contains(p) != want || peer.Contains(decoded, p) != want || want && !decoded.Contains(p) {
					t.Fatalf("%v inside is %v, but here %v, on a peer %v, and in the outline %v", p, want, zone.Contains(p), peer.Contains(decoded, p), decoded.Contains(p))
				}
				if want {
					inside++
					assert.Equal(t, zone.Intersects(assert.Must(Circle(p, 1))), true)
				}
			}
			drawn := 0
			for _, ring := range zone.Rings() {
				drawn += len(ring)
			}
			if inside < 500 || inside > 1400 || len(encoded) > 6000 || drawn < 100 || drawn > sketchVertices {
				t.Errorf("%d places are inside, the stand-in has %d bytes, and %d vertices are drawn", inside, len(encoded), drawn)
			}
			assert.Equal(t, decoded.Contains(assert.Must(At(1.9, 1.9))), false)
		})
	}
}

func TestZonesWithOneOutlineAreToldApart(t *testing.T) {
	var atlas Atlas
	shell, middle := coast(0, 0, 1, MaxVertices+1), assert.Must(At(0, 0))
	for want, text := range map[bool]string{true: "POLYGON(" + shell + ")", false: "POLYGON(" + shell + "," + coast(0, 0, 0.001, 4) + ")"} {
		narrowed := assert.Must(Circle(middle, 5)).Narrow(assert.Must(atlas.LoadZone(text)))
		assert.Equal(t, atlas.Contains(assert.Must(DecodeFence(narrowed.Append(nil))), middle), want)
	}
}

func TestASmallZoneIsSentWhole(t *testing.T) {
	text := "POLYGON(" + coast(0, 0, 1, MaxVertices) + ")"
	assert.Equal(t, assert.Must(new(Atlas).LoadZone(text)).Equal(assert.Must(new(Atlas).Fence(text))), true)
}

func TestTheLimitOfAZone(t *testing.T) {
	zone := assert.Must(new(Atlas).LoadZone("POLYGON(" + coast(0, 0, 1, MaxZoneVertices) + ")"))
	middle := assert.Must(At(0, 0))
	assert.Equal(t, zone.Contains(middle), true)
	_, err := new(Atlas).LoadZone("POLYGON(" + coast(0, 0, 1, MaxZoneVertices+1) + ")")
	assert.ErrorContains(t, err, "500000")
}

func BenchmarkZone(b *testing.B) {
	for _, n := range []int{20_000, MaxZoneVertices} {
		for name, text := range largeZones(n) {
			var zone *Fence
			b.Run(fmt.Sprint(name, "/", n, "/load"), func(b *testing.B) {
				for b.Loop() {
					zone = assert.Must(new(Atlas).LoadZone(text))
				}
			})
			b.Run(fmt.Sprint(name, "/", n, "/check"), func(b *testing.B) {
				if zone == nil {
					zone = assert.Must(new(Atlas).LoadZone(text))
				}
				random := rand.New(rand.NewPCG(1, 2))
				for b.Loop() {
					zone.Contains(assert.Must(At(random.Float64()-0.5, 2*random.Float64()-1)))
				}
			})
		}
	}
}
