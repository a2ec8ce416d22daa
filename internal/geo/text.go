package geo

// This file reads the text forms of places and fences. wkt.go and geojson.go read the two borrowed notations.

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/paulmach/orb"
)

// MaxText is the longest text that is read as a place or a fence, in bytes. It has room for MaxVertices as map tools
// indent them.
const MaxText = 4 << 20

const (
	placeForms = `write LAT,LON, geo:LAT,LON, {"lat":..,"lon":..}, a GeoJSON or WKT point, or map:NAME,X,Y`
	fenceForms = "write circle:LAT,LON,METRES, near:METRES, zone:NAME, a GeoJSON or WKT polygon, or map:NAME,WKT"
)

// limits bound the text and the polygons of one fence.
type limits struct{ text, vertices int }

// drawing is what a WKT or GeoJSON text holds.
type drawing struct {
	points           []orb.Point
	polygons         orb.MultiPolygon
	circles          bool // a point has a radius, which is how some web maps export a circle
	counterclockwise bool // its format says that shells wind this way
}

// Place reads a location. It never returns nil without an error.
func (a *Atlas) Place(text string) (*Place, error) {
	scheme, rest, err := splitScheme(text, MaxText)
	switch {
	case err != nil:
		return nil, err
	case scheme == "map":
		return a.placeOnMap(rest)
	case scheme == "geo":
		return a.placeFromURI(rest)
	case scheme != "" || rest == "":
		return nil, fmt.Errorf("%s is not a location: %s", quote(text), placeForms)
	case rest[0] == '{':
		return placeFromJSON(rest)
	case looksLikeWKT(rest):
		d, err := readWKT(rest)
		if err != nil {
			return nil, err
		}
		return d.place()
	}
	n, err := numbers(rest, 2, 3, placeForms)
	if err != nil {
		return nil, err
	}
	return At(n[0], n[1])
}

func (a *Atlas) placeOnMap(text string) (*Place, error) {
	name, rest, _ := strings.Cut(text, ",")
	m, err := a.Map(name)
	if err != nil {
		return nil, err
	}
	n, err := numbers(rest, 2, 3, "write map:NAME,X,Y in metres")
	if err != nil {
		return nil, err
	}
	return m.At(n[0], n[1])
}

func (d *drawing) place() (*Place, error) {
	if len(d.points) != 1 || len(d.polygons) > 0 {
		return nil, fmt.Errorf("a location is one point, and this has %d points and %d polygons", len(d.points), len(d.polygons))
	}
	lon, lat := d.points[0][0], d.points[0][1]
	if err := checkDegrees(lat, lon, longitudeFirst); err != nil {
		return nil, err
	}
	return At(lat, lon)
}

// Fence reads a fence. It never returns nil without an error. A near: fence still needs Around.
func (a *Atlas) Fence(text string) (*Fence, error) {
	return a.fence(text, limits{text: MaxText, vertices: MaxVertices})
}

func (a *Atlas) fence(text string, most limits) (*Fence, error) {
	scheme, rest, err := splitScheme(text, most.text)
	switch {
	case err != nil:
		return nil, err
	case scheme == "zone":
		return a.Zone(rest)
	case scheme == "circle":
		return circleFromText(rest, At, "write circle:LAT,LON,METRES")
	case scheme == "near":
		n, err := numbers(rest, 1, 1, "write near:METRES")
		if err != nil {
			return nil, err
		}
		return Near(n[0])
	case scheme == "map":
		return a.fenceOnMap(rest, most.vertices)
	case scheme != "" || !looksLikeWKT(rest) && !strings.HasPrefix(rest, "{"):
		return nil, fmt.Errorf("%s is not a fence: %s", quote(text), fenceForms)
	}
	d, err := readPolygons(rest)
	if err != nil {
		return nil, err
	}
	f, err := polygonsInDegrees(d.polygons, most.vertices)
	if err != nil || a.forStoredText() {
		return f, err
	}
	if err := d.checkSides(f); err != nil {
		return nil, err
	}
	return f, nil
}

