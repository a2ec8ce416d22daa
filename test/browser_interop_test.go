//go:build interop

package test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// page is what the tests do alike in each browser, by running scripts.
type page struct {
	t        *testing.T
	evaluate func(script string) string // returns "" if the script fails
}

// browser is a tab of headless Chromium. Its test fails on a script error, on a breach of the page's
// Content-Security-Policy, and on a request to any host but the given ones.
type browser struct {
	page
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

// newBrowser starts Chromium. That is slow, so let subtests share it through newTab.
func newBrowser(t *testing.T, hosts ...string) *browser {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(harness.Patience), chromedp.IgnoreCertErrors,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	return openTab(allocator, t, hosts)
}

// newTab opens a window of the same Chromium that shares no cookies with the others.
func (b *browser) newTab(t *testing.T, hosts ...string) *browser {
	return openTab(b.ctx, t, hosts, chromedp.WithNewBrowserContext())
}

func openTab(parent context.Context, t *testing.T, hosts []string, options ...chromedp.ContextOption) *browser {
	ctx, closeTab := chromedp.NewContext(parent, options...)
	b := &browser{ctx: ctx, page: page{t, func(script string) string {
		result, _ := chromedp.Run(ctx, chromedp.Evaluate[string](script))
		return result
	}}}
	t.Cleanup(func() {
		closeTab()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, fault := range b.faults {
			t.Error(fault)
		}
	})
	checkHost := func(address string) {
		if u, err := url.Parse(address); err != nil || !slices.Contains(hosts, u.Host) {
			b.fault("a request went to " + address)
		}
	}
	assert.NoError(t, chromedp.Listen(ctx, func(event any) {
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			checkHost(e.Request.URL)
		case *network.EventWebSocketCreated:
			checkHost(e.URL)
		case *runtime.EventExceptionThrown:
			details, _ := json.Marshal(e.ExceptionDetails)
			b.fault("a script failed: " + string(details))
		}
	}))
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err == nil && strings.Contains(m.Text, "Content Security Policy") {
				b.fault(m.Text)
			}
		}
	}()
	return b
}

func (b *browser) fault(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults = append(b.faults, text)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v; the page says:\n%s", err, b.text())
	}
}

func (b *browser) open(address string) { b.do(chromedp.Navigate(address)) }

// resize makes the window as wide as a phone's, or any other.
func (b *browser) resize(width int64) { b.do(chromedp.EmulateViewport(width, 844)) }

// enter types into a field in place of what it holds. A final "\r" is the Enter key.
func (b *browser) enter(name, text string) {
	b.t.Helper()
	b.fill(name, "")
	b.do(chromedp.KeyEvent(text))
}

// logIn fills in the login page, and waits for the console of that user.
func (p *page) logIn(user, password string) {
	p.t.Helper()
	p.await("!!document.querySelector('.login')")
	p.fill("user", user)
	p.fill("password", password)
	p.follow("Log in")
	p.await("document.querySelector('#who span').innerText.split(' (')[0] === %q", user)
}

// eval returns what a script gives, as text.
func (p *page) eval(format string, args ...any) string {
	return p.evaluate("String(" + fmt.Sprintf(format, args...) + ")")
}

func (p *page) text() string { return p.eval("document.body.innerText") }

// await waits until a script is true.
func (p *page) await(format string, args ...any) {
	p.t.Helper()
	defer func() {
		if p.t.Failed() {
			p.t.Logf("the page says:\n%s", p.text())
		}
	}()
	assert.Eventually(p.t, fmt.Sprintf(format, args...), func() bool { return p.eval(format, args...) == "true" })
}

// sees waits until the page shows each text.
func (p *page) sees(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await("document.body.innerText.includes(%q)", text)
	}
}

// seesNo waits until the page does not show a text.
func (p *page) seesNo(text string) {
	p.t.Helper()
	p.await("!document.body.innerText.includes(%q)", text)
}

// fitsWindow checks that nothing has to be scrolled sideways.
func (p *page) fitsWindow() {
	p.t.Helper()
	p.await("[document.documentElement, ...document.querySelectorAll('.card, .scroll')].every((e) => e.scrollWidth <= e.clientWidth)")
}

// reachable is a script's array of the elements that match a selector, are drawn, and are not behind a dialog.
func reachable(selector string) string {
	return fmt.Sprintf("[...(document.querySelector('dialog[open]') ?? document).querySelectorAll(%q)].filter((e) => e.checkVisibility())", selector)
}

// follow clicks the first link or button with this text, once there is one.
func (p *page) follow(text string) {
	p.t.Helper()
	p.await("%s.some((e) => e.innerText?.trim() === %q && (e.focus(), !e.click()))", reachable("a, button"), text)
}

// fill sets the value of a field, and gives it the focus.
func (p *page) fill(name, value string) {
	p.t.Helper()
	p.await("%s.some((e) => (e.value = %q, e.focus(), true))", reachable(fmt.Sprintf("[name=%q]", name)), value)
}
