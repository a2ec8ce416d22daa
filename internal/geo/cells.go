package geo

// This file relates fences to S2 cells, for coarse summaries and for keys on disk. Cells have no levels of a building.

import "github.com/golang/geo/s2"

// Cover is a set of cells, none finer than maxLevel, that holds the fence. It has at most maxCells, or six if the
// fence spans the faces of the cube.
func (f *Fence) Cover(maxCells, maxLevel int) s2.CellUnion {
	coverer := s2.RegionCoverer{MaxLevel: maxLevel, LevelMod: 1, MaxCells: maxCells}
	if f == nil {
		return coverer.Covering(s2.FullCap())
	}
	return coverer.Covering(region{f})
}

// Bound is a cap that holds the fence.
func (f *Fence) Bound() s2.Cap {
	switch {
	case f == nil:
		return s2.FullCap()
	case f.Empty():
		return s2.EmptyCap()
	}
	return f.smallest().cap()
}

func (f *Fence) cap() s2.Cap {
	return s2.CapFromCenterAngle(f.bound.centre, f.bound.angle()+tolerance)
}

// region is a fence as S2's coverer wants it.
type region struct{ *Fence }

func (r region) CapBound() s2.Cap              { return r.Bound() }
func (r region) RectBound() s2.Rect            { return r.Bound().RectBound() }
func (r region) CellUnionBound() []s2.CellID   { return r.Bound().CellUnionBound() }
func (r region) ContainsPoint(p s2.Point) bool { return r.Contains(AtPoint(p)) }

// ContainsCell may say no when in doubt, which only makes the coverer look closer.
func (r region) ContainsCell(cell s2.Cell) bool {
	return r.and == nil && (r.kind == kindCircle || r.kind == kindNear) && r.cap().ContainsCell(cell)
}

func (r region) IntersectsCell(cell s2.Cell) bool {
	for f := r.Fence; f != nil; f = f.and {
		if !f.meetsCell(cell) {
			return false
		}
	}
	return true
}

func (f *Fence) meetsCell(cell s2.Cell) bool {
	if f.kind == kindUnplaced || !f.cap().IntersectsCell(cell) {
		return false
	}
	for _, g := range f.polygons {
		if g.meetsCell(cell) {
			return true
		}
	}
	return f.kind != kindPolygons
}
