//go:build interop

package test

// This file tests the console's map in Chromium.

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// seesMarkers waits until the map has exactly these markers, by their titles in the order of the Tab key.
func (p *page) seesMarkers(titles string) {
	p.t.Helper()
	p.await("%s === %q", textsOf(".markers title"), titles)
}

func mapCountsAssetsInViewAndOnItsLevel(t *testing.T, s sharedSite) {
	var creates, closes []string
	for i := range 520 {
		creates = append(creates, fmt.Sprintf(`{"op":"create","asset":"dock-%03d","location":"map:ground,5,5"}`, i))
		closes = append(closes, fmt.Sprintf(`{"op":"close","asset":"dock-%03d"}`, i))
	}
	for id, location := range map[string]string{"z-dock": "ground,5,5", "z-rack1": "ground,30,5", "z-rack2": "ground,30.2,5", "z-upstairs": "upper,5,5", "z-yard": "ground,900,5"} {
		creates = append(creates, fmt.Sprintf(`{"op":"create","asset":%q,"location":"map:%s"}`, id, location))
	}
	commitOps(t, s.Node, creates...)
	commitOps(t, s.Node, closes...)

	b := s.visit(t, s.Node, "map?map=ground&lat=51.5&lon=7.4&across=100")
	b.seesMarkers("z-dock|2 open assets|520 closed assets")
	assert.Equal(t, b.eval("%s", textsOf(".markers .number")), "2|520")
	b.await(`[...document.querySelectorAll('.markers .mark')].every((mark) => {
		const { x, y, width, height } = mark.getBoundingClientRect();
		return mark.parentNode.contains(document.elementFromPoint(x + width / 2, y + height / 2));
	})`)
	b.do(chromedp.Click(".markers.open .number"))
	b.await("%s === 'z-rack1|z-rack2'", textsOf("tbody td:first-child"))

	b.open(s.URL + "/#/map?map=upper")
	b.seesMarkers("z-upstairs")
	b.open(s.URL + "/#/map?lat=51.5&lon=7.4&across=200000")
	b.seesMarkers("5 open assets|520 closed assets")
	b.resize(390)
	b.fitsWindow()
}

func mapMarkersKeepTheFocus(t *testing.T, s sharedSite) {
	commitOps(t, s.Node, `{"op":"create","asset":"quay-2","location":"-33.9,18.4"}`)
	harness.Dial(t, s.MQTT, harness.Login{ID: "c-81f3", User: "forklift"}).Publish("$geo/location", "-33.902,18.4", 1)
	s.ngsi.must(http.StatusCreated, http.MethodPost, "/v2/entities", `{"id":"crane","type":"Crane","location":{"type":"geo:json",
		"value":{"type":"Feature","properties":{},"geometry":{"type":"Point","coordinates":[18.404,-33.9]}}}}`)
	b := s.visit(t, s.Node, "entities?tenant=default&type=Crane")
	b.follow("On the map")
	b.seesMarkers("quay-2|forklift, client c-81f3|crane")
	b.await("%s.includes('forklift')", textsOf(".markers text:not(.hint)"))
	const focused = "document.activeElement.querySelector(':scope > title').textContent"
	b.do(chromedp.Focus(".map .surface"), chromedp.KeyEvent(kb.Tab))
	b.await("%s === 'quay-2'", focused)

	commitOps(t, s.Node, `{"op":"create","asset":"quay-1","location":"-33.898,18.4"}`, `{"op":"update","asset":"quay-2","location":"-33.9,18.402"}`)
	b.seesMarkers("quay-1|quay-2|forklift, client c-81f3|crane")
	b.await("location.hash.includes('lat=-33.9000000')")
	b.do(chromedp.KeyEvent(kb.ArrowUp))
	b.await("!location.hash.includes('lat=-33.9000000')")
	assert.Equal(t, b.eval(focused), "quay-2")
	moved := b.eval("location.hash")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.cardSays("Now", "-33.9, 18.402")
	b.eval("history.back()")
	b.await("%s === 'quay-2' && location.hash === %q", focused, moved)
}

func mapFillsTheRightAreas(t *testing.T, s sharedSite) {
	n := harness.New(t).Set(`geo.zones={arctic: "circle:90,0,2000000", antarctic: "POLYGON((0 -70,90 -70,180 -70,-90 -70))",
		fiji: "POLYGON((175 -20,185 -20,185 -15,175 -15))", most: "circle:0,0,18000000"}`).Start()
	commitOps(t, n, `{"op":"create","asset":"east","location":"-17,-178"}`)
	b := s.visit(t, n, "map")
	const zonesInTheMiddle = `((box) => document.elementsFromPoint(box.x + box.width / 2, box.y + box.height / 2)
		.filter((e) => e.matches('.shape')).map((e) => e.textContent).sort().join(' '))(document.querySelector('.surface').getBoundingClientRect())`
	for _, at := range []struct{ view, zones string }{
		{"lat=80&lon=100&across=9000000", "arctic most"},
		{"lat=89.5&lon=-179&across=10", "arctic most"},
		{"lat=60&lon=0&across=40000000", "most"},
		{"lat=-85&lon=45&across=3000000", "antarctic most"},
		{"lat=0&lon=180&across=40000000", ""},
		{"lat=-19&lon=-177&across=50", "fiji most"},
		{"lat=-17&lon=178&across=3000000", "fiji"},
	} {
		b.eval("document.querySelector('.map')?.remove(), location.hash = '#/map?%s'", at.view)
		b.await("!!document.querySelector('.shape') && %s === %q", zonesInTheMiddle, at.zones)
	}
	b.seesMarkers("east")
}

func mapOutlivesItsTileServer(t *testing.T, s sharedSite) {
	var mu sync.Mutex
	requests := map[string]int{}
	tiles := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		requests[r.URL.Path]++
		http.Error(w, "out of order", http.StatusServiceUnavailable)
	}))
	defer tiles.Close()
	n := harness.New(t).Set(`console.tiles="` + tiles.URL + `/{z}/{x}/{y}.png"`).Start()
	b := s.chromium.newTab(t, hostOf(n.URL), hostOf(tiles.URL))
	b.open(n.URL + "/#/map?lat=50&lon=10&across=3000000")
	b.sees("The tile server has failed")
	b.await("!document.querySelector('.map image') && document.querySelector('.map .land').getBBox().width > 0")

	// Each of these takes a refresh to appear.
	commitOps(t, n, `{"op":"create","asset":"a","location":"50,10"}`)
	b.seesMarkers("a")
	commitOps(t, n, `{"op":"close","asset":"a"}`)
	b.seesMarkers("a, closed")
	mu.Lock()
	defer mu.Unlock()
	for path, count := range requests {
		if count > 1 {
			t.Errorf("%s was asked for %d times, want once", path, count)
		}
	}
}
