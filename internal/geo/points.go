package geo

import (
	"github.com/golang/geo/s2"
	"github.com/google/btree"
)

// Points finds the places inside a fence, where Index finds the fences around a place. It keeps them in the order of
// S2's curve, on which a cell is one range. The zero value is empty. It is not safe for concurrent use.
type Points[T any] struct {
	tree   *btree.BTreeG[mark[T]]
	serial uint64
}

// Pin is the handle by which to remove a place from Points.
type Pin struct {
	cell   s2.CellID
	serial uint64
}

type mark[T any] struct {
	Pin
	point s2.Point // a copy, which spares most misses a look at the place
	place *Place
	value T
}

// Add files a value at a place, which is not nil.
func (x *Points[T]) Add(p *Place, value T) Pin {
	if x.tree == nil {
		const degree = 16
		x.tree = btree.NewG(degree, func(a, b mark[T]) bool {
			return a.cell < b.cell || a.cell == b.cell && a.serial < b.serial
		})
	}
	x.serial++
	pin := Pin{p.Cell(s2.MaxLevel), x.serial}
	x.tree.ReplaceOrInsert(mark[T]{pin, p.point, p, value})
	return pin
}

// Remove takes out what Add filed. It ignores the zero Pin.
func (x *Points[T]) Remove(pin Pin) {
	if pin != (Pin{}) {
		x.tree.Delete(mark[T]{Pin: pin})
	}
}

// Within appends the values whose places are inside a fence, which is not nil, to found.
func (x *Points[T]) Within(f *Fence, found []T) []T {
	if x.tree == nil || f.Empty() {
		return found
	}
	bound := f.smallest().bound
	for _, cell := range f.Bound().CellUnionBound() {
		from, to := mark[T]{Pin: Pin{cell: cell.RangeMin()}}, mark[T]{Pin: Pin{cell: cell.RangeMax() + 1}}
		x.tree.AscendRange(from, to, func(m mark[T]) bool {
			if bound.contains(m.point) && f.contains(m.place) {
				found = append(found, m.value)
			}
			return true
		})
	}
	return found
}
