// Package geo holds places and fences on the sphere, their text and binary forms, and an index of fences. It is pure.
//
// A *Place and a *Fence never change, so they can be shared and kept. A nil *Place is an unknown location, which is
// inside no fence. A nil *Fence is no fence, which lets everything pass.
package geo

import (
	"fmt"
	"math"
	"strconv"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
)

const (
	// EarthRadius is the mean radius of the Earth, in metres.
	EarthRadius = 6_371_008.8
	// perDegree is the fixed point of coordinates. One step is at most 0.11 mm.
	perDegree = 1e9
	// tolerance is how far outside a fence still counts as its boundary: 1 mm, in radians. It absorbs the rounding
	// of a place and of the fence's vertices to fixed point.
	tolerance = 0.001 / EarthRadius
)

// Passes is the geo half of a match: the publisher is inside the subscription's fence, and the subscriber is inside
// the message's fence.
func Passes(publisher *Place, message *Fence, subscriber *Place, subscription *Fence) bool {
	return subscription.Contains(publisher) && message.Contains(subscriber)
}

// coord is a latitude and a longitude in fixed point, so that every node reads the same position.
type coord struct{ lat, lon int64 }

func coordOf(lat, lon float64) coord {
	return coord{int64(math.Round(lat * perDegree)), int64(math.Round(lon * perDegree))}
}

func coordAt(p s2.Point) coord {
	at := s2.LatLngFromPoint(p)
	return coordOf(at.Lat.Degrees(), at.Lng.Degrees())
}

func (c coord) valid() bool {
	return -90*perDegree <= c.lat && c.lat <= 90*perDegree && -180*perDegree <= c.lon && c.lon <= 180*perDegree
}

func (c coord) degrees() (lat, lon float64) {
	return float64(c.lat) / perDegree, float64(c.lon) / perDegree
}

func (c coord) point() s2.Point { return s2.PointFromLatLng(s2.LatLngFromDegrees(c.degrees())) }

// canonical gives each pole, and each point of the antimeridian, one spelling.
func (c coord) canonical() coord {
	switch {
	case c.lat == 90*perDegree || c.lat == -90*perDegree:
		c.lon = 0
	case c.lon == -180*perDegree:
		c.lon = 180 * perDegree
	}
	return c
}

func (c coord) String() string {
	lat, lon := c.degrees()
	return decimal(lat) + "," + decimal(lon)
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// storey is a level of a building. The zero value is outdoors: for a place that is level 0, and for a fence every level.
type storey struct {
	level  int16
	indoor bool
}

// Place is a position on the Earth and, indoors, a level.
type Place struct {
	point s2.Point
	coord coord
	storey
}

// At is the outdoor place at a latitude and a longitude in degrees.
func At(lat, lon float64) (*Place, error) {
	if err := checkDegrees(lat, lon, "latitude comes first here"); err != nil {
		return nil, err
	}
	return placeAt(coordOf(lat, lon), storey{}), nil
}

// AtPoint is the outdoor place at a point of the unit sphere.
func AtPoint(p s2.Point) *Place { return placeAt(coordAt(p), storey{}) }

func placeAt(c coord, s storey) *Place { return &Place{point: c.point(), coord: c, storey: s} }

// checkDegrees says what is wrong with a position. order tells the user which of the two belongs first.
func checkDegrees(lat, lon float64, order string) error {
	switch {
	case !finite(lat) || !finite(lon):
		return fmt.Errorf("latitude %v and longitude %v must both be finite numbers", lat, lon)
	case math.Abs(lat) > 90 && math.Abs(lat) <= 180 && math.Abs(lon) <= 90:
		return fmt.Errorf("latitude %v is outside -90 to 90, and looks swapped with longitude %v: %s", lat, lon, order)
	case math.Abs(lat) > 90:
		return fmt.Errorf("latitude %v is outside -90 to 90: give degrees of WGS 84", lat)
	case math.Abs(lon) > 180:
		return fmt.Errorf("longitude %v is outside -180 to 180: give degrees of WGS 84", lon)
	}
	return nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// OnLevel is the same position on a level of a building.
func (p *Place) OnLevel(level int16) *Place {
	return &Place{point: p.point, coord: p.coord, storey: storey{level, true}}
}

// Degrees returns the latitude and the longitude.
func (p *Place) Degrees() (lat, lon float64) { return p.coord.degrees() }

// Level returns the level of a place on an indoor map.
func (p *Place) Level() (level int16, indoor bool) { return p.level, p.indoor }

// Point is the place on the unit sphere.
func (p *Place) Point() s2.Point { return p.point }

// Cell is the S2 cell of that level, 0 to 30, which holds the place.
func (p *Place) Cell(level int) s2.CellID { return s2.CellFromPoint(p.point).ID().Parent(level) }

// Distance is the way to q along the surface, in metres.
func (p *Place) Distance(q *Place) float64 { return p.point.Distance(q.point).Radians() * EarthRadius }

// Equal reports whether both are the same place, or both unknown.
func (p *Place) Equal(q *Place) bool {
	return p == q || p != nil && q != nil && p.coord == q.coord && p.storey == q.storey
}

// String is LAT,LON, and the level if there is one.
func (p *Place) String() string {
	if p == nil {
		return "unknown"
	}
	return p.coord.String() + p.suffix()
}

func (s storey) suffix() string {
	if !s.indoor {
		return ""
	}
	return fmt.Sprintf(" on level %d", s.level)
}

// ball is the part of the unit sphere within a straight-line distance of a point on it.
type ball struct {
	centre s2.Point
	radius float64
}

// wholeSphere is a radius that reaches the far side of the sphere, whatever the rounding.
const wholeSphere = 2 + tolerance

// chord is the straight-line distance that spans an angle.
func chord(angle s1.Angle) float64 {
	if angle >= math.Pi {
		return wholeSphere
	}
	return 2 * math.Sin(angle.Radians()/2)
}

func (b ball) contains(p s2.Point) bool { return b.centre.Sub(p.Vector).Norm2() <= b.radius*b.radius }

// mayMeet is false only if the two share no point.
func (b ball) mayMeet(o ball) bool { return ball{b.centre, b.radius + o.radius}.contains(o.centre) }

func (b ball) angle() s1.Angle { return s1.Angle(2 * math.Asin(min(b.radius/2, 1))) }

// ballAround holds the points, the shortest arcs between them and the boundary along those.
func ballAround(points []s2.Point) ball {
	low, high := points[0], points[0]
	for _, p := range points[1:] {
		low.X, low.Y, low.Z = min(low.X, p.X), min(low.Y, p.Y), min(low.Z, p.Z)
		high.X, high.Y, high.Z = max(high.X, p.X), max(high.Y, p.Y), max(high.Z, p.Z)
	}
	middle := low.Add(high.Vector)
	if middle.Norm2() < 1e-6 {
		return ball{points[0], wholeSphere}
	}
	b := ball{centre: s2.Point{Vector: middle.Normalize()}}
	for _, p := range points {
		b.radius = max(b.radius, b.centre.Sub(p.Vector).Norm2())
	}
	// Only a ball smaller than a hemisphere is convex.
	if b.radius = math.Sqrt(b.radius) + 2*tolerance; b.radius >= math.Sqrt2 {
		b.radius = wholeSphere
	}
	return b
}
