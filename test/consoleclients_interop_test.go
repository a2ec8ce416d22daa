//go:build interop

package test

// This file tests what the console shows of clients and their messages.

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// connectBare opens a clean MQTT 3.1.1 session, sends more bytes after its CONNECT, and then neither reads nor writes.
func connectBare(t *testing.T, n *harness.Node, id string, keepAlive byte, more ...byte) {
	conn := assert.Must(net.Dial("tcp", n.MQTT))
	t.Cleanup(func() { conn.Close() })
	head := []byte{0x10, byte(12 + len(id)), 0, 4, 'M', 'Q', 'T', 'T', 4, 2, 0, keepAlive, 0, byte(len(id))}
	assert.Must(conn.Write(slices.Concat(head, []byte(id), more)))
}

// seesRow waits for a row of a table that has all the texts.
func (p *page) seesRow(texts ...string) {
	p.t.Helper()
	condition := "true"
	for _, text := range texts {
		condition += fmt.Sprintf(" && row.innerText.includes(%q)", text)
	}
	p.await("[...document.querySelectorAll('tbody tr')].some((row) => %s)", condition)
}

// seesBadge waits for a badge with this text and colour.
func (p *page) seesBadge(text, tone string) {
	p.t.Helper()
	p.await("[...document.querySelectorAll('.badge.%s')].some((badge) => badge.innerText === %q)", tone, text)
}

func consoleSaysWhyEachClientLeftOrWasRefused(t *testing.T, chromium *browser) {
	n := withManagedUsers(harness.New(t))
	n.WriteFile("acl", "topic readwrite jobs/#\n")
	n.Set("auth.allow_anonymous=true", "auth.acl_file=acl").Start()
	connectBare(t, n, "silent", 1)
	connectBare(t, n, "garbled", 0, 0, 0)
	clean := harness.Dial(t, n.MQTT, harness.Login{ID: "clean"}).Subscribe("jobs/now", 0)
	lost := harness.Dial(t, n.MQTT, harness.Login{ID: "lost", Persistent: true})
	for i := range 201 {
		lost.Subscribe(fmt.Sprintf("jobs/%03d", i), 1)
	}
	lost.Drop()
	nosy := harness.Dial(t, n.MQTT, harness.Login{ID: "nosy"})
	assert.Equal(t, nosy.TrySubscribe("secret/#", 0), 0x87)
	nosy.Publish("jobs/now", "", 0)
	clean.Expect("jobs/now", "")
	clean.Close()
	for _, login := range []harness.Login{{ID: "guesser", User: "root", Password: "guess"}, {ID: "mourner", Will: &paho.WillMessage{Topic: "secret/gone"}}} {
		_, err := harness.TryDial(t, n.MQTT, login)
		assert.Equal(t, err != nil, true)
	}

	b := chromium.newTab(t, hostOf(n.URL))
	b.open(n.URL + "/#/clients")
	b.follow("Log in")
	b.logIn("root", "secret")
	b.seesRow("lost", "Away", "Its connection was lost")
	b.seesRow("clean", "It sent DISCONNECT")
	b.seesRow("garbled", "It sent a bad packet")
	b.seesRow("silent", "timed out")
	b.seesRow("guesser", "Login refused", "password is wrong")
	b.seesRow("mourner", "Login refused", `the will on "secret/gone"`)
	b.seesRow("nosy", "Subscription refused", "secret/#")

	nosy.Publish("jobs/007", "", 1)
	b.follow("lost")
	b.sees("1 message", "jobs/199")
	b.seesRow("jobs/007", "queued", "nosy")
	b.follow("Next page")
	b.await("document.querySelector('[aria-label=Subscriptions] tbody').innerText.trim().startsWith('jobs/200')")
	b.open(n.URL + "/#/clients/clean")
	b.sees("No session")
	b.await("[...document.querySelectorAll('tbody tr')].some((row) => /It sent DISCONNECT[^]*\\d:\\d\\d:\\d\\d/.test(row.innerText))")
	b.seesRow("Subscribed", "jobs/now")
	b.seesRow("jobs/now", "sent", "nosy")

	b.follow("Messages")
	for id, refusal := range map[string]string{"guesser": "Login refused", "mourner": "the will on", "nosy": "Subscription refused"} {
		b.enter("client", id+"\r")
		b.seesRow(id, refusal)
		assert.NotContains(t, b.text(), "No message matches")
	}
}

