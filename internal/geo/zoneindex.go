package geo

// This file holds the indexes that keep a check of a zone logarithmic, however many polygons, holes and bays it has.
// They are built only for the operator's zones: a fence from a client or a peer is small, and often checked just once.

import (
	"cmp"
	"slices"

	"github.com/golang/geo/s2"
)

const (
	ringsPerLeaf = 8
	// verticesPerAnchor is the spacing of a ring's anchors. A ring with fewer than minAnchors has none.
	verticesPerAnchor, minAnchors = 16, 16
)

func (f *Fence) buildIndexes() {
	f.shells = newRingTree(len(f.polygons), func(i int) ball { return f.polygons[i][0].bound() })
	for _, g := range f.polygons {
		g[0].holes = newRingTree(len(g)-1, func(i int) ball { return g[i+1].bound() })
		for i := range g {
			g[i].placeAnchors()
		}
	}
}

// ringTree is a tree of bounds over a list of rings. A nil tree looks at every ring.
type ringTree struct {
	order  []int  // the positions in the list, along S2's curve
	bounds []ball // a heap over order, like ring.bounds
}

func newRingTree(n int, boundOf func(int) ball) *ringTree {
	if n <= ringsPerLeaf {
		return nil
	}
	t, cells := &ringTree{order: make([]int, n), bounds: make([]ball, heapSize(n, ringsPerLeaf))}, make([]s2.CellID, n)
	for i := range n {
		t.order[i], cells[i] = i, cellOf(boundOf(i).centre)
	}
	slices.SortFunc(t.order, func(i, j int) int { return cmp.Compare(cells[i], cells[j]) })
	t.fillBounds(0, t.order, boundOf)
	return t
}

func (t *ringTree) fillBounds(node int, rings []int, boundOf func(int) ball) {
	var sum s2.Point
	for _, i := range rings {
		sum.Vector = sum.Add(boundOf(i).centre.Vector)
	}
	all := ball{centre: s2.Point{Vector: sum.Normalize()}}
	for _, i := range rings {
		b := boundOf(i)
		all.radius = max(all.radius, all.centre.Sub(b.centre.Vector).Norm()+b.radius+tolerance)
	}
	t.bounds[node] = all
	if len(rings) > ringsPerLeaf {
		t.fillBounds(2*node+1, rings[:len(rings)/2], boundOf)
		t.fillBounds(2*node+2, rings[len(rings)/2:], boundOf)
	}
}

// anyNear reports whether test is true of one of the n rings. It may skip those whose bounds do not meet area.
func (t *ringTree) anyNear(n int, area ball, test func(int) bool) bool {
	if t != nil {
		return t.anyUnder(0, t.order, area, test)
	}
	for i := range n {
		if test(i) {
			return true
		}
	}
	return false
}

func (t *ringTree) anyUnder(node int, rings []int, area ball, test func(int) bool) bool {
	if !t.bounds[node].mayMeet(area) {
		return false
	}
	if len(rings) <= ringsPerLeaf {
		return slices.ContainsFunc(rings, test)
	}
	return t.anyUnder(2*node+1, rings[:len(rings)/2], area, test) || t.anyUnder(2*node+2, rings[len(rings)/2:], area, test)
}

// anchor is a point whose side of a ring is known. Crossings are counted from a near one, so that a check does not
// have to follow its arc through every bay of a coast.
type anchor struct {
	cell   s2.CellID
	point  s2.Point
	inside bool
}

func cellOf(p s2.Point) s2.CellID { return s2.CellFromPoint(p).ID() }

// placeAnchors makes anchors of some vertices, to which S2's rules for shared vertices give a side like any other point.
func (r *ring) placeAnchors() {
	if len(r.coords) < minAnchors*verticesPerAnchor {
		return
	}
	var anchors []anchor
	for i := 0; i < len(r.coords); i += verticesPerAnchor {
		anchors = append(anchors, anchor{cell: cellOf(r.points[i]), point: r.points[i]})
	}
	slices.SortFunc(anchors, func(a, b anchor) int { return cmp.Compare(a.cell, b.cell) })
	for i := range anchors {
		r.anchors = anchors[:i]
		anchors[i].inside = r.encloses(anchors[i].point)
	}
	r.anchors = anchors
}

// anchorNear is the nearer of p's neighbours on S2's curve, or else S2's origin.
func (r *ring) anchorNear(p s2.Point) anchor {
	best, closeness := anchor{point: s2.OriginPoint(), inside: r.originInside}, 0.0
	if len(r.anchors) == 0 {
		return best
	}
	at, _ := slices.BinarySearchFunc(r.anchors, cellOf(p), func(a anchor, cell s2.CellID) int { return cmp.Compare(a.cell, cell) })
	for _, a := range r.anchors[max(at-1, 0):min(at+1, len(r.anchors))] {
		if dot := a.point.Dot(p.Vector); dot > closeness {
			best, closeness = a, dot
		}
	}
	return best
}
