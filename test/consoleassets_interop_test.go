//go:build interop

package test

// This file tests the console's pages of assets and entities in Chromium.

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// sharedSite is one node and one Chromium for many subtests, each of which uses ids and places of its own.
type sharedSite struct {
	*harness.Node
	ngsi     ngsiClient
	chromium *browser
}

// visit opens a view of a node in a new tab.
func (s sharedSite) visit(t *testing.T, n *harness.Node, view string) *browser {
	b := s.chromium.newTab(t, hostOf(n.URL))
	b.open(n.URL + "/#/" + view)
	return b
}

func TestInteropConsoleShowsAssetsAndTheMap(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set(`geo.maps={ground: {origin: "51.5,7.4"}, upper: {origin: "51.5,7.4", level: 1}}`)
	site := sharedSite{n, withNGSI(t, n), newBrowser(t)}
	n.Start()
	site.chromium.open("about:blank")
	for name, test := range map[string]func(*testing.T, sharedSite){
		"digits":              consoleShowsTheLedgersDigits,
		"path":                consoleDrawsTheWholePathOnItsOwnRevision,
		"timeline":            consoleSaysWhatChangedAndShowsPastVersions,
		"pruned":              consoleSaysWhatIsPruned,
		"state only":          consoleShowsWhatAReaderOfStatesMaySee,
		"no quorum":           consoleSaysWhyAReceiptIsRefused,
		"filters":             consoleFiltersAssetsAndKeepsThePosition,
		"clusters":            mapCountsAssetsInViewAndOnItsLevel,
		"keyboard":            mapMarkersKeepTheFocus,
		"poles and 180":       mapFillsTheRightAreas,
		"failing tile server": mapOutlivesItsTileServer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, site)
		})
	}
}

// textsOf is a script for the texts of the elements that match a selector, joined by "|".
func textsOf(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].map((e) => e.textContent).join('|')", selector)
}

// cardSays waits until the card with a title holds each text.
func (p *page) cardSays(title string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await("document.querySelector('section[aria-label=%q]').textContent.includes(%q)", title, text)
	}
}

func consoleShowsTheLedgersDigits(t *testing.T, s sharedSite) {
	commitOps(t, s.Node,
		`{"op":"create","asset":"digits","data":{"sscc":340123451234567895,"prices":[19.90,1E3]},"message":0.10,"private":{"cost":{"value":7.50}}}`,
		`{"op":"update","asset":"digits","data":{"sscc":340123451234567896}}`)
	b := s.visit(t, s.Node, "assets/digits")
	b.cardSays("Data", `"sscc": 340123451234567896`, "19.90", "1E3")
	b.cardSays("Private values and files", "7.50")
	b.cardSays("Timeline", "sscc 340123451234567895 → 340123451234567896", "0.10")
	b.open(s.URL + "/#/entities?tenant=ledger&id=digits")
	b.sees("NGSI rounds numbers")
	b.follow("Asset")
	b.sees("340123451234567896")
}

const branchingModel = `{"initial":"received","transitions":[
	{"from":"received","to":"inspected"}, {"from":"received","to":"quarantined","by":"local"}, {"from":"received","to":"returned"},
	{"from":"inspected","to":"stored"}, {"from":"inspected","to":"reworked"}, {"from":"reworked","to":"inspected"},
	{"from":"inspected","to":"scrapped","confirm_by":"service:local/quality-assurance"}, {"from":"quarantined","to":"scrapped"},
	{"from":"quarantined","to":"inspected","by":"local/laboratory"}, {"from":"stored","to":"picked"}]}`

