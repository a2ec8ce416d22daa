package geo

// This file relates fences to S2 cells, for coarse summaries and for keys on disk. Cells have no levels of a building.

import "github.com/golang/geo/s2"

// Cells and Cover use every third level of S2, from cells of about 1,000 km to those of 35 m. Keys on disk depend on it.
const (
	coarsestCell, cellStep, finestCell = 3, 3, 18
	// coverCells is the aim for a cover. One of a whole continent has more, up to the 384 of the coarsest level.
	coverCells = 48
)

// Cells are the cells to list a place under. If a fence contains the place, one of them is in its Cover.
func (p *Place) Cells() (cells []s2.CellID) {
	if p != nil {
		finest := p.Cell(finestCell)
		for level := coarsestCell; level <= finestCell; level += cellStep {
			cells = append(cells, finest.Parent(level))
		}
	}
	return cells
}

// Cover is a few cells that do not overlap, and together hold a fence that is not nil.
func (f *Fence) Cover() []s2.CellID {
	coverer := s2.RegionCoverer{MinLevel: coarsestCell, LevelMod: cellStep, MaxLevel: finestCell, MaxCells: coverCells}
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

// ContainsCell may say no when in doubt, which only makes the coverer look closer. It overlooks a hole that lies
// wholly within the cell, which only makes the cover less tight.
func (r region) ContainsCell(cell s2.Cell) bool {
	if r.and != nil || r.kind == kindUnplaced || !r.cap().ContainsCell(cell) {
		return false
	}
	centre := cell.Center()
	return r.kind != kindPolygons || r.anyPolygon(ball{centre: centre}, func(g polygon) bool { return g.contains(centre) && !g.touchesSideOf(cell) })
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
	bound := cell.CapBound()
	area := ball{bound.Center(), chord(bound.Radius() + tolerance)}
	return f.kind != kindPolygons || f.anyPolygon(area, func(g polygon) bool { return g.meetsCell(cell) })
}
