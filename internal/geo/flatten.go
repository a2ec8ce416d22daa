package geo

// This file lays a ring of the sphere out in longitude and latitude, where the antimeridian and the poles would break it.

import (
	"math"
	"slices"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
)

const (
	// longestStroke is the longest part of an edge that is drawn straight although it follows a great circle, and the
	// most longitude that it spans.
	longestStroke = 2 * s1.Degree
	// shortestStroke ends the halving of an edge that passes through a pole, where the longitude jumps.
	shortestStroke = s1.Angle(1 / EarthRadius)
	maxStrokes     = 2 * MaxVertices
)

// lonLatRing is an open ring of longitudes and latitudes, with straight edges between them.
type lonLatRing = [][2]float64

// wholeWorld runs anticlockwise.
func wholeWorld() lonLatRing { return lonLatRing{{-180, -90}, {180, -90}, {180, 90}, {-180, 90}} }

// flattener turns closed lines into rings. All its lines together are divided into about maxStrokes at most.
type flattener struct {
	rings   []lonLatRing
	strokes int
}

// add appends the rings that fill the smaller side of a closed line, or the larger.
func (f *flattener) add(l closedLine, larger bool) {
	ring := lonLatRing{lonLat(l.points[0])}
	for i, to := range l.points[1:] {
		ring = f.appendEdge(ring, l.points[i], to)
	}
	first, last := ring[0], ring[len(ring)-1]
	circlesPole := math.Abs(last[0]-first[0]) > 180
	if circlesPole {
		ring = append(ring, [2]float64{last[0], 90}, [2]float64{first[0], 90})
	} else {
		ring = ring[:len(ring)-1]
	}

	isLarger := math.Abs(signedArea(ring)) > 2*math.Pi
	switch {
	case isLarger == larger:
		f.addRing(ring, l.hole)
	case circlesPole:
		ring[len(ring)-2][1], ring[len(ring)-1][1] = -90, -90
		f.addRing(ring, l.hole)
	default: // The side that is wanted holds both poles.
		f.addRing(wholeWorld(), l.hole)
		f.addRing(ring, !l.hole)
	}
}

func (f *flattener) addRing(ring lonLatRing, clockwise bool) {
	isClockwise := signedArea(ring) < 0
	if isClockwise != clockwise {
		slices.Reverse(ring)
	}
	f.rings = append(f.rings, ring)
}

// appendEdge continues a ring that ends at from. Its longitudes count on past 180, so that they never jump.
func (f *flattener) appendEdge(ring lonLatRing, from, to s2.Point) lonLatRing {
	last, next := ring[len(ring)-1], lonLat(to)
	next[0] += 360 * math.Round((last[0]-next[0])/360)
	length := from.Distance(to)
	bends := length > longestStroke || length > shortestStroke && math.Abs(next[0]-last[0]) > longestStroke.Degrees()
	if bends && f.strokes < maxStrokes {
		middle := s2.Interpolate(0.5, from, to)
		return f.appendEdge(f.appendEdge(ring, from, middle), middle, to)
	}
	f.strokes++
	return append(ring, next)
}

func lonLat(p s2.Point) [2]float64 {
	lat, lon := coordAt(p).degrees()
	return [2]float64{lon, lat}
}

// signedArea is about the area that a ring covers on the unit sphere. It is negative if the ring runs clockwise.
func signedArea(ring lonLatRing) (area float64) {
	height := func(p [2]float64) float64 { return math.Sin(p[1]*math.Pi/180) - math.Sin(ring[0][1]*math.Pi/180) }
	for i, p := range ring {
		next := ring[(i+1)%len(ring)]
		area += (p[0] - next[0]) * math.Pi / 180 * (height(p) + height(next)) / 2
	}
	return area
}
