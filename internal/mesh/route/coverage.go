package route

// This file holds the coarse shapes by which a node says where its clients are, without saying where any one is.

import (
	"math"

	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
)

const (
	// cellLevel is the S2 level of the cells for clients outside their node's area: about 70 km across.
	cellLevel = 7
	// maxCells is how many such cells are worth testing. A node that has more counts as being everywhere.
	maxCells = 256
	// finestCover is the S2 level on which the smallest moving fences are centred: about 9 km across.
	finestCover = 10
	// coverSteps is about how many cells span the radius of a large moving fence.
	coverSteps = 8
)

// Area is where a node's clients usually are. On a real node it is a *geo.Fence; any other is encoded as everywhere.
type Area interface {
	Contains(*geo.Place) bool
	// Intersects may err, but only towards true.
	Intersects(*geo.Fence) bool
}

func fenceOf(area Area) *geo.Fence {
	fence, _ := area.(*geo.Fence)
	return fence
}

// Area is the one that the peer has announced, or nil.
func (p *Peer) Area() *geo.Fence { return fenceOf(p.coverage.area) }

// coverage is where a peer's clients can be.
type coverage struct {
	area  Area
	cells map[s2.CellID]*geo.Fence
}

func (c *coverage) everywhere() bool { return c.area == nil || len(c.cells) > maxCells }

func (c *coverage) meets(fence *geo.Fence) bool {
	if fence == nil || c.everywhere() || c.area.Intersects(fence) {
		return true
	}
	if len(c.cells) == 0 {
		return false
	}
	for _, cell := range c.cells {
		if cell.Intersects(fence) {
			return true
		}
	}
	return false
}

// around is a circle that holds all within some metres of a cell, with a margin. A client keeps its circle until it
// has crossed the margin, so one that wavers on the edge of a cell causes no announcements.
func around(cell s2.CellID, metres float64) *geo.Fence {
	const margin = 1.25
	halfDiagonal := s2.MaxDiagMetric.Value(cell.Level()) / 2 * geo.EarthRadius
	circle, _ := geo.Circle(geo.AtPoint(cell.Point()), min(metres+margin*halfDiagonal, geo.MaxRadius)) // The radius is in range.
	return circle
}

// cover is a fixed circle that holds a moving fence: last if that still does, and otherwise one that nearby fences of
// about the same size share.
func cover(fence, last *geo.Fence) *geo.Fence {
	bound := fence.Bound()
	if last != nil && last.Bound().Contains(bound) {
		return last
	}
	radius := bound.Radius().Radians()
	level := min(s2.AvgEdgeMetric.ClosestLevel(radius/coverSteps), finestCover)
	step := s2.AvgEdgeMetric.Value(level) / 2
	return around(geo.AtPoint(bound.Center()).Cell(level), math.Ceil(radius/step)*step*geo.EarthRadius)
}