func (a *Atlas) fenceOnMap(text string, maxVertices int) (*Fence, error) {
	name, rest, _ := strings.Cut(text, ",")
	m, err := a.Map(name)
	if err != nil {
		return nil, err
	}
	if rest = strings.TrimSpace(rest); !looksLikeWKT(rest) && !strings.HasPrefix(rest, "{") {
		return circleFromText(rest, m.At, "write map:NAME,WKT for a polygon, or map:NAME,X,Y,METRES for a circle")
	}
	d, err := readPolygons(rest)
	if err != nil {
		return nil, err
	}
	return buildPolygons(d.polygons, storey{m.level, true}, maxVertices, m.locate)
}

func circleFromText(text string, at func(float64, float64) (*Place, error), remedy string) (*Fence, error) {
	n, err := numbers(text, 3, 3, remedy)
	if err != nil {
		return nil, err
	}
	centre, err := at(n[0], n[1])
	if err != nil {
		return nil, err
	}
	return Circle(centre, n[2])
}

// readPolygons takes the areas from WKT or GeoJSON. Markers and lines drawn beside them have none, and are left out.
func readPolygons(text string) (*drawing, error) {
	read := readWKT
	if text[0] == '{' {
		read = readGeoJSON
	}
	d, err := read(text)
	switch {
	case err != nil:
		return nil, err
	case d.circles:
		return nil, errors.New("a point with a radius is not GeoJSON's way to an area: export it as a polygon, or write circle:LAT,LON,METRES")
	case len(d.polygons) == 0:
		return nil, errors.New("there is no polygon in this, and points and lines have no area: " + fenceForms)
	}
	return d, nil
}

// splitScheme trims the text, and splits off a leading word and colon, in lower case.
func splitScheme(text string, maxBytes int) (scheme, rest string, err error) {
	if len(text) > maxBytes {
		return "", "", fmt.Errorf("the text has %d bytes, and at most %d are read: simplify it", len(text), maxBytes)
	}
	text = strings.TrimFunc(text, blank)
	word, after := cutWord(text)
	if after, found := strings.CutPrefix(strings.TrimLeftFunc(after, blank), ":"); found && word != "" {
		return strings.ToLower(word), after, nil
	}
	return "", text, nil
}

// blank is white space, and the invisible marks that editors and copying leave behind.
func blank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' || r == '\u200B' || r == '\x1A' }

func cutWord(text string) (word, rest string) {
	end := 0
	for end < len(text) && 'a' <= text[end]|0x20 && text[end]|0x20 <= 'z' {
		end++
	}
	return text[:end], text[end:]
}

// numbers reads from least to most numbers, at most three, with commas between them.
func numbers(text string, least, most int, remedy string) (n [3]float64, err error) {
	if count := strings.Count(text, ",") + 1; count < least || count > most {
		return n, fmt.Errorf("%s does not have the right count of numbers, with commas between and points for decimals: %s", quote(text), remedy)
	}
	i := 0
	for field := range strings.SplitSeq(text, ",") {
		if n[i], err = number(field); err != nil {
			return n, fmt.Errorf("%w: %s", err, remedy)
		}
		i++
	}
	return n, nil
}

func number(text string) (float64, error) {
	text = strings.TrimFunc(text, blank)
	if digits, found := strings.CutPrefix(text, "\u2212"); found {
		text = "-" + digits
	}
	x, err := strconv.ParseFloat(text, 64)
	switch {
	case math.IsNaN(x):
		return 0, errors.New("NaN is not a finite number")
	case err != nil || !finite(x):
		return 0, fmt.Errorf("%s is not a finite number", quote(text))
	}
	return x, nil
}

// quote shows the start of a user's text in an error.
func quote(text string) string {
	const most = 48
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "..."
	}
	return strconv.Quote(text)
}
