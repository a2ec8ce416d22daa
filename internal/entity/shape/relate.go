package shape

// This file compares shapes. The cost is the product of their vertices, so one of the two should be small.

import (
	"slices"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
)

// tolerance is the distance within which two shapes touch: a millimetre.
const tolerance = s1.Angle(0.001 / geo.EarthRadius)

// Distance is the way in metres from a shape that is a point to the nearest part of s.
func (s *Shape) Distance(point *Shape) float64 {
	return s.angleTo(point.paths[0][0]).Radians() * geo.EarthRadius
}

func (s *Shape) angleTo(p s2.Point) s1.Angle {
	if s.encloses(p) {
		return 0
	}
	nearest := s1.InfChordAngle()
	for vertex := range s.vertices() {
		nearest = min(nearest, s2.ChordAngleBetweenPoints(p, vertex))
	}
	for a, b := range s.edges() {
		nearest, _ = s2.UpdateMinDistance(p, a, b, nearest)
	}
	return nearest.Angle()
}

func (s *Shape) encloses(p s2.Point) bool {
	if s.box != nil {
		return s.box.ContainsPoint(p)
	}
	return s.area != nil && s.area.Contains(geo.AtPoint(p))
}

func (s *Shape) touches(p s2.Point) bool { return s.angleTo(p) <= tolerance }

func (s *Shape) touchesVertexOf(other *Shape) bool {
	for vertex := range other.vertices() {
		if s.touches(vertex) {
			return true
		}
	}
	return false
}

// crosses reports whether an edge of s passes through an edge of other, rather than ending on it.
func (s *Shape) crosses(other *Shape) bool {
	for a, b := range s.edges() {
		crosser := s2.NewEdgeCrosser(a, b)
		for c, d := range other.edges() {
			if crosser.CrossingSign(c, d) == s2.Cross && tolerance < min(s2.DistanceFromSegment(a, c, d),
				s2.DistanceFromSegment(b, c, d), s2.DistanceFromSegment(c, a, b), s2.DistanceFromSegment(d, a, b)) {
				return true
			}
		}
	}
	return false
}

// Intersects reports whether the shapes have a point in common.
func (s *Shape) Intersects(other *Shape) bool {
	return other.touchesVertexOf(s) || s.touchesVertexOf(other) || s.crosses(other)
}

// CoveredBy reports whether all of s is inside a polygon without holes, or on its border.
func (s *Shape) CoveredBy(polygon *Shape) bool {
	for vertex := range s.vertices() {
		if !polygon.touches(vertex) {
			return false
		}
	}
	for a, b := range s.edges() {
		if !polygon.touches(s2.Interpolate(0.5, a, b)) { // An edge can span a bay from border to border.
			return false
		}
	}
	return !s.crosses(polygon)
}

// Equal reports whether the shapes have the same vertices in the same order.
func (s *Shape) Equal(other *Shape) bool {
	return s.HasArea() == other.HasArea() && slices.EqualFunc(s.paths, other.paths, slices.Equal)
}
