package geo

import (
	"math"
	"math/bits"
)

const (
	// finestGrid has squares of 2^-22 Earth radii, or 1.5 m.
	finestGrid = 22
	// slack covers the rounding of a bound and a place to float32.
	slack = 4e-7
)

// Index finds the fences that contain a place. The zero value is empty. It is not safe for concurrent use, except
// that searches may run together.
//
// The sphere is seen from six sides, along each axis, and each view has grids of squares whose side halves from one
// grid to the next. A fence is filed in the grid whose squares are just wider than its bound, so in at most four
// squares of a view. A search reads one square of each grid that is in use.
type Index[T any] struct {
	squares map[squareKey]*square[T]
	perGrid [finestGrid + 1]int32 // entries in each grid
	grids   uint32                // a bit for each grid in use
	len     int
}

// Entry is one value in an Index, and the handle by which to move or remove it.
type Entry[T any] struct {
	Value T
	fence *Fence
	grid  int
	slots []slot[T]
}

// Fence is the fence under which the entry is filed.
func (e *Entry[T]) Fence() *Fence { return e.fence }

// slot is one place where an entry is filed.
type slot[T any] struct {
	square *square[T]
	at     int
}

// squareKey is the grid, the view, and a row and a column.
type squareKey uint64

// square keeps the outlines apart from the rest, so that a search runs through little memory.
type square[T any] struct {
	key      squareKey
	outlines []outline
	items    []item[T]
}

type item[T any] struct {
	value T
	entry *Entry[T]
}

// outline settles most searches without a look at the fence. The radii are squared.
type outline struct {
	x, y, z float32
	outer   float32 // all beyond it is outside
	inner   float32 // all within it is inside
}

func outlineOf(f *Fence) outline {
	b := f.smallest().bound
	o := outline{x: float32(b.centre.X), y: float32(b.centre.Y), z: float32(b.centre.Z), inner: -1}
	outer, inner := b.radius*(1+slack)+slack, b.radius*(1-slack)-slack
	o.outer = float32(outer * outer)
	if f.kind != kindPolygons && f.and == nil && !f.indoor && inner > 0 {
		o.inner = float32(inner * inner)
	}
	return o
}

// step is the row or column of a coordinate.
func step(grid int, x float64) uint64 {
	return uint64((min(max(x, -1), 1) + 1) * float64(uint64(1)<<grid))
}

func keyOf(grid, view int, row, column uint64) squareKey {
	return squareKey(uint64(grid)<<56 | uint64(view)<<52 | row<<26 | column)
}

// appendSquares appends the squares in which a search may look for a point of the ball.
func appendSquares(keys []squareKey, grid int, b ball) []squareKey {
	c, r := [3]float64{b.centre.X, b.centre.Y, b.centre.Z}, b.radius+tolerance
	for view := range 6 {
		axis := view / 2
		depth, u, v := c[axis]*float64(1-view%2*2), c[(axis+1)%3], c[(axis+2)%3]
		if depth+r < max(math.Abs(u), math.Abs(v))-r {
			continue
		}
		for row := step(grid, u-r); row <= step(grid, u+r); row++ {
			for column := step(grid, v-r); column <= step(grid, v+r); column++ {
				keys = append(keys, keyOf(grid, view, row, column))
			}
		}
	}
	return keys
}

// Len is the number of entries.
func (x *Index[T]) Len() int { return x.len }

// Add files a value under a fence, which is not nil.
func (x *Index[T]) Add(f *Fence, value T) *Entry[T] {
	e := &Entry[T]{Value: value}
	x.len++
	x.Move(e, f)
	return e
}

// Remove takes out an entry that Add returned.
func (x *Index[T]) Remove(e *Entry[T]) {
	x.unfile(e)
	x.len--
}

// Move files an entry under another fence, which is not nil.
func (x *Index[T]) Move(e *Entry[T], f *Fence) {
	e.fence = f
	if f.Empty() {
		x.unfile(e)
		return
	}
	b, o := f.smallest().bound, outlineOf(f)
	_, exponent := math.Frexp(2 * b.radius)
	grid := min(max(-exponent, 0), finestGrid)
	keys := appendSquares(make([]squareKey, 0, 16), grid, b)
	if e.filedIn(keys) {
		for _, s := range e.slots {
			s.square.outlines[s.at] = o
		}
		return
	}
	x.unfile(e)
	if x.squares == nil {
		x.squares = map[squareKey]*square[T]{}
	}
	if cap(e.slots) < len(keys) {
		e.slots = make([]slot[T], 0, len(keys))
	}
	for _, key := range keys {
		s := x.squares[key]
		if s == nil {
			s = &square[T]{key: key}
			x.squares[key] = s
		}
		e.slots = append(e.slots, slot[T]{s, len(s.items)})
		s.outlines, s.items = append(s.outlines, o), append(s.items, item[T]{e.Value, e})
	}
	e.grid = grid
	x.perGrid[grid]++
	x.grids |= 1 << grid
}

func (e *Entry[T]) filedIn(keys []squareKey) bool {
	if len(keys) != len(e.slots) {
		return false
	}
	for i, key := range keys {
		if e.slots[i].square.key != key {
			return false
		}
	}
	return true
}

func (x *Index[T]) unfile(e *Entry[T]) {
	if len(e.slots) == 0 {
		return
	}
	for _, gone := range e.slots {
		s, last := gone.square, len(gone.square.items)-1
		s.outlines[gone.at], s.items[gone.at] = s.outlines[last], s.items[last]
		for i, moved := range s.items[last].entry.slots {
			if moved.square == s {
				s.items[last].entry.slots[i].at = gone.at
			}
		}
		s.items[last] = item[T]{}
		s.outlines, s.items = s.outlines[:last], s.items[:last]
		if last == 0 {
			delete(x.squares, s.key)
		}
	}
	clear(e.slots)
	e.slots = e.slots[:0]
	if x.perGrid[e.grid]--; x.perGrid[e.grid] == 0 {
		x.grids &^= 1 << e.grid
	}
}

// Search appends the values whose fences contain p to found, each once. The same calls give the same order.
func (x *Index[T]) Search(p *Place, found []T) []T {
	if p == nil {
		return found
	}
	c := [3]float64{p.point.X, p.point.Y, p.point.Z}
	axis := int(p.point.LargestComponent())
	view := 2 * axis
	if c[axis] < 0 {
		view++
	}
	px, py, pz := float32(c[0]), float32(c[1]), float32(c[2])
	for grids := x.grids; grids != 0; grids &= grids - 1 {
		grid := bits.TrailingZeros32(grids)
		s := x.squares[keyOf(grid, view, step(grid, c[(axis+1)%3]), step(grid, c[(axis+2)%3]))]
		if s == nil {
			continue
		}
		for i := range s.outlines {
			o := &s.outlines[i]
			dx, dy, dz := o.x-px, o.y-py, o.z-pz
			if d := dx*dx + dy*dy + dz*dz; d <= o.outer && (d <= o.inner || s.items[i].entry.fence.contains(p)) {
				found = append(found, s.items[i].value)
			}
		}
	}
	return found
}