func consoleDrawsTheWholePathOnItsOwnRevision(t *testing.T, s sharedSite) {
	assert.Equal(t, s.Do(http.MethodPut, "/v1/models/lot", branchingModel, nil), http.StatusOK)
	ops := []string{`{"op":"create","asset":"lot-1","type":"lot"}`}
	for _, state := range []string{"inspected", "reworked", "inspected", "reworked", "inspected", "stored"} {
		ops = append(ops, fmt.Sprintf(`{"op":"update","asset":"lot-1","state":%q}`, state))
	}
	for i := range 60 {
		ops = append(ops, fmt.Sprintf(`{"op":"update","asset":"lot-1","data":{"celsius":%d}}`, i))
	}
	commitOps(t, s.Node, ops...)
	assert.Equal(t, s.Do(http.MethodPut, "/v1/models/lot", `{"initial":"revised"}`, nil), http.StatusOK)

	b := s.visit(t, s.Node, "assets/lot-1")
	const taken = "received → inspected|inspected → stored|inspected → reworked|reworked → inspected"
	b.await("%s === %q", textsOf(".process .edge.accent"), taken)
	b.cardSays("Process", "Revision 1", "2 times", "scrapped")
	assert.NotContains(t, b.text(), "revised")
	commitOps(t, s.Node, `{"op":"update","asset":"lot-1","state":"picked"}`)
	b.await("%s === 'picked'", textsOf(".process .current title"))

	// On a phone the present state comes first, and the diagram's texts keep their size and stay apart.
	b.resize(390)
	b.fitsWindow()
	assert.Equal(t, b.eval("%s", textsOf("main h2")), "Now|Data|Process|Timeline")
	b.await(`[...document.querySelectorAll('.process text')].map((e) => e.getBoundingClientRect()).every((a, i, all) =>
		a.height >= 10 && a.right <= document.querySelector('.process').getBoundingClientRect().right && (i === 0 || a.top >= all[i - 1].bottom - 1))`)

	b.follow("Earlier")
	b.follow("Version 3")
	b.sees("This is version 3 of 68")
	b.await("%s === 'reworked'", textsOf(".process .current title"))
	b.enter("version", "40\r")
	b.cardSays("Data", `"celsius": 32`)
}

func consoleSaysWhatChangedAndShowsPastVersions(t *testing.T, s sharedSite) {
	commitOps(t, s.Node, `{"op":"create","asset":"box"}`,
		`{"op":"create","asset":"crate","data":{"colour":"red","size":{"kg":1,"m":2}}}`,
		`{"op":"update","asset":"crate","data":{"colour":null,"size":{"kg":3}},"private":{"price":{"value":"dear"}}}`,
		`{"op":"pack","asset":"crate","assets":["box"]}`,
		`{"op":"update","asset":"crate","location":"10,20"}`,
		`{"op":"unpack","asset":"crate","assets":["box"]}`)
	assert.Equal(t, s.Do(http.MethodPut, "/v1/assets/crate/files/note.txt", "fragile", nil), http.StatusOK)
	b := s.visit(t, s.Node, "assets/crate")
	b.cardSays("Timeline", "Changed colour, size.kg, private value price", `colour "red" removed`, "size.kg 1 → 3", `price "dear"`,
		"Packed with box", "location 10, 20", "Unpacked box", "file note.txt 7 B")

	// The focus stays on its version while new ones arrive above it.
	b.do(chromedp.Focus(`.timeline a[href$="version=2"]`))
	commitOps(t, s.Node, `{"op":"erase","asset":"crate","private":["price"]}`)
	b.cardSays("Timeline", "Erased price")
	assert.NotContains(t, b.text(), "dear")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.sees("This is version 2 of 7")
	b.follow("Previous")
	b.cardSays("Data", `"colour": "red"`)

	b.follow("box")
	b.cardSays("Timeline", "Packed into crate", "Carried along with crate", "location 10, 20", "Taken out of crate")
	here, there := asLinkable(t, s.Node), asLinkable(t, harness.Start(t))
	here.link(t, there)
	s.Run("asset", "export", "box", "--network", there.genesis.Network, "--to", "local", "--expires", "1h").Expect(t, 0)
	b.cardSays("Timeline", "Offered to local in the network "+there.genesis.Network)
}

func consoleSaysWhatIsPruned(t *testing.T, s sharedSite) {
	n := harness.New(t).Set("ledger.keep_events=200ms").Start()
	assert.Equal(t, n.Do(http.MethodPut, "/v1/models/lot", branchingModel, nil), http.StatusOK)
	commitOps(t, n, `{"op":"create","asset":"old","type":"lot"}`, `{"op":"update","asset":"old","state":"inspected"}`)
	awaitLedger(t, n, "pruned events", func(s op.LedgerStatus) bool { return s.PrunedTo == 2 })
	b := s.visit(t, n, "assets/old?version=1")
	b.sees("This node has pruned version 1.", "pruned the history up to version 1", "has pruned are not marked")
	b.cardSays("Now", "inspected")
}

func consoleShowsWhatAReaderOfStatesMaySee(t *testing.T, s sharedSite) {
	n := harness.New(t).Set("auth.password_file=passwords", "auth.acl_file=acl")
	n.WriteFile("acl", "user ann\ntopic readwrite $asset/#\nuser bob\ntopic read $asset/+/state\n")
	setPassword(t, n, "ann", "secret")
	setPassword(t, n, "bob", "secret")
	n.Start()
	n.User, n.Password = "ann", "secret"
	commitOps(t, n, `{"op":"create","asset":"a","data":{"n":1}}`, `{"op":"update","asset":"a","data":{"n":2},"message":"for events"}`, `{"op":"close","asset":"a"}`)
	b := s.visit(t, n, "assets/a")
	b.logIn("bob", "secret")
	b.cardSays("Now", "local/ann")
	b.cardSays("Timeline", "n 1 → 2", "closed yes", "needs the right to read $asset/a/events")
	assert.NotContains(t, b.text(), "for events")

	b.open(n.URL + "/#/assets/none")
	b.sees("Not found")
	b.await("getComputedStyle(document.querySelector('main > :last-child'), '::before').content === 'none'")
}

