//go:build interop

package test

// This file tests what an admin does in the console, and what it shows of the node's connections.

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

// confirm presses a button, and then the one that confirms its dialog, and waits for the outcome.
func (p *page) confirm(button, outcome string) {
	p.t.Helper()
	p.follow(button)
	p.await("!document.querySelector('dialog[open] .primary').click()")
	p.sees(outcome)
}

func consoleManagesUsersAndActsOnClients(t *testing.T, chromium *browser) {
	const name = `<b>ada`
	n := startManaged(t)
	b := chromium.newTab(t, hostOf(n.URL))
	b.open(n.URL + "/#/users/roles")
	b.logIn("root", "secret")
	b.follow("Add role")
	b.fill("name", "docker")
	b.fill("rules", "dock/#")
	b.follow("Add role")
	b.sees("needs read, write")
	b.fill("rules", " ReadWrite\tdock/# \n\n")
	b.follow("Add role")
	b.seesRow("docker", "readwrite dock/#")
	b.follow("Users")
	b.sees("There are no managed users")
	b.follow("Add user")
	b.fill("password", "lovelace")
	b.await("!document.getElementsByName('role:docker')[0].click()")
	b.enter("name", name+"\r")
	b.seesRow(name, "docker")

	login := harness.Login{ID: "dock/7 ?", User: name, Password: "lovelace", Persistent: true}
	c := harness.Dial(t, n.MQTT, login).Subscribe("dock/jobs", 1)
	b.follow("Clients")
	b.follow(login.ID)
	b.confirm("Kick", "The client was disconnected")
	c.WaitClosed()
	publisher := harness.Dial(t, n.MQTT, harness.Login{User: name, Password: "lovelace"})
	for _, topic := range []string{"dock/jobs", "dock/door/1", "dock/door/2"} {
		publisher.Retain(topic, "<i>open</i>")
	}
	b.confirm("Purge queue", "Discarded 1 message")
	b.seesRow("dock/jobs", "dropped", "An admin purged")
	b.confirm("End session", "No session")
	b.confirm("Ban", "Banned the client")
	_, err := harness.TryDial(t, n.MQTT, login)
	assert.Equal(t, err != nil, true)
	b.open(n.URL + "/#/users/bans")
	b.confirm("Lift", "Nobody is banned")
	c = harness.Dial(t, n.MQTT, login)
	assert.Equal(t, c.Connack.SessionPresent, false)

	b.follow("Retained")
	b.seesRow("dock/door/1")
	b.confirm("Delete", "Deleted 1 retained message")
	b.enter("topic", "dock/#\r")
	b.confirm("Delete all that match", "Deleted 2 retained messages")
	b.follow("Users")
	b.follow("Edit")
	b.fill("disabled", "yes")
	b.follow("Save")
	b.seesRow(name, "Disabled", "docker")
	c.WaitClosed()
	b.await("!document.querySelector('main b, main i, #done b')")
	b.confirm("Delete", "There are no managed users")

	b.follow("Overview")
	b.confirm("Reload config", "The config was reloaded")
	n.WriteFile("waybill.yaml", "no_such_key: 1\n")
	b.confirm("Reload config", "no_such_key")
	assert.Contains(t, adminTrail(n), "root done PUT /v1/roles/docker", "/kick", "/purge: 1 discarded", "DELETE /v1/clients/",
		"POST /v1/bans", "DELETE /v1/bans", "DELETE /v1/retained", "DELETE /v1/users/", "root done POST /v1/reload")
}

func consoleWarnsWhenTwoOfFourNodesStop(t *testing.T, chromium *browser) {
	nodes := startValidators(t, 4)
	n := nodes[0]
	harness.Dial(t, nodes[3].MQTT, harness.Login{}).Subscribe("far", 0)
	assert.Eventually(t, "the interest of n4", func() bool {
		var status struct{ Peers [3]mesh.PeerStatus }
		n.Get("/v1/status", &status)
		return status.Peers[2].Connected && status.Peers[2].Interests > 0
	})
	b := chromium.newTab(t, hostOf(n.URL))
	b.open(n.URL + "/#/network")
	b.sees("the ledger goes on")
	nodes[3].Kill()
	nodes[2].Stop()
	b.sees("The ledger has no quorum", "Not linked: n3, n4", "commits nothing")
	assert.NotContains(t, b.text(), "goes on")
	b.await(`[...document.querySelectorAll('tbody tr')].filter((row) => /Not linked\s+for \d+ (s|min)\s+cannot reach/.test(row.innerText)).length === 2`)
	for _, view := range strings.Fields("Overview Map Assets Entities Retained Clients Users Messages") {
		b.follow(view)
		b.await("document.title.startsWith(%q)", view)
		b.sees("The ledger has no quorum")
	}

	harness.Dial(t, n.MQTT, harness.Login{}).Publish("far", "", 0)
	b.seesRow("far", "1 dropped")
	b.follow("far")
	b.seesBadge("dropped", "bad")
	b.sees("The link was down")
	b.follow("Overview")
	b.seesRow("The link to n4 was down", "1")
	assert.NotContains(t, b.text(), "Nothing was dropped")
}

func consoleShowsReplicas(t *testing.T, chromium *browser) {
	group := harness.StartGroups(t, 1, 3)[0]
	active := awaitReplicas(t, group, 3)
	standby := group.Without(active)[0]
	b := chromium.newTab(t, hostOf(active.URL))
	b.open(active.URL + "/#/network")
	b.sees("Writes behind", "Lag")
	b.seesRow(standby.Replication(), "Standby", " s")

	switchTo(t, group, standby)
	b.sees("The node is unavailable", "is a standby")
	switchTo(t, group, active)
	b.seesNo("is a standby")
	standby.Kill()
	b.seesRow(standby.Replication(), "Not connected")
	b.sees("Replicas out of reach")
}

func consoleNamesThoseWhoAreNoMQTTClients(t *testing.T, chromium *browser) {
	n := withManagedUsers(harness.New(t))
	n.Set(fmt.Sprintf(`bridges=[{name: cloud, url: "mqtt://%s", topics: [{filter: up, direction: out}]}]`, harness.Loopback(n.Port+11))).Start()
	assert.Equal(t, n.Do("POST", "/v1/publish?topic=notice", "closed today", nil), 204)
	b := chromium.newTab(t, hostOf(n.URL))
	b.open(n.URL + "/#/clients")
	b.logIn("root", "secret")
	b.seesRow("$bridge/cloud", "Away", "has no connection")
	assert.NotContains(t, b.text(), "DISCONNECT")
	b.follow("Messages")
	b.seesRow("notice", "root")
	b.follow("notice")
	b.sees("root published it")
}

func consoleShowsAVoteOnTheRules(t *testing.T, chromium *browser) {
	first, second := twoMembers(t)
	for _, n := range []*harness.Node{first, second} {
		genesis := string(assert.Must(os.ReadFile(filepath.Join(n.Dir, "genesis.json"))))
		n.WriteFile("genesis.json", strings.Replace(genesis, fmt.Sprint(`"rules": `, op.Rules), `"rules": 1`, 1))
		n.Start()
	}
	b := chromium.newTab(t, hostOf(first.URL))
	b.open(first.URL + "/#/network")
	first.Run("network", "upgrade").Expect(t, 0)
	b.cardSays(fmt.Sprint("Upgrade to rules ", op.Rules), "1 of 2 m1", "Not votedm2", "Rules 1 are in force")
	second.Run("network", "upgrade").Expect(t, 0)
	b.seesNo("Upgrade to rules")
}
