package geo

// This file gives what it takes to draw fences on a map.

import (
	"iter"
	"math"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
)

const (
	circleVertices = 64
	// longestStroke is the longest part of an edge that is drawn straight, although it follows a great circle.
	longestStroke = 2 * s1.Degree
	mostStrokes   = 2 * MaxVertices
)

// Rings is the boundary as open rings of longitude and latitude, to be filled even-odd. Of a fence that was narrowed
// it is that of the smallest shape, which holds the rest.
func (f *Fence) Rings() (rings [][][2]float64) {
	if f == nil || f.Empty() {
		return nil
	}
	if f = f.smallest(); f.kind != kindPolygons {
		loop := s2.RegularLoop(f.bound.centre, min(f.reach(), math.Pi-longestStroke), circleVertices)
		return [][][2]float64{lonLats(loop.Vertices())}
	}
	strokes := 0
	for _, polygon := range f.polygons {
		for _, r := range polygon {
			var points []s2.Point
			for i, to := range r.points[1:] {
				parts := max(1, min(int(math.Ceil(float64(r.points[i].Distance(to)/longestStroke))), mostStrokes-strokes))
				for part := range parts {
					points = append(points, s2.Interpolate(float64(part)/float64(parts), r.points[i], to))
				}
				strokes += parts
			}
			rings = append(rings, lonLats(points))
		}
	}
	return rings
}

func lonLats(points []s2.Point) [][2]float64 {
	ring := make([][2]float64, len(points))
	for i, p := range points {
		ring[i][1], ring[i][0] = coordAt(p).degrees()
	}
	return ring
}

// Level is the only level that the fence holds, if it is an indoor one.
func (f *Fence) Level() (level int16, indoor bool) {
	for ; f != nil; f = f.and {
		if f.indoor {
			return f.level, true
		}
	}
	return 0, false
}

// All yields each value whose fence holds something, in no order.
func (x *Index[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, s := range x.squares {
			for _, e := range s.entries {
				if e.slots[0].square == s && !yield(e.Value) {
					return
				}
			}
		}
	}
}
