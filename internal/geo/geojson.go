package geo

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/paulmach/orb"
)

// geoJSON is any object of RFC 7946, or {"lat":..,"lon":..}. orb's reader would take a missing coordinate as 0.
type geoJSON struct {
	Type        string          `json:"type"`
	Coordinates json.RawMessage `json:"coordinates"`
	Geometry    *geoJSON        `json:"geometry"`
	Geometries  []geoJSON       `json:"geometries"`
	Features    []geoJSON       `json:"features"`
	Properties  json.RawMessage `json:"properties"`

	Lat       *jsonNumber `json:"lat"`
	Latitude  *jsonNumber `json:"latitude"`
	Lon       *jsonNumber `json:"lon"`
	Lng       *jsonNumber `json:"lng"`
	Longitude *jsonNumber `json:"longitude"`
}

// jsonNumber is a finite number, with or without quotes, and never null.
type jsonNumber float64

func (n *jsonNumber) UnmarshalJSON(b []byte) error {
	x, err := number(strings.Trim(string(b), `"`))
	*n = jsonNumber(x)
	return err
}

func decodeJSON(text string) (*geoJSON, error) {
	var g geoJSON
	err := json.Unmarshal([]byte(text), &g)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		at := max(int(syntax.Offset)-1, 0)
		return nil, fmt.Errorf("this is not JSON, on line %d at %s: %w", strings.Count(text[:at], "\n")+1, quote(text[at:]), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("this is not GeoJSON: %s cannot be a JSON %s", quote(wrong.Field), wrong.Value)
	}
	return &g, err
}

func placeFromJSON(text string) (*Place, error) {
	g, err := decodeJSON(text)
	if err != nil {
		return nil, err
	}
	if lat, lon := cmp.Or(g.Lat, g.Latitude), cmp.Or(g.Lon, g.Lng, g.Longitude); lat != nil && lon != nil {
		return At(float64(*lat), float64(*lon))
	}
	if g.Type == "" {
		return nil, errors.New(`a location in JSON needs both "lat" and "lon", or is a GeoJSON point`)
	}
	var d drawing
	if err := d.add(g, 0); err != nil {
		return nil, err
	}
	return d.place()
}

func readGeoJSON(text string) (*drawing, error) {
	g, err := decodeJSON(text)
	if err != nil {
		return nil, err
	}
	d := drawing{counterclockwise: true} // RFC 7946, 3.1.6
	return &d, d.add(g, 0)
}

func (d *drawing) add(g *geoJSON, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("this GeoJSON is nested more than %d deep: flatten it", maxNesting)
	}
	if depth > 0 && g.isEmpty() {
		return nil
	}
	switch strings.ToLower(strings.TrimSpace(g.Type)) {
	case "point":
		var p position
		err := g.coordinates(&p)
		d.points = append(d.points, orb.Point(p))
		return err
	case "polygon":
		var rings [][]position
		err := g.coordinates(&rings)
		d.addPolygon(rings)
		return err
	case "multipolygon":
		var polygons [][][]position
		err := g.coordinates(&polygons)
		for _, rings := range polygons {
			if len(rings) > 0 {
				d.addPolygon(rings)
			}
		}
		return err
	case "multipoint", "linestring", "multilinestring":
		return nil
	case "feature":
		if g.Geometry == nil {
			return nil
		}
		d.circles = d.circles || g.isCircle()
		return d.add(g.Geometry, depth+1)
	case "featurecollection":
		return d.addAll(g.Features, depth+1)
	case "geometrycollection":
		return d.addAll(g.Geometries, depth+1)
	}
	return fmt.Errorf(`%s is not a GeoJSON "type": give a Point, Polygon, MultiPolygon, Feature or FeatureCollection`, quote(g.Type))
}

func (d *drawing) addAll(members []geoJSON, depth int) error {
	for i := range members {
		if err := d.add(&members[i], depth); err != nil {
			return err
		}
	}
	return nil
}

func (d *drawing) addPolygon(rings [][]position) {
	polygon := make(orb.Polygon, len(rings))
	for i, ring := range rings {
		for _, p := range ring {
			polygon[i] = append(polygon[i], orb.Point(p))
		}
	}
	d.polygons = append(d.polygons, polygon)
}

// isEmpty reports whether the coordinates are lists with nothing in them, which RFC 7946 (3.1) lets stand for no geometry.
func (g *geoJSON) isEmpty() bool {
	return len(g.Coordinates) > 0 && len(bytes.Trim(g.Coordinates, "[], \t\r\n")) == 0
}

func (g *geoJSON) isCircle() bool {
	var properties struct {
		Radius float64 `json:"radius"`
	}
	return strings.EqualFold(g.Geometry.Type, "point") && json.Unmarshal(g.Properties, &properties) == nil && properties.Radius > 0
}

func (g *geoJSON) coordinates(into any) error {
	err := json.Unmarshal(g.Coordinates, into)
	if _, wrongDepth := errors.AsType[*json.UnmarshalTypeError](err); wrongDepth || len(g.Coordinates) == 0 {
		return fmt.Errorf(`the "coordinates" do not fit the type %s: a Point has [LON,LAT], a Polygon [[[LON,LAT],...]], `+
			`and a MultiPolygon a list of those`, quote(g.Type))
	}
	return err
}

// position is [LON, LAT] and whatever follows, such as a height.
type position orb.Point

func (p *position) UnmarshalJSON(b []byte) error {
	var all []json.RawMessage
	if err := json.Unmarshal(b, &all); err != nil {
		return err
	}
	if len(all) < 2 || all[0][0] == '[' {
		return fmt.Errorf("%s is not a position: write [LON,LAT]", quote(string(b)))
	}
	for i := range p {
		if err := (*jsonNumber)(&p[i]).UnmarshalJSON(all[i]); err != nil {
			return err
		}
	}
	return nil
}
