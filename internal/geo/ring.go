package geo

// This file is the geometry of polygons on the sphere.

import (
	"math"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
)

// edgesPerLeaf is where halving a run of edges stops paying.
const edgesPerLeaf = 8

// ring is a closed line of shortest arcs, and the smaller of the two areas that it separates.
//
// It uses S2's exact predicates under a tree of bounds of its own. Unlike S2's shape index, that tree takes
// n log n steps to build whatever a peer has sent, and a query allocates nothing.
type ring struct {
	coords       []coord    // at least three; neighbours differ
	points       []s2.Point // the same, and the first again: edge i runs from points[i] to points[i+1]
	bounds       []ball     // a heap: bounds[0] holds all edges, and the children of a node each hold half of its edges
	originInside bool       // of s2.OriginPoint, from which crossings are counted

	// Only the rings of a zone have these; see zoneindex.go.
	anchors []anchor  // in the order of their cells
	holes   *ringTree // of a shell
}

func newRing(coords []coord) ring {
	n := len(coords)
	r := ring{coords: coords, points: make([]s2.Point, n+1)}
	for i, c := range coords {
		r.points[i] = c.point()
	}
	r.points[n] = r.points[0]
	r.bounds = make([]ball, heapSize(n, edgesPerLeaf))
	r.fillBounds(0, 0, n)
	if r.bound().radius < wholeSphere {
		r.originInside = r.separates(s2.OriginPoint(), s2.Point{Vector: r.bound().centre.Mul(-1)})
	} else {
		loop := s2.LoopFromPoints(r.points[:n])
		r.originInside = loop.ContainsOrigin() == loop.IsNormalized()
	}
	return r
}

// heapSize counts the nodes of a tree that halves n items until a leaf has at most perLeaf.
func heapSize(n, perLeaf int) int {
	nodes := 1
	for ; n > perLeaf; n = (n + 1) / 2 {
		nodes = 2*nodes + 1
	}
	return nodes
}

func (r *ring) fillBounds(node, from, to int) {
	r.bounds[node] = ballAround(r.points[from : to+1])
	if to-from > edgesPerLeaf {
		r.fillBounds(2*node+1, from, (from+to)/2)
		r.fillBounds(2*node+2, (from+to)/2, to)
	}
}

func (r *ring) bound() ball { return r.bounds[0] }

// anyEdge reports whether test is true of some edge. It skips each run of edges whose bound is not relevant.
func (r *ring) anyEdge(relevant func(ball) bool, test func(a, b s2.Point) bool) bool {
	return r.anyEdgeUnder(0, 0, len(r.coords), relevant, test)
}

func (r *ring) anyEdgeUnder(node, from, to int, relevant func(ball) bool, test func(a, b s2.Point) bool) bool {
	if !relevant(r.bounds[node]) {
		return false
	}
	if to-from > edgesPerLeaf {
		return r.anyEdgeUnder(2*node+1, from, (from+to)/2, relevant, test) ||
			r.anyEdgeUnder(2*node+2, (from+to)/2, to, relevant, test)
	}
	for i := from; i < to; i++ {
		if test(r.points[i], r.points[i+1]) {
			return true
		}
	}
	return false
}

// anyEdgeAlong is anyEdge for the edges that may come close to the arc from a to b.
func (r *ring) anyEdgeAlong(a, b s2.Point, test func(c, d s2.Point) bool) bool {
	normal, span := a.PointCross(b).Normalize(), ballAround([]s2.Point{a, b})
	return r.anyEdge(func(run ball) bool {
		return math.Abs(normal.Dot(run.centre.Vector)) <= run.radius && span.mayMeet(run)
	}, test)
}

// separates reports whether a and b are on different sides of the ring.
func (r *ring) separates(a, b s2.Point) bool {
	crosser, odd := s2.NewEdgeCrosser(a, b), false
	r.anyEdgeAlong(a, b, func(c, d s2.Point) bool {
		odd = odd != crosser.EdgeOrVertexCrossing(c, d)
		return false
	})
	return odd
}

// encloses is exact off the line itself, and goes either way on it.
func (r *ring) encloses(p s2.Point) bool {
	if !r.bound().contains(p) {
		return false
	}
	from := r.anchorNear(p)
	return from.inside != r.separates(from.point, p)
}

// passes reports whether the line comes within a distance of p.
func (r *ring) passes(p s2.Point, within s1.Angle) bool {
	reach, limit := ball{p, chord(within)}, s1.ChordAngleFromAngle(within)
	return r.anyEdge(reach.mayMeet, func(a, b s2.Point) bool { return s2.IsDistanceLess(p, a, b, limit) })
}

// touchesArc reports whether the line crosses the arc from a to b, or their boundaries meet.
func (r *ring) touchesArc(a, b s2.Point) bool {
	crosser, limit := s2.NewEdgeCrosser(a, b), s1.ChordAngleFromAngle(2*tolerance)
	return r.passes(a, 2*tolerance) || r.passes(b, 2*tolerance) || r.anyEdgeAlong(a, b, func(c, d s2.Point) bool {
		return crosser.CrossingSign(c, d) != s2.DoNotCross || s2.IsDistanceLess(c, a, b, limit)
	})
}

// polygon is a shell, then its holes.
type polygon []ring

func (g polygon) contains(p s2.Point) bool {
	if !g[0].encloses(p) && !g[0].passes(p, tolerance) {
		return false
	}
	return !g.anyHole(ball{centre: p}, func(hole *ring) bool { return hole.encloses(p) && !hole.passes(p, tolerance) })
}

// anyHole reports whether test is true of a hole. It may skip those that do not meet area.
func (g polygon) anyHole(area ball, test func(*ring) bool) bool {
	return g[0].holes.anyNear(len(g)-1, area, func(i int) bool { return test(&g[i+1]) })
}

func (g polygon) meetsCircle(centre s2.Point, radius s1.Angle) bool {
	for i := range g {
		if g[i].passes(centre, radius+tolerance) {
			return true
		}
	}
	return g.contains(centre)
}

func (g polygon) touchesArc(a, b s2.Point) bool {
	return g[0].touchesArc(a, b) ||
		len(g) > 1 && g.anyHole(ballAround([]s2.Point{a, b}), func(hole *ring) bool { return hole.touchesArc(a, b) })
}

func (g polygon) meets(h polygon) bool {
	if !g[0].bound().mayMeet(h[0].bound()) {
		return false
	}
	for i := range g {
		if h.contains(g[i].points[0]) || g[i].anyEdge(h[0].bound().mayMeet, h.touchesArc) {
			return true
		}
	}
	return g.contains(h[0].points[0])
}

// meetsCell tests a corner, since the centre of the cell may lie in a hole that touches none of its sides.
func (g polygon) meetsCell(cell s2.Cell) bool {
	return cell.ContainsPoint(g[0].points[0]) || g.contains(cell.Vertex(0)) || g.touchesSideOf(cell)
}

func (g polygon) touchesSideOf(cell s2.Cell) bool {
	for k := range 4 {
		if g.touchesArc(cell.Vertex(k), cell.Vertex((k+1)%4)) {
			return true
		}
	}
	return false
}
