package geo_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
)

func testAtlas() *geo.Atlas {
	origin := assert.Must(geo.At(52.5, 13.4))
	a := &geo.Atlas{Maps: map[string]*geo.Map{
		"ground": assert.Must(geo.NewMap(origin, 0, 0)),
		"turned": assert.Must(geo.NewMap(origin, 90, 0)),
		"first":  assert.Must(geo.NewMap(origin, 0, 1)),
	}}
	a.Zones = map[string]*geo.Fence{"yard": assert.Must(a.Fence("circle:52.5,13.4,100"))}
	return a
}

// round is WKT for a ring of n vertices.
func round(n int) string {
	vertices := make([]string, n)
	for i := range vertices {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(n))
		vertices[i] = fmt.Sprintf("%.6f %.6f", 10*cos, 10*sin)
	}
	return "POLYGON((" + strings.Join(vertices, ",") + "))"
}

func TestEveryFormOfALocationReadsAlike(t *testing.T) {
	want := assert.Must(geo.At(52.5, -13.4))
	for _, text := range []string{
		"52.5,-13.4", " 52.5 ,\t-13.4\r\n", "\uFEFF+52.5,\u221213.4", "52.5,-13.4,34", "5.25e1,-13.4",
		"geo:52.5,-13.4", "GEO:52.5,-13.4,34;u=10", "geo:52.5,-13.4?z=3", "geo:52.5,-13.4;crs=WGS84?q=cafes",
		"geo:0,0?q=52.5,-13.4(Dock)", "geo:0.0,0.0?z=3&q=52.5%2C+-13.4%28Dock+4%29", "geo:1,2?q=52.5,-13.4 (50% full; a@b & c)",
		"geo:0,0?q=Dock@52.5,-13.4", "geo:0,0?q=loc:52.5,-13.4",
		`{"lat":52.5,"lon":-13.4}`, `{"Latitude":"52.5","lng":-13.4,"acc":3}`,
		"POINT(-13.4 52.5)", "point z ( -13.4 52.5 34 )", "SRID=4326;POINT(-13.4 52.5)",
		`{"type":"Point","coordinates":[-13.4,52.5,34]}`,
		`{"type":"Feature","properties":null,"geometry":{"type":"Point","coordinates":[-13.4,52.5]}}`,
	} {
		if got, err := testAtlas().Place(text); err != nil || !got.Equal(want) {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
}

func TestFencesHoldWhatTheyShould(t *testing.T) {
	const box = `{"type":"Polygon","coordinates":[[[0,0],[2,0],[2,2],[0,2],[0,0]]]}`
	inBox, outOfBox := "1,1 0,0 0,1 1,0 1,2 2,2", "1,2.0001 -0.0001,1 -1,-179 90,0"
	for _, c := range []struct{ name, fence, inside, outside string }{
		{"WKT", "POLYGON((0 0,2 0,2 2,0 2,0 0))", inBox, outOfBox},
		{"clockwise", "POLYGON((0 0,0 2,2 2,2 0,0 0))", inBox, outOfBox},
		{"unclosed", "polygon ((0 0, 2 0,\r\n 2 2, 0 2))", inBox, outOfBox},
		{"repeated vertices", "POLYGON((0 0,0 0,2 0,2 0,2 2,0 2,0 0,0 0))", inBox, outOfBox},
		{"heights", "POLYGON Z((0 0 5,2 0 5,2 2 5,0 2 5,0 0 5))", inBox, outOfBox},
		{"WKT collection", "GEOMETRYCOLLECTION(POINT(9 9),POLYGON((0 0,2 0,2 2,0 2)))", inBox, "9,9"},
		{"WKT members with no area", `GEOMETRYCOLLECTION(MULTIPOINT(9 9,8 8),MULTIPOINT Z((9 9 1),EMPTY),POINT EMPTY,POLYGON Z EMPTY,
			MULTILINESTRING(EMPTY,(0 0,9 9)),COMPOUNDCURVE(CIRCULARSTRING(0 0,1 1,2 0),(2 0,9 9)),GEOMETRYCOLLECTION EMPTY,
			MULTIPOLYGON(empty,(EMPTY),((0 0,2 0,2 2,0 2),EMPTY)))`, inBox, "9,9"},
		{"empty GeoJSON members", `{"type":"GeometryCollection","geometries":[{"type":"Point","coordinates":[]},{"type":"Polygon","coordinates":[ [] ]},
			{"type":"MultiPolygon","coordinates":[[],[[[0,0],[2,0],[2,2],[0,2]]]]}]}`, inBox, outOfBox},
		{"wide GeoJSON", `{"type":"Polygon","coordinates":[[[-100,-9],[0,-9],[100,-9],[100,9],[0,9],[-100,9]]]}`, "0,0 0,99", "0,180 0,101"},
		{"GeoJSON over the antimeridian", `{"type":"Polygon","coordinates":[[[170,-9],[-170,-9],[-170,9],[170,9]]]}`, "0,180", "0,0"},
		{"the same, small and clockwise", `{"type":"Polygon","coordinates":[[[179,-1],[179,1],[-179,1],[-179,-1]]]}`, "0,180", "0,0"},
		{"triangle around a pole", "POLYGON((0 50,120 50,-120 50))", "90,0", "0,0"},
		{"GeoJSON", box, inBox, outOfBox},
		{"feature", `{"type":"Feature","id":1,"properties":{"type":3},"geometry":` + box + `}`, inBox, outOfBox},
		{"features that overlap, and a marker", `{"type":"FeatureCollection","features":[{"type":"Feature","geometry":` + box + `},
			{"type":"Feature","geometry":null},{"type":"Feature","geometry":{"type":"Point","coordinates":[9,9]}},
			{"type":"Feature","geometry":{"type":"MultiPolygon","coordinates":[[[[1,1,0],[3,1,0],[3,3,0],[1,3,0]]]]}}]}`,
			"0.5,0.5 1.5,1.5 2.5,2.5", "9,9 0.5,2.5"},
		{"hole", "POLYGON((-4 -4,4 -4,4 4,-4 4),(0 0,2 0,2 2,0 2))", "3,3 0,1 2,2", "1,1 5,5"},
		{"island in a hole", "MULTIPOLYGON(((0 0,9 0,9 9,0 9),(2 2,7 2,7 7,2 7)),((4 4,5 4,5 5,4 5)))", "1,1 4.5,4.5", "3,3"},
		{"antimeridian", "POLYGON((179 -1,-179 -1,-179 1,179 1))", "0,180 0,-180 0,179.5 0,-179.5", "0,0 0,178"},
		{"drawn past 180", "POLYGON((179 -1,181 -1,181 1,179 1))", "0,-179.5", "0,0"},
		{"cut at the antimeridian", "MULTIPOLYGON(((179 -1,180 -1,180 1,179 1)),((-180 -1,-179 -1,-179 1,-180 1)))", "0,180 0,-179.5", "0,0"},
		{"around a pole", "POLYGON((0 80,90 80,180 80,-90 80))", "90,0 85,45", "-90,0 79,0"},
		{"cap from a flat map", "POLYGON((-180 -80,-90 -80,0 -80,90 -80,180 -80,180 -90,-180 -90,-180 -80))", "-90,7 -85,180", "90,0 -79,0"},
		{"long and thin", "POLYGON((-120 -5,0 -5,120 -5,120 5,0 5,-120 5))", "0,0 0,110 0,-110", "0,180 90,0 -90,0"},
		{"most vertices", round(geo.MaxVertices), "0,0 0,9.999", "0,10.001"},
		{"circle", "circle:0,0,111195.08", "1,0 0,-1", "1.000001,0"},
		{"circle of no radius", "circle:1,2,0", "1,2", "1.0000001,2"},
		{"circle over a pole", "Circle: 89.999, 0, 300", "89.999,180 90,0", "89.99,0"},
		{"circle around everything", "circle:0,0,21000000", "0,180 90,0", ""},
		{"zone, on all levels", "zone:yard", "52.5,13.4 map:first,0,99", "map:ground,0,101"},
		{"map", "map:ground,POLYGON((0 0,500 0,500 20,0 20))", "map:ground,250,20 map:ground,0,0 map:turned,10,-30 52.5001,13.401",
			"map:ground,250,20.01 map:first,10,10 map:turned,10,10"},
		{"upper level", "map:first,POLYGON((0 0,50 0,50 20,0 20))", "map:first,50,7", "map:ground,10,10 52.5001,13.4001"},
		{"circle on a map", "map:first,10,10,5", "map:first,13,14", "map:first,13,14.01 map:ground,10,10"},
	} {
		t.Run(c.name, func(t *testing.T) {
			atlas := testAtlas()
			read := assert.Must(atlas.Fence(c.fence))
			for _, f := range []*geo.Fence{read, assert.Must(geo.DecodeFence(read.Append(nil)))} {
				for want, places := range map[bool]string{true: c.inside, false: c.outside} {
					for text := range strings.FieldsSeq(places) {
						if f.Contains(assert.Must(atlas.Place(text))) != want {
							t.Errorf("%s inside is not %v", text, want)
						}
					}
				}
				if f.Contains(nil) {
					t.Error("an unknown location is inside")
				}
			}
		})
	}
}

func TestBadLocationsAreRefusedWithTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                    "not a location",
		"91,0":                                "latitude 91 is outside",
		"-122.4,37.8":                         "swapped",
		"POINT(37.8 -122.4)":                  "longitude first",
		"0,181":                               "longitude 181",
		"NaN,0":                               "NaN",
		"1,Inf":                               "finite",
		"1,1e999":                             "finite",
		"52.5":                                "count of numbers",
		"52,5,13,4":                           "points for decimals",
		"north,east":                          `"north" is not`,
		`{"lat":1}`:                           `both "lat" and "lon"`,
		`{"lat":null,"lon":1}`:                `both "lat" and "lon"`,
		`{"lat":true,"lon":1}`:                "not a finite number",
		`{"lat":1,`:                           "not JSON",
		`{"type":"Point"}`:                    "do not fit",
		`{"type":"Point","coordinates":[1]}`:  "not a position",
		`{"type":"Point","coordinates":null}`: "not a position",
		`{"type":"Point","coordinates":[1,null]}`: "not a finite number",
		"POINT EMPTY":                "one point",
		"POLYGON((0 0,1 0,1 1))":     "one point",
		"SRID=3857;POINT(1 2)":       "WGS 84",
		"map:attic,1,2":              `unknown map "attic"`,
		"map:Ground,1,2":             `has "ground"`,
		"map:ground,1e9,0":           "not on the map",
		"geo:0,0?q=1600+Main+Street": "is a search",
		"geo:0,0?q=120,50(Dock)":     "swapped",
		"geo:1,2;crs=moon":           "not WGS 84",
		"circle:1,2,3":               "not a location",
	} {
		if p, err := testAtlas().Place(text); p != nil || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, %v; want an error about %q", text, p, err, cause)
		}
	}
}

func TestBadFencesAreRefusedWithTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                      "not a fence",
		"52.5,13.4":                             "not a fence",
		"square:1,2":                            "not a fence",
		"circle:1,2":                            "count of numbers",
		"circle:120,50,10":                      "swapped",
		"circle:1,2,-5":                         "negative",
		"circle:1,2,NaN":                        "NaN",
		"near:Inf":                              "finite",
		"near:1e12":                             "longer than the equator",
		"near:-1":                               "negative",
		"near:5km":                              "near:METRES",
		"zone:moon":                             `unknown zone "moon"`,
		"zone:":                                 "unknown zone",
		"map:attic,POLYGON((0 0,1 0,1 1))":      "unknown map",
		"map:ground":                            "map:NAME,WKT",
		"POLYGON((0 0,2 2,2 0,0 2,0 0))":        "crosses itself",
		"POLYGON((0 0,1 1,2 2,2 0,1 1,0 2))":    "crosses itself",
		"map:ground,POLYGON((0 0,2 2,2 0,0 2))": "crosses itself",
		"POLYGON((0 0,1 1,0 0))":                "three different vertices",
		"POLYGON((0 0,1 0,2 0))":                "a ring",
		"POLYGON((-180 -90,180 -90,180 90,-180 90))":           "whole world",
		"POLYGON((0 0,180 0,90 50))":                           "opposite point",
		"POLYGON((0 0,1 0,1 1),(5 5,6 5,6 6))":                 "hole lies outside",
		"POLYGON((50 120,51 120,51 121))":                      "swapped",
		"POLYGON((0 0,1 0,NaN 1))":                             "NaN",
		"POLYGON((0 0,1 0,1 1)":                                `needs "," or ")"`,
		"POLYGON((0,0 1,0 1,1))":                               "two numbers",
		"POLYGON((0 0,1 0,1 1)) and more":                      "needs the end",
		"GEOMETRYCOLLECTION(MULTIPOINT((1 1)":                  `needs ")"`,
		"MULTIPOINT(1 1)":                                      "no area",
		"POLYGON EMPTY":                                        "no polygon",
		"LINESTRING(0 0,1 0,1 1,0 0)":                          "no area",
		"{}":                                                   "not a GeoJSON",
		`{"type":"Polygon","coordinates":[]}`:                  "no ring",
		`{"type":"Polygon","coordinates":[[0,0],[1,0],[1,1]]}`: "do not fit",
		`{"type":"FeatureCollection","features":[]}`:           "no polygon",
		`{"type":"Feature","properties":{"radius":9},"geometry":{"type":"Point","coordinates":[1,1]}}`: "circle:LAT",
		round(geo.MaxVertices + 1):                "at most 10000 vertices",
		strings.Repeat("GEOMETRYCOLLECTION(", 99): "needs POINT",
		strings.Repeat(" ", geo.MaxText+1):        "bytes",
	} {
		if f, err := testAtlas().Fence(text); f != nil || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.60q: got %v, %v; want an error about %q", text, f, err, cause)
		}
	}
}

