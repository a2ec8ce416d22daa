//go:build interop

package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropConsoleShowsTheDemo(t *testing.T) {
	t.Parallel()
	base, scratch := harness.Ports(t), t.TempDir()
	demo := harness.Command(t, "demo", "--base-port", fmt.Sprint(base))
	demo.Env = append(os.Environ(), "TMPDIR="+scratch)
	startLogged(t, demo, "The shop places")
	host := harness.Loopback(base + 11)
	b := newBrowser(t, host)

	b.open("http://" + host)
	b.sees("Node n1 of carmaker", "Any 1 of the 4 members")
	b.follow("Network")
	b.sees("paintshop", "Linked", "service:carmaker/fetching", "No vote is open")
	b.follow("Clients")
	b.sees("robot1", "$share/line/$service/carmaker/fetching")

	b.follow("Map")
	b.await("document.querySelectorAll('.map .area.shape').length === 4 && !!document.querySelector('.map .bad.shape')")
	b.await("['fleet/truck', 'hazard/ice'].every((name) => %s.includes(name))", textsOf(".map title"))
	const truck = `document.querySelector('[data-key="topic fleet/truck"] .mark').getAttribute('transform')`
	b.await("%s !== %q", truck, b.eval(truck))
	b.await("location.hash.includes('across=')")
	before := b.eval("location.hash")
	b.do(chromedp.Focus(".map .surface"), chromedp.KeyEvent("+"+kb.ArrowLeft))
	b.await("location.hash !== %q", before)
	b.open("http://" + host + "/#/map?map=hall")
	b.sees("racks", "robot2", "Grid")

	b.follow("Messages")
	b.enter("topic", "hazard/#\r")
	b.sees("Refused: invalid")
	b.await("[...document.querySelectorAll('tr')].some((r) => r.innerText.includes('Refused') && !r.querySelector('a').click())")
	b.sees("road-sensor", "Refused", `unknown zone "ring-road"`)
	b.follow("All messages")
	b.enter("topic", "progress/carmaker/press\r")
	b.follow("progress/carmaker/press")
	b.sees("carmaker / n1", "paintshop / n2", "paintshop-dashboard", "acknowledged")

	b.follow("Assets")
	b.enter("prefix", "order-1\r")
	b.follow("order-1")
	b.sees("ran out, so it is on offer again", "→ haulier/truck", "Confirmed", "approved · closed")
	b.await("document.querySelector('.diagram .current text').textContent === 'approved'")
	var files []string
	for _, name := range []string{"order-1.receipt.json", "genesis.json"} {
		files = append(files, filepath.Join(t.TempDir(), name))
		_, _, body := fetch(t, b.eval("document.querySelector('a[download=%q]').href", name))
		assert.NoError(t, os.WriteFile(files[len(files)-1], []byte(body), 0o600))
	}
	harness.Run(t, "verify", files[0], "--genesis", files[1]).Expect(t, 0, "order-1")

	assert.NoError(t, demo.Process.Signal(os.Interrupt))
	b.sees("The node does not answer")
	assert.Eventually(t, "the demo to clean up", func() bool {
		left, err := os.ReadDir(scratch)
		return err == nil && len(left) == 0
	})
}

func TestInteropConsoleKeepsMarkupAsTextAndRecovers(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=alert(1)>"'&amp;`
	var tilesAsked atomic.Bool
	tiles := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		tilesAsked.CompareAndSwap(false, strings.HasSuffix(r.URL.Path, ".png"))
	}))
	defer tiles.Close()
	n := harness.New(t).Set(`console.tiles="` + tiles.URL + `/{z}/{x}/{y}.png"`).Start()
	c := harness.Dial(t, n.MQTT, harness.Login{ID: markup, Persistent: true}).Subscribe(markup, 1)
	c.Publish("$geo/location", "51.5,7.4", 1)
	c.Publish("$asset/"+markup+"/create", fmt.Sprintf(`{"state":%q,"data":{"note":%[1]q},"message":%[1]q}`, markup), 1)

	b := newBrowser(t, strings.TrimPrefix(n.URL, "http://"), strings.TrimPrefix(tiles.URL, "http://"))
	for _, view := range []string{"clients", "assets", "assets/" + url.PathEscape(markup)} {
		b.open(n.URL + "/#/" + view)
		b.await("document.title.toLowerCase().startsWith(%q)", view[:6])
		b.sees(markup)
	}
	b.follow("Map")
	b.await("[...document.querySelectorAll('.map title')].some((e) => e.textContent === %q)", markup)
	assert.Eventually(t, "a tile to be asked for", tilesAsked.Load)

	b.follow("Messages")
	b.enter("filter", "#\r")
	b.sees("0 heard on #")
	b.enter("payload", "<b>bold</b>")
	b.enter("to", markup+"\r")
	b.sees("Acknowledged", "1 heard", "<b>bold</b>")
	c.Expect(markup, "<b>bold</b>")
	b.enter("to", "$SYS/mine\r")
	b.sees("Refused: only the broker publishes under $SYS")
	b.await("!document.querySelector('main img, main b')")

	n.Kill()
	b.sees("The node does not answer", "Not connected")
	n.Start()
	b.await("!document.body.innerText.includes('does not answer')")
	harness.Dial(t, n.MQTT, harness.Login{ID: "later"}).Retain("back", "again")
	b.sees("again")
	b.open(n.URL + "/#/assets/missing")
	b.sees("Not found")
}

func TestInteropConsoleShowsContentsAndPrivateValues(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Start()
	n.Run("asset", "create", "carton").Expect(t, 0)
	n.Run("asset", "create", "pallet", "--private", `price="<b>dear</b>"`, "--readers", "local").Expect(t, 0)
	n.Run("asset", "pack", "pallet", "--assets", "carton").Expect(t, 0)

	b := newBrowser(t, strings.TrimPrefix(n.URL, "http://"))
	b.open(n.URL + "/#/assets/carton")
	b.sees("Packed in", "Packed into pallet")
	b.follow("pallet")
	b.sees("Contents", "Packed with carton", "<b>dear</b>")
	n.Run("asset", "erase", "pallet", "--private", "price").Expect(t, 0)
	b.sees("Erased price")
	assert.NotContains(t, b.text(), "dear")
}
