package geo

// This file reads the fences of a node's config, which may be far larger than those of clients.
//
// A zone of more than MaxVertices stays in the memory of the node that loaded it. What is stored or sent in its place
// is a stand-in of two shapes, which every release decodes:
//
//	outline      polygons: a few S2 cells that together hold the zone
//	fingerprint  a circle of fingerprintRadius, which holds the whole Earth; its centre is a hash of the zone
//
// A node that has loaded the same zone, under any name, knows the fingerprint and checks the zone itself. Any other
// node checks only the outline.

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/golang/geo/s2"
)

const (
	// MaxZoneVertices is the most that the polygons of one zone can have together.
	MaxZoneVertices = 500_000
	// MaxZoneText is the longest text of a zone, in bytes. It has room for MaxZoneVertices as map tools indent them.
	MaxZoneText = 128 << 20

	outlineCells      = 128
	fingerprintRadius = MaxRadius*1000 - 1 // in millimetres
)

// LoadZone reads a fence that the operator has written, in any form that Fence reads. It changes the atlas, so call it
// before the atlas is shared.
func (a *Atlas) LoadZone(text string) (*Fence, error) {
	f, err := a.fence(text, limits{text: MaxZoneText, vertices: MaxZoneVertices})
	if err != nil || f.kind != kindPolygons || f.shared {
		return f, err
	}
	f.shared = true
	f.buildIndexes()
	if f.vertices() <= MaxVertices {
		return f, nil
	}
	fingerprint := f.fingerprint()
	f.standIn = f.outline().Narrow(fingerprint)
	f.sketch = f.simplified()
	if a.largeZones == nil {
		a.largeZones = map[coord]*Fence{}
	}
	a.largeZones[fingerprint.centre] = f
	return f, nil
}

// Contains is f.Contains for a fence that may have been decoded: it also checks each zone of the atlas whose stand-in
// is part of f.
func (a *Atlas) Contains(f *Fence, p *Place) bool {
	if !f.Contains(p) {
		return false
	}
	for ; f != nil && a != nil; f = f.and {
		if f.millimetres == fingerprintRadius && !a.largeZones[f.centre].Contains(p) {
			return false
		}
	}
	return true
}

// Outline is the area that a node without this zone checks in its place. For any other fence it is f itself.
func (f *Fence) Outline() *Fence {
	if f == nil || f.standIn == nil {
		return f
	}
	return f.standIn.Narrow(f.and)
}

func (f *Fence) vertices() (n int) {
	for _, g := range f.polygons {
		for i := range g {
			n += len(g[i].coords)
		}
	}
	return n
}

func (f *Fence) fingerprint() *Fence {
	const latitudeBits, longitudeBits = 36, 37 // as many as always make a valid coord
	sum := sha256.Sum256(f.appendShape(nil))
	centre := coord{int64(binary.BigEndian.Uint64(sum[:]) >> (64 - latitudeBits)), int64(binary.BigEndian.Uint64(sum[8:]) >> (64 - longitudeBits))}
	circle := &Fence{millimetres: fingerprintRadius}
	circle.encircle(kindCircle, placeAt(centre, storey{}))
	return circle
}

func (f *Fence) outline() *Fence {
	const finestLevel = 24 // cells of half a metre, whose corners stay apart in fixed point
	coverer := s2.RegionCoverer{MinLevel: 1, LevelMod: 1, MaxLevel: finestLevel, MaxCells: outlineCells}
	var polygons []polygon
	for _, id := range coverer.Covering(region{f}) {
		cell, corners := s2.CellFromCellID(id), make([]coord, 4)
		for k := range corners {
			corners[k] = coordAt(cell.Vertex(k)).canonical()
		}
		polygons = append(polygons, polygon{newRing(corners)})
	}
	outline := polygonFence(polygons, f.storey)
	outline.buildIndexes()
	return outline
}