func TestARingThatWouldSelectTheOtherSideIsRefused(t *testing.T) {
	const eitherWay, overHalf = "either way around the globe", "more than half"
	polygon := func(ring string) string { return `{"type":"Polygon","coordinates":[[` + ring + `]]}` }
	for _, c := range []struct{ text, cause, storedHolds string }{
		{polygon("[-100,-10],[100,-10],[100,10],[-100,10],[-100,-10]"), eitherWay, "0,180"},
		{polygon("[-100,-10],[-100,10],[100,10],[100,-10]"), eitherWay, "0,180"},
		{polygon("[-170,-10],[170,-10],[170,10],[-170,10]"), eitherWay, "0,180"},
		{polygon("[-179,-80],[179,-80],[179,80],[-179,80]"), eitherWay, "0,180"},
		{polygon("[-100,10],[100,10],[0,50]"), eitherWay, "90,0"},
		{"POLYGON((-100 -10,100 -10,100 10,-100 10))", eitherWay, "0,180"},
		{polygon("[-170,-60],[-60,-60],[60,-60],[170,-60],[170,60],[60,60],[-60,60],[-170,60]"), overHalf, "0,180"},
	} {
		_, err := testAtlas().Fence(c.text)
		assert.ErrorContains(t, err, c.cause)
		stored := assert.Must(testAtlas().ForStoredText().Fence(c.text))
		assert.Equal(t, stored.Contains(assert.Must(testAtlas().Place(c.storedHolds))), true)
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{
		"geo:1,2;u=3", "geo:0,0?q=1,2(a)", "near:5", "map:first,POLYGON((0 0,5 0,5 5),(3 1,4 1,4 2))", "MULTIPOLYGON Z(((0 0 1,90 0 1,0 90 1)))",
		`{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[[0,0],[2,0],[2,2]]]}}`,
	} {
		f.Add(seed)
	}
	atlas := testAtlas()
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := atlas.Place(text); (p == nil) == (err == nil) || !assert.Must(geo.DecodePlace(p.Append(nil))).Equal(p) {
			t.Fatalf("as a place: %v, %v", p, err)
		}
		if g, err := atlas.Fence(text); (g == nil) == (err == nil) || !assert.Must(geo.DecodeFence(g.Append(nil))).Equal(g) {
			t.Fatalf("as a fence: %v, %v", g, err)
		}
	})
}
