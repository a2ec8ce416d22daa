package geo

// This file gives what it takes to draw fences on a map.

import (
	"iter"
	"math"

	"github.com/golang/geo/s2"
)

const (
	circleVertices = 64
	// sketchVertices is the most that a large zone is drawn with, before long edges are divided.
	sketchVertices = 2000
)

// closedLine runs around a polygon or one of its holes. Its last point is its first.
type closedLine struct {
	points []s2.Point
	hole   bool
}

// Rings is the fence as open rings of longitude and latitude, to be filled by the nonzero rule: the ring of a hole runs
// clockwise. A ring that crosses the antimeridian counts on past it, and is to be repeated every 360 degrees. One around
// a pole is closed through latitude 90 or -90, and its edges that end there are not part of the boundary.
//
// Of a fence that was narrowed it is the smallest shape, which holds the rest. A large zone is simplified.
func (f *Fence) Rings() [][][2]float64 {
	if f == nil || f.Empty() {
		return nil
	}
	var flat flattener
	switch shape := f.smallest(); {
	case shape.kind == kindPolygons:
		lines := shape.sketch
		if lines == nil {
			lines = shape.lines()
		}
		for _, line := range lines {
			flat.add(line, false)
		}
	case shape.reach() < math.Pi:
		points := s2.RegularLoop(shape.bound.centre, shape.reach(), circleVertices).Vertices()
		flat.add(closedLine{points: append(points, points[0])}, shape.reach() > math.Pi/2)
	default:
		flat.addRing(wholeWorld(), false)
	}
	return flat.rings
}

// lines are the closed rings of this shape.
func (f *Fence) lines() (lines []closedLine) {
	for _, g := range f.polygons {
		for i := range g {
			lines = append(lines, closedLine{g[i].points, i > 0})
		}
	}
	return lines
}

// simplified is the closed rings of a large zone, with ever less detail until they have at most sketchVertices.
// A zone of only tiny islands, all of which vanish that way, is drawn as its outline.
func (f *Fence) simplified() []closedLine {
	for detail := f.bound.radius / sketchVertices; ; detail *= math.Sqrt2 {
		var lines []closedLine
		vertices := 0
		for _, line := range f.lines() {
			if kept := thinned(line.points, detail); len(kept) > 3 {
				lines, vertices = append(lines, closedLine{kept, line.hole}), vertices+len(kept)
			}
		}
		if vertices == 0 {
			return f.standIn.lines()
		}
		if vertices <= sketchVertices {
			return lines
		}
	}
}

// thinned leaves out each vertex of a closed line that is within a distance of the last one kept.
func thinned(line []s2.Point, distance float64) []s2.Point {
	kept := []s2.Point{line[0]}
	for _, p := range line[1 : len(line)-1] {
		if !(ball{kept[len(kept)-1], distance}).contains(p) {
			kept = append(kept, p)
		}
	}
	return append(kept, line[0])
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
