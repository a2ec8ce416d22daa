package geo

import (
	"math"
	"math/bits"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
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

// square has what a search reads in one run of memory, and the entries, in the same order, apart from it.
type square[T any] struct {
	items   []item[T]
	entries []*Entry[T]
	key     squareKey
}

type item[T any] struct {
	outline
	value T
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
	outer, inner := b.radius*(1+slack)+slack, f.core()*(1-slack)-slack
	o.outer = float32(outer * outer)
	if inner > 0 {
		o.inner = float32(inner * inner)
	}
	return o
}

// core is a radius around the centre of the bound within which every place is inside. It is 0 where that is not
// quickly known.
func (f *Fence) core() float64 {
	const fewVertices = 64
	switch {
	case f.and != nil || f.indoor:
		return 0
	case f.kind != kindPolygons:
		return f.bound.radius
	case len(f.polygons) > 1 || len(f.polygons[0]) > 1 || len(f.polygons[0][0].coords) > fewVertices || !f.holds(f.bound.centre):
		return 0
	}
	points, nearest := f.polygons[0][0].points, s1.InfChordAngle()
	for i, p := range points[1:] {
		nearest, _ = s2.UpdateMinDistance(f.bound.centre, points[i], p, nearest)
	}
	return chord(nearest.Angle())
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
	if e.isIndexedIn(keys) {
		for _, s := range e.slots {
			s.square.items[s.at].outline = o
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
		s.items, s.entries = append(s.items, item[T]{o, e.Value}), append(s.entries, e)
	}
	e.grid = grid
	x.perGrid[grid]++
	x.grids |= 1 << grid
}

func (e *Entry[T]) isIndexedIn(keys []squareKey) bool {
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
		s.items[gone.at], s.entries[gone.at] = s.items[last], s.entries[last]
		for i, moved := range s.entries[last].slots {
			if moved.square == s {
				s.entries[last].slots[i].at = gone.at
			}
		}
		s.items[last], s.entries[last] = item[T]{}, nil
		s.items, s.entries = s.items[:last], s.entries[:last]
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
	// All squares are looked up before any is read, so that the waits for memory overlap.
	var squares [finestGrid + 1]*square[T]
	n := 0
	for grids := x.grids; grids != 0; grids &= grids - 1 {
		grid := bits.TrailingZeros32(grids)
		if s := x.squares[keyOf(grid, view, step(grid, c[(axis+1)%3]), step(grid, c[(axis+2)%3]))]; s != nil {
			squares[n] = s
			n++
		}
	}
	for _, s := range squares[:n] {
		found = s.search(p, found)
	}
	return found
}

// search first sifts the items without a branch, which no processor could predict, and then looks at those left.
func (s *square[T]) search(p *Place, found []T) []T {
	x, y, z := float32(p.point.X), float32(p.point.Y), float32(p.point.Z)
	for start := 0; start < len(s.items); start += 64 {
		items := s.items[start:min(start+64, len(s.items))]
		var near, sure uint64
		for i := range items {
			o := &items[i].outline
			d := (o.x-x)*(o.x-x) + (o.y-y)*(o.y-y) + (o.z-z)*(o.z-z)
			near |= bit(d <= o.outer) << (i & 63)
			sure |= bit(d <= o.inner) << (i & 63)
		}
		for ; near != 0; near &= near - 1 {
			if i := bits.TrailingZeros64(near); sure>>i&1 != 0 || s.entries[start+i].fence.contains(p) {
				found = append(found, items[i].value)
			}
		}
	}
	return found
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
