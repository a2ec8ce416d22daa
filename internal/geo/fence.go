package geo

// This file defines fences, and tests places and other fences against them.

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
)

const (
	// MaxRadius is once around the Earth, in metres. Half of it already reaches everywhere.
	MaxRadius = 40_100_000
	// MaxVertices is the most that the polygons of one fence from a client or a peer can have together.
	MaxVertices = 10_000
	// MaxNarrowings is the most fences that Narrow may combine into one that is stored or sent.
	MaxNarrowings = 16
)

// kind is a fence's shape. The values are those of the binary form.
type kind byte

const (
	kindCircle   kind = iota + 1
	kindNear          // a circle that moves with a client
	kindUnplaced      // the same, while the client's location is unknown: it holds nothing
	kindPolygons
)

// Fence is an area, boundary included: a circle or a union of polygons, on one level or on all.
type Fence struct {
	bound  ball // holds this shape; for a circle, it is the shape
	kind   kind
	shared bool // the polygons belong to an Atlas
	storey
	and *Fence // a further shape, which a place must be inside as well

	centre      coord
	millimetres uint64
	polygons    []polygon
	shells      *ringTree    // of a zone
	standIn     *Fence       // of a large zone: what is stored and sent in its place
	sketch      []closedLine // of a large zone: the closed rings that a map draws in its place
}

// Circle is the area within a distance of a place. Around an indoor place it holds only that level.
func Circle(centre *Place, metres float64) (*Fence, error) {
	f, err := Near(metres)
	if err != nil {
		return nil, err
	}
	f.encircle(kindCircle, centre)
	return f, nil
}

// Near is a circle that moves with a client. It holds nothing until Around has given it a centre.
func Near(metres float64) (*Fence, error) {
	switch {
	case !finite(metres):
		return nil, fmt.Errorf("radius %v is not a finite number: give metres", metres)
	case metres < 0:
		return nil, fmt.Errorf("radius %v is negative: give metres, 0 or more", metres)
	case metres > MaxRadius:
		return nil, fmt.Errorf("radius %v is longer than the equator: give metres, at most %d", metres, MaxRadius)
	}
	return &Fence{kind: kindUnplaced, millimetres: uint64(metres*1000 + 0.5)}, nil
}

// Nowhere is a fence that holds nothing. Do not call Around on it.
func Nowhere() *Fence { return &Fence{kind: kindUnplaced} }

func (f *Fence) encircle(k kind, centre *Place) {
	f.kind, f.centre, f.storey = k, centre.coord, centre.storey
	f.bound = ball{centre.point, chord(f.reach())}
}

func (f *Fence) metres() float64 { return float64(f.millimetres) / 1000 }

// reach is the radius of a circle with its boundary.
func (f *Fence) reach() s1.Angle { return s1.Angle(f.metres()/EarthRadius + tolerance) }

// Moves reports whether the fence is, or is narrowed by, one that Near made.
func (f *Fence) Moves() bool {
	return f != nil && (f.kind == kindNear || f.kind == kindUnplaced || f.and.Moves())
}

// Around is the fence for a client at p. It is f itself unless f moves.
func (f *Fence) Around(p *Place) *Fence {
	if !f.Moves() {
		return f
	}
	moved := *f
	switch {
	case f.kind != kindNear && f.kind != kindUnplaced:
	case p == nil:
		moved = Fence{kind: kindUnplaced, millimetres: f.millimetres}
	default:
		moved.encircle(kindNear, p)
	}
	moved.and = f.and.Around(p)
	return &moved
}

// Narrow is the area inside both fences.
func (f *Fence) Narrow(by *Fence) *Fence {
	if f == nil {
		return by
	}
	if by == nil {
		return f
	}
	both := *f
	both.and = f.and.Narrow(by)
	return &both
}

// Shapes counts the fences that Narrow has combined into this one. A large zone counts as the two of its stand-in.
func (f *Fence) Shapes() (n int) {
	for ; f != nil; f = f.and {
		n += max(1, f.standIn.Shapes())
	}
	return n
}

// Contains reports whether p is inside the fence or on its boundary.
func (f *Fence) Contains(p *Place) bool { return f == nil || f.contains(p) }

