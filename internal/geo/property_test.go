package geo_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
	"github.com/paulmach/orb"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
)

// world draws places and fences of one scale, around a spot where something could go wrong.
type world struct {
	*rand.Rand
	centre s2.Point
	metres float64
}

func eachWorld(test func(w world)) {
	spots := [][2]float64{{90, 0}, {-90, 0}, {0, 180}, {35.26439, 45}, {0, -45}, {52.5, 13.4}}
	for i, spot := range spots {
		for j, metres := range []float64{2, 500, 100e3, 6000e3} {
			test(world{rand.New(rand.NewPCG(uint64(i), uint64(j))), assert.Must(geo.At(spot[0], spot[1])).Point(), metres})
		}
	}
}

func walk(from s2.Point, bearing, metres float64) s2.Point {
	u := s2.Ortho(from)
	sin, cos := math.Sincos(bearing)
	towards := s2.Point{Vector: u.Mul(cos).Add(from.Cross(u.Vector).Mul(sin))}
	return s2.PointOnRay(from, towards, s1.Angle(metres/geo.EarthRadius))
}

func (w world) place() *geo.Place {
	p := geo.AtPoint(walk(w.centre, w.Float64()*2*math.Pi, w.Float64()*2*w.metres))
	if w.IntN(4) == 0 {
		return p.OnLevel(int16(w.IntN(2)))
	}
	return p
}

// star is a polygon that winds either way, and S2's own loop for it.
func (w world) star() (*geo.Fence, *s2.Loop) {
	centre, size, n := w.place().Point(), w.metres*(0.2+w.Float64()), 4+w.IntN(40)
	ring, points := make(orb.Ring, n), make([]s2.Point, n)
	for i := range n {
		vertex := geo.AtPoint(walk(centre, 2*math.Pi*float64(i)/float64(n), size*(0.2+0.8*w.Float64())))
		lat, lon := vertex.Degrees()
		ring[i], points[i] = orb.Point{lon, lat}, vertex.Point()
	}
	if w.IntN(2) == 0 {
		ring.Reverse()
	}
	return assert.Must(geo.Polygons(orb.MultiPolygon{{ring}})), s2.LoopFromPoints(points)
}

func (w world) fence() *geo.Fence {
	radius := w.metres * 4 * math.Pow(w.Float64(), 3)
	switch w.IntN(8) {
	case 0, 1:
		f, _ := w.star()
		return f
	case 2:
		return w.fence().Narrow(w.fence())
	case 3:
		return assert.Must(geo.Near(radius)).Around([]*geo.Place{nil, w.place()}[w.IntN(2)])
	}
	return assert.Must(geo.Circle(w.place(), radius))
}

func TestPolygonsAgreeWithS2(t *testing.T) {
	eachWorld(func(w world) {
		if w.metres < 100 {
			return // here the millimetre of boundary, which S2 does not have, would show
		}
		for range 10 {
			f, loop := w.star()
			g, other := w.star()
			if f.Intersects(g) != loop.Intersects(other) {
				t.Fatalf("%v and %v: S2 says that intersects is %v", f, g, loop.Intersects(other))
			}
			for range 30 {
				p := w.place()
				if f.Contains(p) != loop.ContainsPoint(p.Point()) {
					t.Fatalf("%v and %v: S2 disagrees", f, p)
				}
			}
			for i := range loop.NumVertices() {
				if edge := geo.AtPoint(s2.Interpolate(w.Float64(), loop.Vertex(i), loop.Vertex(i+1))); !f.Contains(edge) {
					t.Fatalf("%v lacks %v on its boundary", f, edge)
				}
			}
		}
	})
}

func TestSummariesMissNoPlace(t *testing.T) {
	eachWorld(func(w world) {
		for range 12 {
			f, g := w.fence(), w.fence()
			cover := f.Cover()
			for range 40 {
				p := w.place()
				if !f.Contains(p) {
					continue
				}
				covered := slices.ContainsFunc(p.Cells(), func(c s2.CellID) bool { return slices.Contains(cover, c) })
				if !covered || !f.Bound().ContainsPoint(p.Point()) {
					t.Fatalf("a summary of %v lacks %v", f, p)
				}
				if g.Contains(p) && (!f.Intersects(g) || !g.Intersects(f)) {
					t.Fatalf("%v and %v share %v, but do not intersect", f, g, p)
				}
			}
		}
	})
}

func TestIntersects(t *testing.T) {
	const frame = "POLYGON((0 0,9 0,9 9,0 9),(2 2,7 2,7 7,2 7))"
	atlas := testAtlas()
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"circle:0,0,60000", "circle:0,1,60000", true},
		{"circle:0,0,50000", "circle:0,1,60000", false},
		{frame, "circle:4,4,1000", false},
		{frame, "circle:4,4,300000", true},
		{frame, "POLYGON((4 4,5 4,5 5))", false},
		{frame, "POLYGON((9 0,10 0,10 9,9 9))", true},
		{frame, "POLYGON((-1 -1,10 -1,10 10,-1 10))", true},
		{"map:ground,0,0,5", "map:first,0,0,5", false},
		{"zone:yard", "map:first,0,0,5", true},
		{"zone:yard", "near:5", false},
	} {
		if a, b := assert.Must(atlas.Fence(c.a)), assert.Must(atlas.Fence(c.b)); a.Intersects(b) != c.want || b.Intersects(a) != c.want {
			t.Errorf("%s and %s: want %v", c.a, c.b, c.want)
		}
	}
}

func TestIndexAgreesWithAScan(t *testing.T) {
	eachWorld(func(w world) {
		var index geo.Index[int]
		var entries []*geo.Entry[int]
		for id := range 400 {
			switch at := w.IntN(len(entries) + 1); {
			case at == len(entries) || w.IntN(2) == 0:
				entries = append(entries, index.Add(w.fence(), id))
			case w.IntN(2) == 0:
				index.Move(entries[at], w.fence())
			case w.IntN(2) == 0:
				index.Move(entries[at], entries[at].Fence().Around(w.place()))
			default:
				index.Remove(entries[at])
				entries = slices.Delete(entries, at, at+1)
			}
			p := w.place()
			var want []int
			for _, e := range entries {
				if e.Fence().Contains(p) {
					want = append(want, e.Value)
				}
			}
			if got := slices.Sorted(slices.Values(index.Search(p, nil))); !slices.Equal(got, want) || index.Len() != len(entries) {
				t.Fatalf("at %v the index finds %v, and a scan %v", p, got, want)
			}
		}
	})
}

func TestPointsAgreeWithAScan(t *testing.T) {
	eachWorld(func(w world) {
		var points geo.Points[int]
		var places [60]*geo.Place
		var pins [len(places)]geo.Pin
		for range 200 {
			id := w.IntN(len(places))
			points.Remove(pins[id])
			places[id] = []*geo.Place{w.place(), geo.AtPoint(w.centre)}[w.IntN(4)/3]
			pins[id] = points.Add(places[id], id)
			f := w.fence()
			var want []int
			for id, p := range places {
				if f.Contains(p) {
					want = append(want, id)
				}
			}
			if got := slices.Sorted(slices.Values(points.Within(f, nil))); !slices.Equal(got, want) {
				t.Fatalf("in %v the index finds %v, and a scan %v", f, got, want)
			}
		}
	})
}
