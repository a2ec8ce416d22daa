//go:build interop

package test

// This file runs the console's tests in one Chromium, and goes through its views in a narrow window and in Firefox.

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropConsoleInChromium(t *testing.T) {
	t.Parallel()
	chromium := newBrowser(t)
	for name, test := range map[string]func(*testing.T, *browser){
		"login":          consoleLogsInOutAndInAgain,
		"single sign-on": consoleLogsInBySingleSignOnBehindNginx,
		"departures":     consoleSaysWhyEachClientLeftOrWasRefused,
		"outcomes":       consoleShowsTrueOutcomesAndKeepsTheTryOut,
		"focus":          consoleFindsClientsAndKeepsTheFocusAndThePosition,
		"actions":        consoleManagesUsersAndActsOnClients,
		"no quorum":      consoleWarnsWhenTwoOfFourNodesStop,
		"replicas":       consoleShowsReplicas,
		"no MQTT client": consoleNamesThoseWhoAreNoMQTTClients,
		"upgrade":        consoleShowsAVoteOnTheRules,
		"narrow window":  consoleFitsANarrowWindow,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, chromium)
		})
	}
}

// startFurnished starts a node that has something to show in each view. It allows a proxy at its spare port 10.
func startFurnished(t *testing.T) *harness.Node {
	other, n := harness.Start(t), withManagedUsers(harness.New(t))
	n.Set(fmt.Sprintf("auth.allowed_origins=[https://%s]", harness.Loopback(n.Port+10)),
		fmt.Sprintf(`bridges=[{name: cloud, url: "mqtt://%s", topics: [{filter: "dock/#", direction: out, qos: 1}]}]`, other.MQTT),
		fmt.Sprintf(`webhooks=[{name: erp, url: "http://%s/hook", topics: ["dock/#"]}]`, harness.Loopback(n.Port+11))).Start()
	asLinkable(t, n).link(t, asLinkable(t, other))
	assert.Equal(t, n.Do("PUT", "/v1/roles/docker", `{"rules": [{"topic": "dock/#"}, {"topic": "orders/%u/#", "access": "read"}]}`, nil), 200)
	assert.Equal(t, n.Do("PUT", "/v1/users/ada", `{"password": "lovelace", "roles": ["docker"]}`, nil), 200)
	assert.Equal(t, n.Do("POST", "/v1/bans", `{"address": "192.0.2.0/24", "reason": "floods the docks"}`, nil), 200)
	n.Run("asset", "create", "pallet-1").Expect(t, 0)
	long := "dock/" + strings.Repeat("long", 20)
	forklift := harness.Dial(t, n.MQTT, harness.Login{ID: "forklift 7", User: "ada", Password: "lovelace", Persistent: true})
	forklift.Subscribe("dock/+/state", 1).Subscribe(long, 1).Retain(long, strings.Repeat("x", 90))
	forklift.Retain("dock/3/state", `{"door": "open"}`)
	forklift.Drop()
	return n
}

// visitViews opens each view of startFurnished's node, waits for what it must show, and then calls check.
func (p *page) visitViews(check func()) {
	for _, view := range []struct{ address, texts string }{
		{"", "Has a quorum, Listeners"},
		{"map", "Closed assets and zones, Nothing here has a location"},
		{"assets", "pallet-1"},
		{"assets/pallet-1", "Created"},
		{"entities", "There are no entities"},
		{"retained", "dock/3/state"},
		{"network", "cloud, Connected, erp, Not connected, connection refused, Linked networks, active"},
		{"clients", "forklift 7, Left, $bridge/cloud"},
		{"clients/forklift%207", "dock/+/state, Subscribed, Messages to it"},
		{"users", "ada, docker"},
		{"users/roles", "orders/%u/#"},
		{"users/bans", "floods the docks"},
		{"messages", "dock/3/state"},
	} {
		p.eval("location.hash = %q", "#/"+view.address)
		p.sees(strings.Split(view.texts, ", ")...)
		check()
	}
	p.follow("dock/3/state")
	p.sees("Took it", "$bridge/cloud")
	check()
}

func consoleFitsANarrowWindow(t *testing.T, chromium *browser) {
	n := startFurnished(t)
	b := chromium.newTab(t, hostOf(n.URL))
	b.resize(390)
	b.open(n.URL)
	b.sees("Log in to Waybill")
	b.fitsWindow()
	b.logIn("root", "secret")
	b.visitViews(b.fitsWindow)

	// On a phone that lies on its side, the menu is higher than the window.
	b.do(chromedp.EmulateViewport(844, 390))
	b.await("((button) => (button.focus(), scrollTo(0, 0), button.getBoundingClientRect().bottom <= innerHeight))(document.getElementById('account'))")
}

func TestInteropConsoleInFirefoxBehindNginx(t *testing.T) {
	t.Parallel()
	n := startFurnished(t)
	startNginx(t, n, n.Port+10)
	p := openFirefox(t, n.Port+12, "https://"+harness.Loopback(n.Port+10))
	p.logIn("root", "secret")
	p.visitViews(p.fitsWindow)

	p.follow("Messages")
	p.fill("filter", "dock/hello")
	p.follow("Subscribe")
	p.sees("0 heard")
	p.fill("to", "dock/hello")
	p.follow("Publish")
	p.sees("Acknowledged at", "1 heard")
	commitOps(t, n, `{"op":"update","asset":"pallet-1","data":{"sscc":340123451234567895,"price":19.90}}`)
	p.eval("location.hash = '#/assets/pallet-1'")
	p.cardSays("Data", "340123451234567895", "19.90")
	p.follow("Retained")
	p.confirm("Delete", "Deleted 1 retained message")
	p.follow("Log out")
	p.sees("Log in to Waybill")
	assert.Equal(t, p.eval("document.documentElement.outerHTML.includes('dock/')"), "false")
}
