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

// browser is a tab of headless Chromium. Its test fails on a script error, on a breach of the page's
// Content-Security-Policy, and on a request to any host but the given ones.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

func newBrowser(t *testing.T, hosts ...string) *browser {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b := &browser{t: t, ctx: ctx}
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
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

// eval returns what a script gives, as text.
func (b *browser) eval(format string, args ...any) string {
	result, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	return result
}

func (b *browser) text() string { return b.eval("document.body.innerText") }

// await waits until a script is true.
func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	defer func() {
		if b.t.Failed() {
			b.t.Logf("the page says:\n%s", b.text())
		}
	}()
	assert.Eventually(b.t, fmt.Sprintf(format, args...), func() bool { return b.eval(format, args...) == "true" })
}

// sees waits until the page shows each text.
func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await("document.body.innerText.includes(%q)", text)
	}
}

// follow clicks the first link or button with this text, once there is one.
func (b *browser) follow(text string) {
	b.t.Helper()
	b.await("[...document.querySelectorAll('a, button')].some((e) => e.innerText?.trim() === %q && !e.click())", text)
}

// enter types into a field in place of what it holds. A final "\r" is the Enter key.
func (b *browser) enter(name, text string) {
	b.t.Helper()
	b.await("[...document.getElementsByName(%q)].some((e) => (e.value = '', e.focus(), true))", name)
	b.do(chromedp.KeyEvent(text))
}