func consoleShowsTrueOutcomesAndKeepsTheTryOut(t *testing.T, chromium *browser) {
	n := harness.Start(t)
	connectBare(t, n, "mute", 0, 0x82, 8, 0, 1, 0, 3, 'a', 's', 'k', 1)
	b := chromium.newTab(t, hostOf(n.URL))
	b.open(n.URL + "/#/clients/mute")
	b.seesRow("Subscribed", "ask")
	b.follow("Messages")
	b.enter("filter", "news\r")
	b.sees("0 heard on news")

	publisher := harness.Dial(t, n.MQTT, harness.Login{ID: "publisher"})
	publisher.Publish("ask", "", 1)
	publisher.Retain("door", "open")
	b.enter("client", "publisher\r")
	b.await("location.hash.includes('publisher')")
	b.seesRow("door", "retained")
	b.seesBadge("1 unacknowledged", "warn")
	harness.Dial(t, n.MQTT, harness.Login{ID: "latecomer"}).Subscribe("door", 1).Expect("door", "open")
	b.seesRow("door", "1 acknowledged")
	b.follow("door")
	b.sees("latecomer", "It subscribed later")
	b.await("!document.querySelector('.way .warn')")
	publisher.Publish("news", "while away", 1)
	b.follow("All messages")
	b.sees("1 heard on news", "while away")
	b.follow("ask")
	b.seesBadge("unacknowledged", "warn")
	b.follow("Overview")
	b.await("[...document.querySelectorAll('.figure')].some((e) => /^Waiting\\s+1\\s/.test(e.innerText))")
	b.follow("Messages")
	b.follow("Unsubscribe")
	b.seesNo("heard on news")
}

func consoleFindsClientsAndKeepsTheFocusAndThePosition(t *testing.T, chromium *browser) {
	n := harness.Start(t)
	for i := range 40 {
		harness.Dial(t, n.MQTT, harness.Login{ID: fmt.Sprintf("sensor-%d-hall", 200+i)})
	}
	one, two := harness.Dial(t, n.MQTT, harness.Login{ID: "a b"}), harness.Dial(t, n.MQTT, harness.Login{ID: "a  b"})
	b := chromium.newTab(t, hostOf(n.URL))
	b.open(n.URL + "/#/clients")
	const linkTo = "document.querySelector('a[href=\"#/clients/%s\"]')"
	b.await(linkTo+".offsetWidth > "+linkTo+".offsetWidth", "a%20%20b", "a%20b")

	b.await("(window.held = "+linkTo+", held.focus(), true)", "a%20b")
	harness.Dial(t, n.MQTT, harness.Login{ID: "a 1"})
	two.Close()
	b.sees("a 1", "It sent DISCONNECT")
	const stillHeld = "document.activeElement === held && held.textContent === 'a b'"
	assert.Equal(t, b.eval(stillHeld), "true")
	one.Close()
	b.await("!!held.closest('.gone')")
	assert.Equal(t, b.eval(stillHeld), "true")

	b.follow("sensor-237-hall")
	b.sees("Messages to it")
	b.eval("history.back()")
	b.await("document.activeElement.textContent === 'sensor-237-hall' && scrollY > 500 && document.activeElement.getBoundingClientRect().bottom <= innerHeight")
	b.enter("search", "237\r")
	b.await("document.querySelectorAll('tbody tr').length === 1")
	b.seesRow("sensor-237-hall")
	assert.Equal(t, b.eval("document.activeElement.name"), "search")
}