// loseQuorumAfterAnEvent kills the second of two validators when the last block has an event, which only a later block
// could prove. While ops keep coming, nearly every block has one.
func loseQuorumAfterAnEvent(t *testing.T, first, second *harness.Node, asset string) {
	killUnderLoad := func() {
		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		defer load.Wait()
		defer stop()
		writer := harness.Dial(t, first.MQTT, harness.Login{})
		before := ledgerOf(first)
		load.Go(func() {
			for ctx.Err() == nil {
				_, _ = writer.Paho.Publish(ctx, &paho.Publish{Topic: "$asset/" + asset + "/update", QoS: 1, Payload: []byte(`{"state":"busy"}`)})
			}
		})
		awaitLedger(t, first, "more blocks", func(s op.LedgerStatus) bool { return s.Seq > before.Seq && s.Height > before.Height+2 })
		second.Kill()
	}
	assert.Eventually(t, "a block that nothing proves", func() bool {
		if !second.Running() {
			second.Start()
		}
		killUnderLoad()
		awaitLedger(t, first, "no quorum", func(s op.LedgerStatus) bool { return !s.Quorum })
		status := first.Do(http.MethodGet, "/v1/assets/"+asset+"/receipt?wait=1s", "", nil)
		t.Logf("without a quorum the receipt has the status %d", status)
		return status == http.StatusServiceUnavailable
	})
}

func consoleSaysWhyAReceiptIsRefused(t *testing.T, s sharedSite) {
	nodes := startValidators(t, 2)
	commitOps(t, nodes[0], `{"op":"create","asset":"a"}`)
	loseQuorumAfterAnEvent(t, nodes[0], nodes[1], "a")
	b := s.visit(t, nodes[0], "assets/a")
	b.follow("Download receipt")
	b.sees("a.receipt.json was not downloaded", "when the network has a quorum")

	nodes[1].Start()
	awaitAgreement(t, nodes...)
	// The page saves a file by a link to its content. The test reads that in place of the browser.
	b.eval(`URL.createObjectURL = (file) => { file.text().then((text) => { window.saved = text; }); HTMLAnchorElement.prototype.click = () => {}; return ''; }`)
	b.follow("Download receipt")
	b.await("!!window.saved")
	b.seesNo("was not downloaded")
	harness.Run(t, "verify", nodes[0].WriteFile("a.json", b.eval("window.saved")), "--genesis", asLinkable(t, nodes[0]).file).Expect(t, 0, "a")
}

func consoleFiltersAssetsAndKeepsThePosition(t *testing.T, s sharedSite) {
	ops := []string{`{"op":"create","asset":"a b","type":"tote"}`, `{"op":"create","asset":"a  b","type":"tote"}`}
	for i := range 40 {
		ops = append(ops, fmt.Sprintf(`{"op":"create","asset":"tote-%02d","type":"tote"}`, i))
	}
	commitOps(t, s.Node, append(ops, `{"op":"close","asset":"tote-07"}`)...)
	ids := textsOf("tbody td:first-child")
	b := s.visit(t, s.Node, "assets?type=tote")
	b.fill("closed", "true")
	b.enter("holder", "local\r")
	b.await("%s === 'tote-07'", ids)
	b.fill("closed", "false")
	b.follow("Search")
	b.await("%s.startsWith('a  b|a b|tote-00') && !%[1]s.includes('tote-07')", ids)
	b.await("((a, b) => a.offsetWidth > b.offsetWidth)(...document.querySelectorAll('tbody a'))")

	b.follow("tote-39")
	b.cardSays("Now", "open")
	b.eval("history.back()")
	b.await("scrollY > 0 && document.activeElement.innerText === 'tote-39'")
	commitOps(t, s.Node, `{"op":"create","asset":"tote-","type":"tote"}`)
	b.await("%s.includes('tote-|')", ids)
	assert.Equal(t, b.eval("document.activeElement.innerText"), "tote-39")

	b.resize(390)
	b.fitsWindow()
	b.enter("holder", "elsewhere\r")
	b.sees("No asset matches")
	assert.Contains(t, b.eval("location.hash"), "closed=false")
}
