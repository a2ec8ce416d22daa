package geo

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestRingsLieOnTheBoundary(t *testing.T) {
	var index Index[string]
	texts := []string{"POLYGON((0 50,60 50,60 60,0 60,0 50),(20 57,30 57,30 59,20 57))", "circle:10,179.9,50000"}
	var rings [][][][2]float64
	for _, text := range texts {
		fence, err := new(Atlas).Fence(text)
		if err != nil {
			t.Fatal(err)
		}
		index.Add(fence, text)
		rings = append(rings, fence.Rings())
	}
	if got := slices.Sorted(index.All()); !slices.Equal(got, texts) {
		t.Errorf("the index holds %q", got)
	}
	// The great circle from 50°N to 50°N over 60° of longitude rises to 54°N.
	if polygon := rings[0]; len(polygon) != 2 || !slices.ContainsFunc(polygon[0], func(p [2]float64) bool { return math.Abs(p[0]-30) < 2 && math.Abs(p[1]-54) < 0.1 }) {
		t.Errorf("the polygon is drawn as %v", polygon)
	}
	centre, _ := At(10, 179.9)
	for _, p := range rings[1][0] {
		if at, err := At(p[1], math.Remainder(p[0], 360)); err != nil || math.Abs(at.Distance(centre)-50000) > 0.1 {
			t.Fatalf("%v is not on the circle", p)
		}
	}
}

// isFilled applies the nonzero rule to rings that repeat every 360 degrees.
func isFilled(rings [][][2]float64, lon, lat float64) bool {
	winding := 0
	for _, ring := range rings {
		for i, a := range ring {
			b := ring[(i+1)%len(ring)]
			for x := lon - 720; x <= lon+720; x += 360 {
				crosses := (a[0] <= x) != (b[0] <= x) && a[1]+(b[1]-a[1])*(x-a[0])/(b[0]-a[0]) < lat
				if crosses {
					winding += int(math.Copysign(1, b[0]-a[0]))
				}
			}
		}
	}
	return winding != 0
}

func TestRingsFillWhatTheFenceContains(t *testing.T) {
	for _, text := range []string{
		"circle:90,0,2000000", "circle:-80,100,3000000", "circle:10,179,2000000", "circle:0,30,15000000", "circle:60,0,11000000",
		"circle:0,0,40000000", "POLYGON((0 60,90 60,180 60,-90 60))", "POLYGON((0 -60,-90 -60,180 -60,90 -60))",
		"POLYGON((0 50,90 50,180 50,-90 50),(0 70,90 70,180 70,-90 70))", "POLYGON((0 90,10 40,70 40))", "POLYGON((0 50,90 30,180 50,180 90))",
		"POLYGON((150 -30,210 -30,210 30,150 30),(185 -10,205 -10,205 10,185 10))",
		"MULTIPOLYGON(((0 0,40 0,40 40,0 40)),((20 20,20 60,60 60,60 20)))",
	} {
		fence := assert.Must(new(Atlas).Fence(text))
		rings, random, inside := fence.Rings(), rand.New(rand.NewPCG(1, 2)), 0
		for range 1000 {
			lat, lon := 179*random.Float64()-89.5, 360*random.Float64()-180
			place := assert.Must(At(lat, lon))
			want, filled := fence.Contains(place), isFilled(rings, lon, lat)
			if want {
				inside++
			}
			if filled == want {
				continue
			}
			// The drawing may differ from the fence close to the boundary.
			nearBoundary := slices.ContainsFunc([][2]float64{{0.2, 0}, {-0.2, 0}, {0, 0.2}, {0, -0.2}}, func(by [2]float64) bool {
				return fence.Contains(assert.Must(At(lat+by[0], math.Remainder(lon+by[1], 360)))) != want
			})
			if !nearBoundary {
				t.Fatalf("%s: %v is filled: %v, but inside: %v", text, place, filled, want)
			}
		}
		if inside == 0 {
			t.Errorf("no place was inside %s", text)
		}
	}
}
