package test

// This file tests managed users, roles and bans, and the operator's commands.

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/test/harness"
)

const reasonBanned = 0x8A

func mayPublish(t *testing.T, c *harness.Client, topic string) bool {
	t.Helper()
	code, err := c.Send(&paho.Publish{Topic: topic, QoS: 1})
	assert.NoError(t, err)
	return code != reasonNotAuthorized
}

// adminTrail is what the audit trail says that admins did.
func adminTrail(n *harness.Node) (text string) {
	for _, r := range trailOf(n, "action=admin") {
		text += fmt.Sprintf("%s %s %s\n", r.User, r.Outcome, r.Detail)
	}
	return text
}

func TestTheFirstAdminIsMadeWhileTheNodeIsStopped(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set("auth.managed_users=true", "auth.allow_anonymous=true")
	put := harness.Command(t, "user", "put", "ada", "--role", "admin", "--hash", "argon2id", "--dir", n.Dir)
	put.Stdin = strings.NewReader("\ufefflovelace\r\n")
	harness.Finish(t, put).Expect(t, 0, "Stored the user ada (password, admin).")
	n.Start()
	assert.Equal(t, n.Do("GET", "/v1/clients", "", nil), 401) // Loopback makes nobody an admin.
	harness.Run(t, "user", "put", "eve", "--dir", n.Dir).Expect(t, 1, "in use")
	n.User, n.Password = "ada", "lovelace"
	n.Run("user", "list").Expect(t, 0, "ada", "admin")
	n.Run("user", "put", "ada", "--role", "").Expect(t, 0)
	n.Run("user", "list").Expect(t, 1, "forbidden")
}

func TestUsersAndRolesApplyAtOnceAndSurviveACrash(t *testing.T) {
	t.Parallel()
	n := startManaged(t)
	document := fetchAPIDocument(t, n.URL)
	n.Run("role", "put", "dock", "--readwrite", "dock/%u/#", "--deny", "dock/%u/secret").Expect(t, 0, "2 rules")
	put := harness.Command(t, "user", "put", "Zoë 7", "--role", "dock", "--url", n.URL, "--user", "root")
	put.Env = append(os.Environ(), "WAYBILL_PASSWORD=secret", "WAYBILL_NEW_PASSWORD=first")
	harness.Finish(t, put).Expect(t, 0)
	for _, path := range []string{"/v1/users", "/v1/users/" + url.PathEscape("Zoë 7"), "/v1/roles", "/v1/roles/dock", "/v1/login"} {
		var answer string
		document.check(t, "GET", path, n.Do("GET", path, "", &answer), answer)
		assert.NotContains(t, answer, "$7$")
	}
	for body, want := range map[string]string{
		`{"roles": ["dcok"]}`: "no role", `{"pasword": "x"}`: "unknown field", `{"password_hash": "x"}`: "not hashed", `[]`: "JSON object",
	} {
		var problem call.Problem
		assert.Equal(t, n.Do("PUT", "/v1/users/eve", body, &problem), 400)
		assert.Contains(t, problem.Detail, want)
	}
	n.Run("role", "put", "bad", "--read", "a/#/b").Expect(t, 1, "not a topic filter")

	zoe := harness.Login{ID: "z", User: "Zoë 7", Password: "first"}
	c, root := harness.Dial(t, n.MQTT, zoe).Subscribe("#", 1), harness.Dial(t, n.MQTT, harness.Login{User: "root", Password: "secret"})
	for _, topic := range []string{"plan/1", "dock/Zoë 7/secret", "dock/Zoë 7/door"} {
		root.Publish(topic, "x", 1)
	}
	c.Expect("dock/Zoë 7/door", "x")
	assert.Equal(t, mayPublish(t, c, "dock/other/door"), false)
	n.Run("role", "put", "dock", "--write", "dock/#", "--read", "plan/#").Expect(t, 0)
	assert.Equal(t, mayPublish(t, c, "dock/other/door"), true)
	assert.Equal(t, n.Do("PUT", "/v1/users/Zoë 7", `{"password": "first"}`, nil), 200)
	root.Publish("plan/2", "x", 1)
	c.Expect("plan/2", "x")
	assert.Equal(t, n.Do("PUT", "/v1/users/Zoë 7", `{"password": "second"}`, nil), 200)
	c.WaitClosed()
	assert.Eventually(t, "the audit records", func() bool { return strings.Count(adminTrail(n), "root done PUT /v1/users/Zoë 7: password") == 3 })
	assert.NotContains(t, adminTrail(n), "first", "second")

	n.Kill()
	n.Start()
	expectLoginRefused(t, n.MQTT, zoe, 0x86)
	zoe.Password = "second"
	c = harness.Dial(t, n.MQTT, zoe)
	assert.Equal(t, mayPublish(t, c, "dock/1"), true)
	n.Run("role", "delete", "dock").Expect(t, 0)
	n.Run("role", "put", "dock", "--write", "#").Expect(t, 0)
	assert.Equal(t, mayPublish(t, c, "dock/1"), false) // A new role of the same name is not hers.
	n.Run("user", "delete", "Zoë 7").Expect(t, 0)
	c.WaitClosed()
	n.Run("user", "delete", "Zoë 7").Expect(t, 1, "no managed user")
}

