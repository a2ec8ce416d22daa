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
	// sketchVertices is the most that a large zone is drawn with, before long edges are divided.
	sketchVertices = 2000
)

// Rings is the boundary as open rings of longitude and latitude, to be filled even-odd. Of a fence that was narrowed
// it is that of the smallest shape, which holds the rest. A large zone is simplified.
func (f *Fence) Rings() (rings [][][2]float64) {
	if f == nil || f.Empty() {
		return nil
	}
	if f = f.smallest(); f.kind != kindPolygons {
		loop := s2.RegularLoop(f.bound.centre, min(f.reach(), math.Pi-longestStroke), circleVertices)
		return [][][2]float64{lonLats(loop.Vertices())}
	}
	lines, strokes := f.sketch, 0
	if lines == nil {
		lines = f.lines()
	}
	for _, line := range lines {
		var points []s2.Point
		for i, to := range line[1:] {
			parts := max(1, min(int(math.Ceil(float64(line[i].Distance(to)/longestStroke))), mostStrokes-strokes))
			for part := range parts {
				points = append(points, s2.Interpolate(float64(part)/float64(parts), line[i], to))
			}
			strokes += parts
		}
		rings = append(rings, lonLats(points))
	}
	return rings
}

// lines are the closed rings of this shape.
func (f *Fence) lines() (lines [][]s2.Point) {
	for _, g := range f.polygons {
		for i := range g {
			lines = append(lines, g[i].points)
		}
	}
	return lines
}

// simplified is the closed rings of a large zone, with ever less detail until they have at most sketchVertices.
// A zone of only tiny islands, all of which vanish that way, is drawn as its outline.
func (f *Fence) simplified() [][]s2.Point {
	for detail := f.bound.radius / sketchVertices; ; detail *= math.Sqrt2 {
		var lines [][]s2.Point
		vertices := 0
		for _, line := range f.lines() {
			if kept := thinned(line, detail); len(kept) > 3 {
				lines, vertices = append(lines, kept), vertices+len(kept)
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
