//go:build interop

package test

// This file tests how a browser logs in to the console, and out of it.

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func hostOf(address string) string {
	_, rest, _ := strings.Cut(address, "://")
	host, _, _ := strings.Cut(rest, "/")
	return host
}

func consoleLogsInOutAndInAgain(t *testing.T, chromium *browser) {
	n := startManaged(t, "auth.allow_anonymous=true", `auth.allowed_origins=["*"]`)
	assert.Equal(t, n.Do("PUT", "/v1/users/ada", `{"password": "lovelace"}`, nil), 200)
	harness.Dial(t, n.MQTT, harness.Login{ID: "forklift"})
	otherSite := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><button onclick="fetch('%s/v1/clients/forklift/kick',
			{method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {})">Win</button>`, n.URL)
	}))
	defer otherSite.Close()
	b := chromium.newTab(t, hostOf(n.URL), hostOf(otherSite.URL))

	b.open(n.URL + "/#/clients")
	b.sees("anonymous", "Only admins")
	b.follow("Log in")
	b.enter("user", "root")
	b.enter("password", "wrong\r")
	b.sees("Not logged in")
	b.logIn("root", "secret")
	b.sees("forklift")

	b.open(otherSite.URL)
	b.follow("Win")
	n.WaitLog("path=/v1/clients/forklift/kick cause=unauthenticated")

	b.open(n.URL + "/#/messages")
	b.enter("filter", "#\r")
	b.enter("to", "for/root\r")
	b.sees("1 heard", "root (admin)")
	b.follow("Log out")
	b.sees("anonymous")
	b.follow("Log in")
	b.logIn("ada", "lovelace")
	b.follow("Messages")
	b.sees("Not subscribed", "Only admins")
	assert.NotContains(t, b.eval("document.documentElement.outerHTML"), "root")
	assert.NotContains(t, b.eval("document.documentElement.outerHTML"), "forklift")

	// A login that ends elsewhere leaves the page too.
	b.do(chromedp.Reload())
	b.sees("ada")
	assert.Equal(t, n.Do("PUT", "/v1/users/ada", `{"disabled": true}`, nil), 200)
	b.sees("anonymous")
}

func TestInteropConsoleInChromium(t *testing.T) {
	t.Parallel()
	chromium := newBrowser(t)
	for name, test := range map[string]func(*testing.T, *browser){
		"logs in, out and in again": consoleLogsInOutAndInAgain,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, chromium)
		})
	}
}