func TestUsersAndBansReachAllOfAMembersNodesAndNoOthers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.MustRun(t, "testnet", "--dir", dir, "--nodes", "3", "--members", "2", "--base-port", strconv.Itoa(harness.Ports(t)))
	open := func(name string) *harness.Node { return withManagedUsers(harness.Open(t, filepath.Join(dir, name))) }
	first, stranger, second := open("n1").Start(), open("n2").Start(), open("n3")
	has := func(n *harness.Node, user string) bool { return n.Do("GET", "/v1/users/"+user, "", nil) == 200 }
	putUser := func(n *harness.Node, user string) {
		assert.Equal(t, n.Do("PUT", "/v1/users/"+user, `{"password": "x", "roles": ["all"]}`, nil), 200)
	}
	first.Run("role", "put", "all", "--readwrite", "#").Expect(t, 0)
	for _, user := range []string{"ada", "bob", "eve"} {
		putUser(first, user)
	}
	second.Start()
	assert.Eventually(t, "the users on a node that came later", func() bool { return has(second, "ada") })
	ada := harness.Dial(t, second.MQTT, harness.Login{User: "ada", Password: "x"})
	assert.Equal(t, mayPublish(t, ada, "a"), true)
	first.Run("ban", "add", "user", "ada").Expect(t, 0)
	ada.WaitClosed()

	second.Kill() // Each node now changes something that the other cannot know of.
	first.Run("user", "delete", "eve").Expect(t, 0)
	first.Kill()
	second.Start()
	putUser(second, "eve")
	putUser(second, "zoe")
	first.Start()
	assert.Eventually(t, "both changes on both nodes", func() bool { return has(first, "zoe") && !has(second, "eve") })
	assert.Equal(t, has(first, "eve"), false)
	stranger.Run("user", "list", "--json").Expect(t, 0, `"items":[]`)
	stranger.Run("ban", "list", "--json").Expect(t, 0, `"items":[]`)
}

func TestBansHoldForMQTTAndHTTP(t *testing.T) {
	t.Parallel()
	n := startManaged(t)
	assert.Equal(t, n.Do("PUT", "/v1/users/eve", `{"password": "x"}`, nil), 200)
	eve, eveByHTTP := harness.Login{ID: "a/b", User: "eve", Password: "x"}, newCookieClient(t, strings.Replace(n.URL, "//", "//eve:x@", 1))
	for _, ban := range []struct {
		kind, name string
		httpStatus int
	}{{"client", "a/b", 200}, {"user", "eve", 403}, {"address", "127.0.0.9/8", 403}, {"address", "::ffff:127.0.0.1", 403}} {
		c := harness.Dial(t, n.MQTT, eve)
		n.Run("ban", "add", ban.kind, ban.name, "--reason", "floods").Expect(t, 0)
		c.WaitClosed()
		expectLoginRefused(t, n.MQTT, eve, reasonBanned)
		assert.Equal(t, eveByHTTP.send("GET", "/v1/status", "").status, ban.httpStatus)
		n.Run("ban", "list").Expect(t, 0, ban.kind, "floods")
		n.Run("ban", "remove", ban.kind, ban.name).Expect(t, 0)
	}
	n.Run("ban", "add", "user", "root").Expect(t, 1, "your own user")
	n.Run("ban", "add", "address", "example.com").Expect(t, 1, "neither an IP address")
	n.Run("ban", "add", "user", "eve", "--until", "2020-01-01").Expect(t, 1, "has passed")
	n.Run("ban", "add", "user", "eve", "--for", "2s").Expect(t, 0)
	assert.Eventually(t, "the end of the ban", func() bool { return eveByHTTP.send("GET", "/v1/status", "").status == 200 })
	n.Run("ban", "list", "--json").Expect(t, 0, `{"items":[],"next":null}`)
	assert.Contains(t, adminTrail(n), "root done POST /v1/bans: address 127.0.0.0/8", `root done DELETE /v1/bans: client "a/b"`)
}