func (f *Fence) contains(p *Place) bool {
	if p == nil || f.indoor && f.level != p.level {
		return false
	}
	return f.holds(p.point) && f.and.Contains(p)
}

// holds tests this one shape, on any level.
func (f *Fence) holds(p s2.Point) bool {
	if f.kind == kindUnplaced || !f.bound.contains(p) {
		return false
	}
	return f.kind != kindPolygons || f.anyPolygon(ball{centre: p}, func(g polygon) bool { return g.contains(p) })
}

// anyPolygon reports whether test is true of one of this shape's polygons whose bound meets area.
func (f *Fence) anyPolygon(area ball, test func(polygon) bool) bool {
	return f.shells.anyNear(len(f.polygons), area, func(i int) bool { return f.polygons[i][0].bound().mayMeet(area) && test(f.polygons[i]) })
}

// Empty reports whether the fence holds nothing because it moves with a client whose location is unknown.
func (f *Fence) Empty() bool { return f != nil && (f.kind == kindUnplaced || f.and.Empty()) }

// Intersects reports whether some place is inside both. If either was narrowed or is a large zone it can err, but only
// towards true.
func (f *Fence) Intersects(g *Fence) bool {
	if f.Empty() || g.Empty() {
		return false
	}
	for a := f; a != nil; a = a.and {
		for b := g; b != nil; b = b.and {
			if !a.meets(b) {
				return false
			}
		}
	}
	return true
}

// meets tests this one shape against g's.
func (f *Fence) meets(g *Fence) bool {
	switch {
	case f.standIn != nil:
		return f.standIn.meets(g)
	case g.standIn != nil:
		return f.meets(g.standIn)
	case f.indoor && g.indoor && f.level != g.level, !f.bound.mayMeet(g.bound):
		return false
	case f.kind != kindPolygons && g.kind != kindPolygons:
		return f.bound.centre.Distance(g.bound.centre) <= f.reach()+g.reach()
	case f.kind != kindPolygons:
		return g.meets(f)
	}
	return f.anyPolygon(g.bound, func(ours polygon) bool {
		if g.kind != kindPolygons {
			return ours.meetsCircle(g.bound.centre, g.reach())
		}
		return g.anyPolygon(ours[0].bound(), ours.meets)
	})
}

// smallest is the shape with the tightest bound.
func (f *Fence) smallest() *Fence {
	best := f
	for s := f.and; s != nil; s = s.and {
		if s.bound.radius < best.bound.radius {
			best = s
		}
	}
	return best
}

// Equal reports whether both have the same shapes, in the same order.
func (f *Fence) Equal(g *Fence) bool {
	return f == g || f != nil && g != nil && f.bound == g.bound && bytes.Equal(f.Append(nil), g.Append(nil))
}

// Size is about how many bytes of memory the fence takes once it has been stored or sent, and decoded.
func (f *Fence) Size() (size int) {
	for ; f != nil; f = f.and {
		size += f.shapeSize()
	}
	return size
}

// UnsharedSize is about how many bytes of memory the fence takes beside the zones of its Atlas.
func (f *Fence) UnsharedSize() (size int) {
	for ; f != nil; f = f.and {
		if f.shared {
			size += bytesPerShape
		} else {
			size += f.shapeSize()
		}
	}
	return size
}

const bytesPerShape, bytesPerRing, bytesPerVertex = 96, 128, 48

func (f *Fence) shapeSize() int {
	if f.standIn != nil {
		return f.standIn.Size()
	}
	size := bytesPerShape
	for _, p := range f.polygons {
		for i := range p {
			size += bytesPerRing + bytesPerVertex*len(p[i].coords)
		}
	}
	return size
}

// String describes the fence in a few words. It does not give away where a moving fence is.
func (f *Fence) String() string {
	if f == nil {
		return "everywhere"
	}
	var shapes []string
	for ; f != nil; f = f.and {
		switch f.kind {
		case kindCircle:
			shapes = append(shapes, "circle:"+f.centre.String()+","+decimal(f.metres())+f.suffix())
		case kindPolygons:
			shapes = append(shapes, "polygon around "+coordAt(f.bound.centre).String()+f.suffix())
		case kindNear, kindUnplaced:
			shapes = append(shapes, "near:"+decimal(f.metres()))
		}
	}
	return strings.Join(shapes, " and ")
}
