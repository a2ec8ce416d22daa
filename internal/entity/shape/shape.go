// Package shape holds the locations of entities, and the spatial relations between them. It is pure.
//
// Shapes lie on the sphere, and an edge is the shortest arc between its ends. A box follows parallels and meridians.
package shape

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/golang/geo/r1"
	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
	"github.com/paulmach/orb"

	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/geo"
)

// Shape is a set of points, lines or polygons. It never changes.
type Shape struct {
	place *geo.Place   // the first vertex
	paths [][]s2.Point // single points, lines, or closed rings
	area  *geo.Fence   // what the rings enclose, or nil
	box   *s2.Rect     // takes the place of area in a box, whose one ring is only close to its parallels
}

// builder collects a shape from positions whose longitude comes first. After an error, it ignores the rest.
type builder struct {
	Shape
	polygons orb.MultiPolygon
	vertices int
	err      error
}

func (b *builder) fail(format string, args ...any) {
	if b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

func (b *builder) addPath(positions []orb.Point) {
	if b.vertices += len(positions); b.vertices > geo.MaxVertices {
		b.fail("it has more than %d vertices: simplify it", geo.MaxVertices)
	}
	if b.err != nil {
		return
	}
	path := make([]s2.Point, len(positions))
	for i, position := range positions {
		place, err := geo.At(position.Lat(), position.Lon())
		if err != nil {
			b.err = err
			return
		}
		if b.place == nil {
			b.place = place
		}
		path[i] = place.Point()
	}
	b.paths = append(b.paths, path)
}

func (b *builder) addLine(positions []orb.Point) {
	if len(positions) < 2 {
		b.fail("a line needs at least two positions")
	}
	b.addPath(positions)
}

func (b *builder) addPolygon(rings orb.Polygon) {
	if len(rings) == 0 {
		b.fail("a polygon needs a ring")
	}
	for _, ring := range rings {
		if len(ring) < 4 || ring[0] != ring[len(ring)-1] {
			b.fail("a polygon needs at least four positions, of which the last repeats the first")
		}
		b.addPath(ring)
	}
	b.polygons = append(b.polygons, rings)
}

// addBox cuts each parallel into arcs of at most a degree, which stray from it by at most about 120 metres.
func (b *builder) addBox(bound orb.Bound) {
	west, east := bound.Left(), bound.Right()
	if !(west < east && east-west <= 360 && bound.Bottom() < bound.Top()) {
		b.fail("the corners of a box must be on the globe, and differ in latitude and in longitude")
		return
	}
	arcs := int(math.Ceil(east - west))
	ring := make([]orb.Point, 2*(arcs+1))
	for i := range arcs + 1 {
		lon := min(east, west+(east-west)*float64(i)/float64(arcs))
		ring[i], ring[len(ring)-1-i] = orb.Point{lon, bound.Bottom()}, orb.Point{lon, bound.Top()}
	}
	b.addPath(append(ring, ring[0]))
	low, high := s2.LatLngFromDegrees(bound.Bottom(), west), s2.LatLngFromDegrees(bound.Top(), east)
	margin := tolerance.Radians()
	b.box = &s2.Rect{
		Lat: r1.Interval{Lo: low.Lat.Radians(), Hi: high.Lat.Radians()}.Expanded(margin),
		Lng: s1.IntervalFromEndpoints(low.Lng.Radians(), high.Lng.Radians()).Expanded(margin),
	}
}

func (b *builder) finish() (*Shape, error) {
	if len(b.paths) == 0 {
		b.fail("it has no coordinates")
	}
	if b.err == nil && len(b.polygons) > 0 {
		b.area, b.err = geo.Polygons(b.polygons)
	}
	if b.err != nil {
		return nil, b.err
	}
	return &b.Shape, nil
}

// Geometry returns the geometry of a GeoJSON Feature, or of a FeatureCollection of one. Anything else stays as it is.
func Geometry(v value.Value) (value.Value, error) {
	if v.Get("type").Text == "FeatureCollection" {
		count := 0
		for feature := range v.Get("features").Items() {
			v, count = feature, count+1
		}
		if count != 1 {
			return v, errors.New("a FeatureCollection must have exactly one feature")
		}
	}
	if v.Get("type").Text == "Feature" {
		return v.Get("geometry"), nil
	}
	return v, nil
}

// FromGeoJSON reads a Point, a LineString, a Polygon, or one of their Multi forms.
func FromGeoJSON(v value.Value) (*Shape, error) {
	var b builder
	kind, isMulti := strings.CutPrefix(v.Get("type").Text, "Multi")
	add := func(coordinates value.Value) {
		switch kind {
		case "Point":
			b.addPath([]orb.Point{b.position(coordinates)})
		case "LineString":
			b.addLine(b.positions(coordinates))
		case "Polygon":
			var rings orb.Polygon
			for ring := range coordinates.Items() {
				rings = append(rings, b.positions(ring))
			}
			b.addPolygon(rings)
		default:
			b.fail("it must be a GeoJSON Point, LineString or Polygon, or one of their Multi forms")
		}
	}
	if isMulti {
		for part := range v.Get("coordinates").Items() {
			add(part)
		}
	} else {
		add(v.Get("coordinates"))
	}
	return b.finish()
}

func (b *builder) position(v value.Value) (position orb.Point) {
	count := 0
	for item := range v.Items() {
		if item.Kind != value.Number {
			count = 0
			break
		}
		if count < len(position) {
			position[count] = item.Num
		}
		count++
	}
	if count < len(position) {
		b.fail("a position is [LONGITUDE, LATITUDE]")
	}
	return position
}

func (b *builder) positions(v value.Value) (positions []orb.Point) {
	for item := range v.Items() {
		positions = append(positions, b.position(item))
	}
	return positions
}

// FromPairs reads a "point", "line", "polygon" or "box" from texts of the form LATITUDE,LONGITUDE.
func FromPairs(kind string, pairs []string) (*Shape, error) {
	positions := make([]orb.Point, len(pairs))
	for i, pair := range pairs {
		latText, lonText, _ := strings.Cut(pair, ",")
		lat, latErr := strconv.ParseFloat(strings.TrimSpace(latText), 64)
		lon, lonErr := strconv.ParseFloat(strings.TrimSpace(lonText), 64)
		if latErr != nil || lonErr != nil {
			return nil, fmt.Errorf("%.40q is not LATITUDE,LONGITUDE", pair)
		}
		positions[i] = orb.Point{lon, lat}
	}
	var b builder
	switch {
	case kind == "point" && len(positions) == 1:
		b.addPath(positions)
	case kind == "line":
		b.addLine(positions)
	case kind == "polygon":
		b.addPolygon(orb.Polygon{positions})
	case kind == "box" && len(positions) == 2:
		b.addBox(orb.MultiPoint(positions).Bound())
	default:
		b.fail("the geometry must be a point of one position, a box of two, a line or a polygon")
	}
	return b.finish()
}

// IsPoint reports whether the shape is a single point.
func (s *Shape) IsPoint() bool { return len(s.paths) == 1 && len(s.paths[0]) == 1 }

// HasArea reports whether the shape is a box, or made of polygons.
func (s *Shape) HasArea() bool { return s.area != nil || s.box != nil }

// Place is the point itself, or the middle of a larger shape.
func (s *Shape) Place() *geo.Place {
	if s.IsPoint() {
		return s.place
	}
	return geo.AtPoint(s.Bound().Center())
}

// Bound is a cap that holds the shape.
func (s *Shape) Bound() s2.Cap {
	switch {
	case s.IsPoint():
		return s2.CapFromPoint(s.paths[0][0])
	case s.area != nil:
		return s.area.Bound()
	}
	bound := s2.EmptyRect()
	if s.box != nil {
		bound = s2.Rect{Lat: s.box.Lat.Intersection(s2.FullRect().Lat), Lng: s.box.Lng}
	}
	for _, path := range s.paths {
		bounder := s2.NewRectBounder()
		for _, vertex := range path {
			bounder.AddPoint(vertex)
		}
		bound = bound.Union(bounder.RectBound())
	}
	return bound.CapBound()
}

func (s *Shape) vertices() iter.Seq[s2.Point] {
	return func(yield func(s2.Point) bool) {
		for _, path := range s.paths {
			for _, vertex := range path {
				if !yield(vertex) {
					return
				}
			}
		}
	}
}

func (s *Shape) edges() iter.Seq2[s2.Point, s2.Point] {
	return func(yield func(a, b s2.Point) bool) {
		for _, path := range s.paths {
			for i := 1; i < len(path); i++ {
				if !yield(path[i-1], path[i]) {
					return
				}
			}
		}
	}
}
