package geo

// This file keeps a node's named zones and indoor maps.

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/golang/geo/r3"
	"github.com/golang/geo/s2"
	"github.com/paulmach/orb"
)

// MaxMapMetres is how far a position on a map may be from its origin, along either axis.
const MaxMapMetres = 1_000_000

// Map is a flat plan in metres, laid on the Earth so that it touches at its origin. Its straight lines stay straight.
type Map struct {
	origin, x, y r3.Vector // x and y are one metre long
	level        int16
}

// NewMap lays out a map. With no rotation x points east and y north; a positive one turns both anticlockwise,
// in degrees.
func NewMap(origin *Place, rotation float64, level int) (*Map, error) {
	if !finite(rotation) {
		return nil, fmt.Errorf("rotation %v is not a finite number: give degrees", rotation)
	}
	if level < math.MinInt16 || level > math.MaxInt16 {
		return nil, fmt.Errorf("level %d is outside %d to %d", level, math.MinInt16, math.MaxInt16)
	}
	_, lon := origin.Degrees()
	sinLon, cosLon := math.Sincos(lon * math.Pi / 180)
	east := r3.Vector{X: -sinLon, Y: cosLon}
	north := origin.point.Cross(east)
	sin, cos := math.Sincos(rotation * math.Pi / 180)
	return &Map{
		origin: origin.point.Vector,
		x:      east.Mul(cos).Add(north.Mul(sin)).Mul(1 / EarthRadius),
		y:      north.Mul(cos).Sub(east.Mul(sin)).Mul(1 / EarthRadius),
		level:  int16(level),
	}, nil
}

// At is the place at x and y metres, on the map's level.
func (m *Map) At(x, y float64) (*Place, error) {
	c, err := m.locate(orb.Point{x, y})
	if err != nil {
		return nil, err
	}
	return placeAt(c, storey{m.level, true}), nil
}

func (m *Map) locate(p orb.Point) (coord, error) {
	if !(math.Abs(p[0]) <= MaxMapMetres && math.Abs(p[1]) <= MaxMapMetres) {
		return coord{}, fmt.Errorf("%v,%v is not on the map: x and y are finite metres, at most %d", p[0], p[1], MaxMapMetres)
	}
	return coordAt(s2.Point{Vector: m.origin.Add(m.x.Mul(p[0])).Add(m.y.Mul(p[1])).Normalize()}), nil
}

// Atlas reads places and fences from text, and knows a node's zones and maps by name. A nil *Atlas knows no names.
// Once it is filled in, any number of goroutines may read with it.
type Atlas struct {
	Zones map[string]*Fence
	Maps  map[string]*Map

	largeZones map[coord]*Fence // by their fingerprints
	storedText bool             // see ForStoredText
}

// ForStoredText is the atlas for text that the first release may have accepted and stored. Where other text is refused
// as ambiguous, this reads it as that release did.
func (a *Atlas) ForStoredText() *Atlas {
	var stored Atlas
	if a != nil {
		stored = *a
	}
	stored.storedText = true
	return &stored
}

func (a *Atlas) forStoredText() bool { return a != nil && a.storedText }

// Zone is the zone of that name.
func (a *Atlas) Zone(name string) (*Fence, error) {
	if a == nil {
		a = &Atlas{}
	}
	return named(a.Zones, name, "zone")
}

// Map is the map of that name.
func (a *Atlas) Map(name string) (*Map, error) {
	if a == nil {
		a = &Atlas{}
	}
	return named(a.Maps, name, "map")
}

func named[T any](all map[string]*T, name, what string) (*T, error) {
	name = strings.TrimSpace(name)
	if found := all[name]; found != nil {
		return found, nil
	}
	for _, known := range slices.Sorted(maps.Keys(all)) {
		if strings.EqualFold(known, name) {
			return nil, fmt.Errorf("unknown %s %s: this node has %q, and letter case counts", what, quote(name), known)
		}
	}
	return nil, fmt.Errorf("unknown %s %s: this node's geo.%ss does not name it", what, quote(name), what)
}
