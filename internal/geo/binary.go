package geo

// Places and fences are stored and sent to peers as below. Coordinates are billionths of a degree. Signed numbers
// are zigzag varints.
//
//	place     version byte (1), storey, coord
//	fence     version byte (1), uvarint count of shapes, and each shape; a place must be inside all of them
//	shape     kind byte, then for   1 circle, 2 near:  uvarint millimetres, storey, coord
//	                                3 near, unplaced:  uvarint millimetres
//	                                4 polygons:        storey, uvarint count, and each polygon
//	polygon   uvarint count of rings, the shell first; each a uvarint count, and each coord less the one before
//	storey    byte 0 outdoors; or byte 1 and the signed level
//	coord     signed latitude, signed longitude
//
// A large zone is written as its stand-in, which zone.go describes.

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/waybill-broker/waybill/internal/record"
)

const formatVersion = 1

// Append appends the binary form to b. That of an unknown place is empty.
func (p *Place) Append(b []byte) []byte {
	if p == nil {
		return b
	}
	return appendCoord(appendStorey(append(b, formatVersion), p.storey), p.coord)
}

// Append appends the binary form to b. That of no fence is empty.
func (f *Fence) Append(b []byte) []byte {
	if f == nil {
		return b
	}
	return f.appendShapes(binary.AppendUvarint(append(b, formatVersion), uint64(f.Shapes())))
}

func (f *Fence) appendShapes(b []byte) []byte {
	for ; f != nil; f = f.and {
		if f.standIn != nil {
			b = f.standIn.appendShapes(b)
		} else {
			b = f.appendShape(b)
		}
	}
	return b
}

func (f *Fence) appendShape(b []byte) []byte {
	b = append(b, byte(f.kind))
	switch f.kind {
	case kindCircle, kindNear:
		b = appendCoord(appendStorey(binary.AppendUvarint(b, f.millimetres), f.storey), f.centre)
	case kindUnplaced:
		b = binary.AppendUvarint(b, f.millimetres)
	case kindPolygons:
		b = binary.AppendUvarint(appendStorey(b, f.storey), uint64(len(f.polygons)))
		for _, g := range f.polygons {
			b = appendPolygon(b, g)
		}
	}
	return b
}

func appendPolygon(b []byte, g polygon) []byte {
	b = binary.AppendUvarint(b, uint64(len(g)))
	for i := range g {
		b = binary.AppendUvarint(b, uint64(len(g[i].coords)))
		var last coord
		for _, c := range g[i].coords {
			b, last = appendCoord(b, coord{c.lat - last.lat, c.lon - last.lon}), c
		}
	}
	return b
}

func appendStorey(b []byte, s storey) []byte {
	if !s.indoor {
		return append(b, 0)
	}
	return binary.AppendVarint(append(b, 1), int64(s.level))
}

func appendCoord(b []byte, c coord) []byte {
	return binary.AppendVarint(binary.AppendVarint(b, c.lat), c.lon)
}

// DecodePlace reads what Place.Append wrote, and is safe on any input.
func DecodePlace(b []byte) (p *Place, err error) {
	if len(b) > 0 {
		d := newDecoder(b)
		p = d.place()
		if err := d.End(); err != nil {
			return nil, fmt.Errorf("read a place: %w", err)
		}
	}
	return p, nil
}

// DecodeFence reads what Fence.Append wrote, and is safe on any input: memory and time are in proportion to len(b).
// It does not look for rings that cross themselves. What those enclose an odd number of times is inside.
func DecodeFence(b []byte) (f *Fence, err error) {
	if len(b) > 0 {
		d := newDecoder(b)
		last := &f
		for n := d.count(1, MaxNarrowings); n > 0 && d.Err() == nil; n-- {
			if *last = d.shape(); *last != nil {
				last = &(*last).and
			}
		}
		if err := d.End(); err != nil {
			return nil, fmt.Errorf("read a fence: %w", err)
		}
	}
	return f, nil
}

type decoder struct {
	record.Reader
	vertices int // of the shape being read
}

func newDecoder(b []byte) decoder {
	d := decoder{Reader: record.NewReader(b)}
	if d.Byte() != formatVersion {
		d.Fail()
	}
	return d
}

// count reads a number of things that each take at least a byte. It is 0 after an error.
func (d *decoder) count(least, most int) int {
	n := d.Uvarint()
	if n < uint64(least) || n > uint64(min(most, d.Len())) {
		d.Fail()
		return 0
	}
	return int(n)
}

func (d *decoder) signed() int64 {
	u := d.Uvarint()
	return int64(u>>1) ^ -int64(u&1)
}

func (d *decoder) storey() storey {
	indoor := d.Byte()
	if indoor == 0 {
		return storey{}
	}
	level := d.signed()
	if indoor != 1 || level < math.MinInt16 || level > math.MaxInt16 {
		d.Fail()
	}
	return storey{int16(level), true}
}

func (d *decoder) coordAfter(last coord) coord {
	c := coord{last.lat + d.signed(), last.lon + d.signed()}
	if !c.valid() {
		d.Fail()
		return coord{}
	}
	return c
}

func (d *decoder) place() *Place {
	s := d.storey()
	return placeAt(d.coordAfter(coord{}), s)
}

func (d *decoder) shape() *Fence {
	switch k := kind(d.Byte()); k {
	case kindCircle, kindNear, kindUnplaced:
		f := &Fence{kind: k, millimetres: d.Uvarint()}
		if f.millimetres > MaxRadius*1000 {
			d.Fail()
		}
		if k != kindUnplaced {
			f.encircle(k, d.place())
		}
		return f
	case kindPolygons:
		s := d.storey()
		d.vertices = 0
		var polygons []polygon
		for n := d.count(1, MaxVertices); n > 0 && d.Err() == nil; n-- {
			polygons = append(polygons, d.polygon())
		}
		if d.Err() == nil {
			return polygonFence(polygons, s)
		}
	}
	d.Fail()
	return nil
}

func (d *decoder) polygon() (g polygon) {
	for n := d.count(1, MaxVertices); n > 0; n-- {
		coords := make([]coord, d.count(3, MaxVertices-d.vertices))
		d.vertices += len(coords)
		var last coord
		for i := range coords {
			coords[i] = d.coordAfter(last)
			if coords[i] != coords[i].canonical() || i > 0 && coords[i] == last {
				d.Fail()
			}
			last = coords[i]
		}
		if d.Err() != nil || last == coords[0] {
			d.Fail()
			return nil
		}
		g = append(g, newRing(coords))
	}
	return g
}
