package geo

// This file reads points and polygons in well-known text (WKT).

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paulmach/orb"
)

// maxNesting is how deep collections may lie within each other.
const maxNesting = 8

func looksLikeWKT(text string) bool {
	word, _ := cutWord(text)
	word = strings.ToUpper(word)
	for _, start := range [...]string{"POINT", "POLYGON", "MULTI", "GEOMETRY", "LINE", "SRID"} {
		if strings.HasPrefix(word, start) {
			return true
		}
	}
	return false
}

// readWKT reads well-known text as PostGIS, QGIS and GEOS write it, which is more than orb's reader takes: with a
// third and a fourth coordinate, and with an SRID.
func readWKT(text string) (*drawing, error) {
	w := wktReader{rest: text}
	if head, rest, found := strings.Cut(text, ";"); found {
		if !strings.EqualFold(strings.TrimSpace(head), "SRID=4326") {
			return nil, fmt.Errorf("%s is not SRID=4326: transform the geometry to WGS 84", quote(head))
		}
		w.rest = rest
	}
	w.geometry(0)
	w.skipBlanks()
	if w.rest != "" {
		w.expected("the end")
	}
	return &w.drawing, w.err
}

// wktReader stops at its first error, after which there is nothing left to read.
type wktReader struct {
	rest string
	err  error
	drawing
}

func (w *wktReader) fail(err error) {
	w.rest = ""
	if w.err == nil {
		w.err = err
	}
}

func (w *wktReader) expected(what string) {
	w.fail(fmt.Errorf("this WKT needs %s at %s: write it as POLYGON((LON LAT, LON LAT, ...)) or POINT(LON LAT)", what, quote(w.rest)))
}

func (w *wktReader) skipBlanks() { w.rest = strings.TrimLeftFunc(w.rest, blank) }

func (w *wktReader) consume(mark string) (found bool) {
	w.skipBlanks()
	w.rest, found = strings.CutPrefix(w.rest, mark)
	return found
}

// words reads up to the next mark, and returns the letters in upper case.
func (w *wktReader) words() string {
	var all strings.Builder
	for {
		w.skipBlanks()
		word, rest := cutWord(w.rest)
		if word == "" {
			return strings.ToUpper(all.String())
		}
		all.WriteString(word)
		w.rest = rest
	}
}

// consumeEmpty reads the word that may stand for any list.
func (w *wktReader) consumeEmpty() bool {
	w.skipBlanks()
	word, rest := cutWord(w.rest)
	if !strings.EqualFold(word, "EMPTY") {
		return false
	}
	w.rest = rest
	return true
}

// skipList passes over brackets and all that is within them.
func (w *wktReader) skipList() {
	if !w.consume("(") {
		w.expected(`"("`)
		return
	}
	for depth := 1; depth > 0; {
		at := strings.IndexAny(w.rest, "()")
		if at < 0 {
			w.expected(`")"`)
			return
		}
		if w.rest[at] == '(' {
			depth++
		} else {
			depth--
		}
		w.rest = w.rest[at+1:]
	}
}

// list reads items in brackets, with commas between them, or else EMPTY.
func (w *wktReader) list(item func()) {
	if w.consumeEmpty() {
		return
	}
	if !w.consume("(") {
		w.expected(`"("`)
		return
	}
	for item(); w.consume(","); {
		item()
	}
	if !w.consume(")") {
		w.expected(`"," or ")"`)
	}
}

func (w *wktReader) geometry(depth int) {
	start, name := w.rest, w.words()
	if strings.HasSuffix(name, "EMPTY") {
		return
	}
	switch name = strings.TrimRight(name, "ZM"); {
	case name == "POINT":
		w.points = append(w.points, w.line()...)
	case slices.Contains([]string{"MULTIPOINT", "LINESTRING", "MULTILINESTRING", "LINEARRING", "CIRCULARSTRING", "COMPOUNDCURVE", "MULTICURVE"}, name):
		w.skipList() // It has no area.
	case name == "POLYGON":
		w.polygon()
	case name == "MULTIPOLYGON":
		w.list(w.polygon)
	case name == "GEOMETRYCOLLECTION" && depth < maxNesting:
		w.list(func() { w.geometry(depth + 1) })
	default:
		w.rest = start
		w.expected("POINT, POLYGON or MULTIPOLYGON")
	}
}

func (w *wktReader) polygon() {
	var rings orb.Polygon
	w.list(func() {
		if ring := w.line(); len(ring) > 0 || len(rings) == 0 {
			rings = append(rings, ring)
		}
	})
	if len(rings) > 1 || len(rings) == 1 && len(rings[0]) > 0 {
		w.polygons = append(w.polygons, rings)
	}
}

func (w *wktReader) line() (points orb.Ring) {
	w.list(func() { points = append(points, w.position()) })
	return points
}

func (w *wktReader) position() (p orb.Point) {
	for count := 0; ; count++ {
		w.skipBlanks()
		end := strings.IndexFunc(w.rest, func(r rune) bool { return r == ',' || r == '(' || r == ')' || blank(r) })
		if end <= 0 || count == 4 {
			if count < 2 {
				w.expected("two numbers with a space between")
			}
			return p
		}
		x, err := number(w.rest[:end])
		if err != nil {
			w.fail(err)
			return p
		}
		w.rest = w.rest[end:]
		if count < 2 {
			p[count] = x
		}
	}
}
