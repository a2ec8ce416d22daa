package test

// Who may do what with entities.

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestEntitiesFollowLoginsAndTheACLAndAreAudited(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	anonymous := withNGSI(t, n)
	agent, app := anonymous, anonymous
	agent.user, app.user, n.User, n.Password = "agent", "app", "agent", "agent"
	setPassword(t, n, "agent", "agent")
	setPassword(t, n, "app", "app")
	const rules = "user agent\ntopic $ngsi/default/#\ntopic notified/#\nuser app\ntopic read $ngsi/default/%s\n"
	n.WriteFile("acl", fmt.Sprintf(rules, "Room/#"))
	n.Set("auth.password_file=passwords", "auth.acl_file=acl", "auth.auditors=[agent]").Start()
	listener := harness.Dial(t, n.MQTT, harness.Login{User: "agent", Password: "agent"}).Subscribe("notified/#", 1)

	assert.Contains(t, anonymous.must(401, "GET", "/v2/entities", ""), `"error":"Unauthorized"`)
	app.subscribe(notifyMQTT(n, `,"user":"agent","passwd":"agent"`))
	assert.Equal(t, agent.get("/v2/subscriptions"), "[]")
	agent.upsert(`{"id":"safe","type":"Vault","n":1}`)
	agent.upsert(`{"id":"hall","type":"Room","n":2}`)
	listener.Expect("notified/hall", "2")
	assert.Equal(t, app.get("/v2/entities?options=values"), "[[2]]")
	assert.Equal(t, app.get("/v2/types?options=values"), `["Room"]`)
	app.must(404, "GET", "/v2/entities/safe", "")
	app.must(403, "GET", "/v2/entities/safe?type=Vault", "")
	assert.Contains(t, app.must(403, "DELETE", "/v2/entities/hall", ""), "$ngsi/default/Room/hall")
	app.must(403, "POST", "/v2/registrations", `{"dataProvided":{"entities":[{"id":"hall"}]},"provider":{"http":{"url":"http://`+n.MQTT+`"}}}`)
	agent.in("other").must(403, "POST", "/v2/entities", `{"id":"x"}`)

	// A subscription has its owner's present rights.
	n.WriteFile("acl", fmt.Sprintf(rules, "Vault/#"))
	assert.Equal(t, n.Reload(), true)
	agent.upsert(`{"id":"hall","type":"Room","n":3}`)
	agent.upsert(`{"id":"safe","type":"Vault","n":4}`)
	listener.Expect("notified/safe", "4")

	var trail strings.Builder
	for _, r := range trailOf(n, "") {
		fmt.Fprintf(&trail, "%s %s %s %s %d\n", r.User, r.Topic, r.Reason, r.Detail, len(r.Recipients))
	}
	assert.Contains(t, trail.String(), "agent $ngsi/default/Room/hall  the entity was created 1", "agent $ngsi/default/Room/hall  the entity was changed 0",
		"app  forbidden DELETE /v2/entities/hall", "app $ngsi/default/#  subscription ")
}

// startWithUsers gives each user its name as its password, and returns a client for each. The first is the admin.
func startWithUsers(t *testing.T, acl string, users ...string) (n *harness.Node, clients []ngsiClient) {
	n = harness.New(t)
	c := withNGSI(t, n)
	for _, c.user = range users {
		setPassword(t, n, c.user, c.user)
		clients = append(clients, c)
	}
	n.User, n.Password = users[0], users[0]
	n.WriteFile("acl", acl)
	return n.Set("auth.password_file=passwords", "auth.acl_file=acl", "auth.admins=["+users[0]+"]").Start(), clients
}

func TestTheLedgerTenantIsNoWayAroundTheRightsToAssets(t *testing.T) {
	t.Parallel()
	n, clients := startWithUsers(t, "user root\ntopic $ngsi/#\ntopic $asset/#\ntopic notified/#\n"+
		"user app\ntopic $ngsi/ledger/#\ntopic read $asset/open/#\n", "root", "app")
	root, app := clients[0].in("ledger"), clients[1].in("ledger")
	listener := harness.Dial(t, n.MQTT, harness.Login{User: "root", Password: "root"}).Subscribe("notified/#", 1)
	app.subscribe(notifyMQTT(n, `,"user":"root","passwd":"root"`))
	root.upsert(`{"id":"secret","n":1}`)
	root.upsert(`{"id":"open","n":2}`)
	listener.Expect("notified/open", "2")
	assert.Equal(t, app.get("/v2/entities?options=values&attrs=n"), "[[2]]")
	for _, guess := range []string{"1", "2"} {
		app.must(403, "PUT", "/v2/entities/secret/attrs/n", `{"value":`+guess+`}`)
	}

	// The status names no tenant in which the caller may read nothing.
	root.in("plant").upsert(`{"id":"E"}`)
	for user, tenants := range map[string]int{"root": 2, "app": 1} {
		var status node.Status
		n.User, n.Password = user, user
		n.Get("/v1/status", &status)
		assert.Equal(t, len(status.NGSI), tenants)
	}
}

func TestASubscriptionStopsWhileItsOwnerCannotLogIn(t *testing.T) {
	t.Parallel()
	n, clients := startWithUsers(t, "pattern readwrite $ngsi/#\npattern readwrite notified/#\n", "root", "app")
	root, app := clients[0], clients[1]
	listener := harness.Dial(t, n.MQTT, harness.Login{User: "root", Password: "root"}).Subscribe("notified/#", 1)
	app.subscribe(notifyMQTT(n, `,"user":"root","passwd":"root"`))

	n.Run("ban", "add", "user", "app").Expect(t, 0)
	root.upsert(`{"id":"E","n":1}`)
	n.Run("ban", "remove", "user", "app").Expect(t, 0)
	n.WriteFile("passwords", "")
	setPassword(t, n, "root", "root")
	listener.Close() // The new hash ends its login.
	assert.Equal(t, n.Reload(), true)
	root.upsert(`{"id":"E","n":2}`)

	listener = harness.Dial(t, n.MQTT, harness.Login{User: "root", Password: "root"}).Subscribe("notified/#", 1)
	setPassword(t, n, "app", "app")
	assert.Equal(t, n.Reload(), true)
	root.upsert(`{"id":"E","n":3}`)
	listener.Expect("notified/E", "3")
	assert.Eventually(t, "only that is counted", func() bool { return strings.Contains(app.get("/v2/subscriptions"), `"timesSent":1,`) })

	n.Run("forget", "app").Expect(t, 0, "ngsi_subscriptions_and_registrations: 1")
	assert.Equal(t, root.get("/v2/subscriptions"), "[]")
}