func TestAnOperatorKicksPurgesEndsAndDeletesRetained(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	login := harness.Login{ID: "dock/7 ..", Persistent: true}
	c, publisher := harness.Dial(t, n.MQTT, login).Subscribe("jobs", 1), harness.Dial(t, n.MQTT, harness.Login{ID: "publisher"})
	n.Run("client", "kick", login.ID).Expect(t, 0)
	c.WaitClosed()
	for range 3 {
		publisher.Publish("jobs", "stale", 1)
	}
	n.Run("client", "list", "--prefix", "dock").Expect(t, 0, "dock/7 ..", "disconnected since", "3\n")
	n.Run("client", "purge", login.ID).Expect(t, 0, "Discarded 3 messages")
	publisher.Publish("jobs", "fresh", 1)
	for _, topic := range []string{"door/1", "door/2", "lamp"} {
		publisher.Retain(topic, "on")
	}
	publisher.Retain("photo", "\xff\xd8")
	watcher := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("door/2", 1)
	watcher.Expect("door/2", "on")
	var page call.List[struct{ Topic string }]
	n.Get("/v1/retained?topic=door/%2B&limit=1&after=door/1", &page)
	assert.Equal(t, fmt.Sprint(page), "{[{door/2}] <nil>}")
	assert.Equal(t, n.Do("DELETE", "/v1/retained", "", nil), 400)
	n.Run("retained", "delete", "door/#").Expect(t, 0, "Deleted 2 retained messages")
	watcher.Expect("door/2", "")
	assert.Eventually(t, "the audit records", func() bool { return strings.Contains(adminTrail(n), "DELETE /v1/retained: door/#, 2 deleted") })
	assert.Contains(t, adminTrail(n), "/kick", "/purge: 3 discarded")

	n.Kill()
	n.Start()
	assert.NotContains(t, n.Run("retained", "list").Expect(t, 0, "lamp", "on", "(binary)").Stdout, "door")
	c = harness.Dial(t, n.MQTT, login)
	c.Expect("jobs", "fresh")
	n.Run("client", "end", login.ID).Expect(t, 0)
	c.WaitClosed()
	n.Run("client", "kick", login.ID).Expect(t, 1, "no session")
	n.Run("user", "list").Expect(t, 1, "auth.managed_users")
}

func TestReloadReportsItsErrors(t *testing.T) {
	t.Parallel()
	n := startManaged(t)
	n.WriteFile("waybill.yaml", "auth: {acl_file: acl}\nlimits: {sessions: 5}\naudit: {evidence: a}\nledger: {keep_blocks: 720h}\n"+
		"ngsi: {tenants: {plant: {publish: plant}}, max_size: 1GiB}\n")
	n.WriteFile("acl", "user root\ntopic raed a\n")
	n.Run("reload").Expect(t, 1, "old settings stay", "acl:2")
	n.WriteFile("acl", "user root\ntopic a\n")
	var reloaded node.Reloaded
	assert.Equal(t, n.Do("POST", "/v1/reload", "", &reloaded), 200)
	assert.DeepEqual(t, reloaded.RestartNeeded, []string{"limits", "ledger.keep_blocks", "ngsi.tenants", "ngsi.max_size"})
	assert.Equal(t, mayPublish(t, harness.Dial(t, n.MQTT, harness.Login{User: "root", Password: "secret"}), "b"), false)
}
