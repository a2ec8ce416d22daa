package geo

// This file turns rings as people and map tools write them into fences, and refuses those that bound no area.

import (
	"errors"
	"fmt"
	"math"

	"github.com/golang/geo/s2"
	"github.com/paulmach/orb"
)

// edgePairsPerVertex, times the limit on vertices, bounds the search for crossings in one fence. For a client's that is
// some tens of milliseconds. A coastline at the limit takes about a quarter of it.
const edgePairsPerVertex = 100

// Polygons is the union of polygons, each a shell and its holes, with the longitude of each vertex first.
// An edge is the shortest arc between its ends. A ring may wind either way, and encloses the smaller side.
func Polygons(polygons orb.MultiPolygon) (*Fence, error) {
	return polygonsInDegrees(polygons, MaxVertices)
}

func polygonsInDegrees(polygons orb.MultiPolygon, maxVertices int) (*Fence, error) {
	return buildPolygons(polygons, storey{}, maxVertices, func(p orb.Point) (coord, error) {
		lon, lat := p[0], p[1]
		// Web maps count on past 180 when a shape is drawn across the antimeridian.
		if math.Abs(lon) > 180 && math.Abs(lon) <= 360 {
			lon -= math.Copysign(360, lon)
		}
		return coordOf(lat, lon), checkDegrees(lat, lon, longitudeFirst)
	})
}

const longitudeFirst = "WKT and GeoJSON put longitude first"

func buildPolygons(input orb.MultiPolygon, s storey, maxVertices int, locate func(orb.Point) (coord, error)) (*Fence, error) {
	if len(input) == 0 {
		return nil, errors.New("the fence has no polygon: it needs an area")
	}
	vertices, pairsLeft := 0, edgePairsPerVertex*maxVertices
	polygons := make([]polygon, len(input))
	for i, rings := range input {
		if len(rings) == 0 {
			return nil, errors.New("a polygon has no ring: it needs an area")
		}
		for _, points := range rings {
			coords, err := cleanRing(points, locate)
			if err != nil {
				return nil, err
			}
			if vertices += len(coords); vertices > maxVertices {
				return nil, fmt.Errorf("a fence has at most %d vertices, and a zone in the node's config %d: simplify it", MaxVertices, MaxZoneVertices)
			}
			r := newRing(coords)
			if err := r.check(&pairsLeft); err != nil {
				return nil, err
			}
			if len(polygons[i]) > 0 && !polygons[i][0].enclosesSomeOf(&r) {
				return nil, errors.New("a hole lies outside its polygon: write separate areas as a multipolygon")
			}
			polygons[i] = append(polygons[i], r)
		}
	}
	return polygonFence(polygons, s), nil
}

func polygonFence(polygons []polygon, s storey) *Fence {
	f := &Fence{kind: kindPolygons, storey: s, polygons: polygons, bound: polygons[0][0].bound()}
	if len(polygons) > 1 {
		var shells []s2.Point
		for _, g := range polygons {
			shells = append(shells, g[0].points...)
		}
		f.bound = ballAround(shells)
		for _, g := range polygons {
			if g[0].bound().radius == wholeSphere {
				f.bound.radius = wholeSphere
			}
		}
	}
	return f
}

// cleanRing drops the closing vertex, repeated vertices, and spikes that go out and come straight back. A flat map
// draws a polar cap with such a spike, along the antimeridian.
func cleanRing(points orb.Ring, locate func(orb.Point) (coord, error)) ([]coord, error) {
	coords := make([]coord, 0, len(points))
	for _, p := range points {
		c, err := locate(p)
		if err != nil {
			return nil, err
		}
		switch c, n := c.canonical(), len(coords); {
		case n >= 1 && coords[n-1] == c:
		case n >= 2 && coords[n-2] == c:
			coords = coords[:n-1]
		default:
			coords = append(coords, c)
		}
	}
	for n := len(coords); n >= 3; n = len(coords) {
		switch {
		case coords[n-1] == coords[0], coords[n-2] == coords[0]:
			coords = coords[:n-1]
		case coords[n-1] == coords[1]:
			coords = coords[1:]
		default:
			return coords, nil
		}
	}
	return nil, errors.New("a ring needs three different vertices on the globe, where longitude -180 is 180: " +
		"for the whole world, leave the fence out")
}

// check refuses a ring whose inside is in doubt. pairsLeft is the work that remains for the whole fence.
func (r *ring) check(pairsLeft *int) error {
	centre, area := r.bound().centre.Vector, 0.0
	for i, c := range r.coords {
		a, b := r.points[i], r.points[i+1]
		if a.Add(b.Vector).Norm() < 1e-9 {
			return fmt.Errorf("the edge from %v (latitude first) ends at the opposite point of the globe: add a vertex between", c)
		}
		crosser := s2.NewEdgeCrosser(a, b)
		if r.anyEdgeAlong(a, b, func(c, d s2.Point) bool {
			*pairsLeft--
			return crosser.CrossingSign(c, d) == s2.Cross
		}) {
			return fmt.Errorf("a ring crosses itself, on the edge after its vertex %d: list the vertices in their order around the area", i+1)
		}
		if *pairsLeft < 0 {
			return errors.New("the fence has too many long edges close together: simplify it")
		}
		area += a.Sub(centre).Cross(b.Sub(centre)).Dot(centre) / 2
	}
	switch radius := r.bound().radius; {
	case radius > 0.9: // the tests below need a ring that is roughly flat
	case math.Abs(r.turning()) < math.Pi: // a simple ring turns by most of a circle, and a figure of eight not at all
		return errors.New("a ring crosses itself at a vertex, or doubles back: list the vertices in their order around the area")
	case math.Abs(area) < tolerance*radius:
		return errors.New("a ring has no area: its vertices lie on one line")
	}
	return nil
}

func (r *ring) turning() float64 {
	n, sum := len(r.coords), 0.0
	for i := range n {
		sum += s2.TurnAngle(r.points[(i+n-1)%n], r.points[i], r.points[i+1]).Radians()
	}
	return sum
}

// enclosesSomeOf looks at three vertices, since a hole may touch its shell.
func (r *ring) enclosesSomeOf(hole *ring) bool {
	n := len(hole.coords)
	return r.encloses(hole.points[0]) || r.encloses(hole.points[n/3]) || r.encloses(hole.points[2*n/3])
}
