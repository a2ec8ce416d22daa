package test

// This file writes the second network of a fixture. As in the first, nothing that is checked may depend on the date.

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

const featuresConfig = `# The keys in this directory are published test keys. Never use them for a real node.
audit: {max_age: 0s, evidence: [notes/#]}
auth: {managed_users: true, password_file: passwords, admins: [root]}
ledger: {aliases: [root]}
mesh: {sessions: member}
geo: {locate: [{topic: lorry/+/gps, lat: /lat, lon: /lon}]}
`

// featuresFixture is one that is being written: n1 is the only validator, and n2 a follower.
type featuresFixture struct {
	fixture
	features features
	entities ngsiClient
}

func writeFeatures(t *testing.T, dir string) features {
	f := &featuresFixture{features: features{
		Signed: map[string]json.RawMessage{}, Answers: map[string]json.RawMessage{}, Entities: map[string]json.RawMessage{},
	}}
	f.begin(t, dir, featuresConfig)
	for _, n := range []*harness.Node{f.n1, f.n2} {
		asAdmin(n).WriteFile("passwords", "root:"+assert.Must(auth.HashPBKDF2(adminPassword))+"\n")
	}
	f.entities = ngsiAsDock(t, f.n1)
	unreachable := harness.Loopback(f.n1.Port + 9)
	connectTo(f.n1, unreachable, "http://"+unreachable)
	f.prunedLedger()
	f.users()
	f.privateData()
	f.link()
	f.sibling()

	// What follows is also in the log of a replica, which is killed.
	f.n1.Stop()
	f.n1.Start("--set", "replication.listen="+f.n1.Replication())
	awaitReplicas(t, harness.Group{f.n1}, 1)
	f.contextEntities("http://" + unreachable)
	f.messages()
	f.recordFeatures()
	f.n1.Run("backup", filepath.Join(dir, backupFile)).Expect(t, 0)
	f.n1.Kill()
	f.finish(assert.Must(json.MarshalIndent(f.features, "", "\t")))
	return f.features
}

func (f *featuresFixture) commit(n *harness.Node, name op.Name, asset, body string) {
	f.t.Helper()
	_, err := adminClient(n).Submit(patient(f.t), op.Op{Op: name, Asset: asset, Body: fromJSON[op.Body](f.t, []byte(body))})
	assert.NoError(f.t, err)
}

func (f *featuresFixture) put(path, body string) {
	f.t.Helper()
	assert.Equal(f.t, f.n1.Do(http.MethodPut, path, body, nil)/100, 2)
}

// prunedLedger leaves n1 without its first events and blocks. It goes on pruning blocks while the fixture is written.
func (f *featuresFixture) prunedLedger() {
	const events = 2
	f.n1.Set("ledger.keep_blocks=1ms").Start("--member", "m1", "--node", "n1", "--set", "ledger.keep_events=1ms")
	f.save(genesisFile, []byte(f.n1.Run("network", "show", "--genesis").Expect(f.t, 0).Stdout))
	f.commit(f.n1, op.Create, "old", `{"data":{"colour":"red"}}`)
	f.commit(f.n1, op.Update, "old", `{"state":"painted"}`)
	awaitLedger(f.t, f.n1, "pruned events", func(s op.LedgerStatus) bool { return s.PrunedTo == events })
	f.n1.Stop()
	f.n1.Start()
}

func (f *featuresFixture) users() {
	f.n1.Run("role", "put", "dock", "--readwrite", "dock/#", "--deny", "dock/secret", "--readwrite", "$ngsi/plant/#").Expect(f.t, 0)
	f.put("/v1/users/dock", `{"password":"dock","roles":["dock"]}`)
	f.put("/v1/users/temp", `{"password":"temp"}`)
	f.n1.Run("user", "delete", "temp").Expect(f.t, 0)
	f.n1.Run("ban", "add", "client", "flooder", "--reason", "floods").Expect(f.t, 0)
}

func (f *featuresFixture) privateData() {
	f.commit(f.n1, op.Create, "contract", `{"as":"m1","private":{"price":{"value":"1250 €"},"discount":{"value":5}}}`)
	assert.Must(adminClient(f.n1).Attach(patient(f.t), client.Attachment{
		Asset: "contract", Name: "note", Type: "text/plain", Content: strings.NewReader("the delivery note"),
	}))
	f.commit(f.n1, op.Erase, "contract", `{"private":["discount"]}`)
}

// link takes a pallet with a carton to a partner and back. Then the partner goes, and another export waits for it.
func (f *featuresFixture) link() {
	t, partner := f.t, harness.Start(f.t)
	there := asLinkable(t, partner)
	here := assert.Must(adminClient(f.n1).Genesis(patient(t)))
	f.save(partnerGenesisFile, there.genesis.File())
	f.n1.Run("network", "link", there.file, "--via", partner.URL).Expect(t, 0)
	via := strings.Replace(f.n1.URL, "//", "//root:"+adminPassword+"@", 1)
	partner.Run("network", "link", filepath.Join(f.dir, genesisFile), "--via", via).Expect(t, 0)

	export, abroad := `{"network":"`+there.genesis.Network+`","to":"local"}`, "pallet@"+here.Network
	f.commit(f.n1, op.Create, "pallet", `{}`)
	f.commit(f.n1, op.Create, "carton", `{}`)
	f.commit(f.n1, op.Pack, "pallet", `{"assets":["carton"]}`)
	f.commit(f.n1, op.Export, "pallet", export)
	awaitAsset(t, partner, abroad, "is on offer", (*op.Asset).Arriving)
	f.commit(partner, op.Accept, abroad, `{}`)
	f.commit(partner, op.Export, abroad, `{"network":"`+here.Network+`","to":"m1"}`)
	awaitAsset(t, f.n1, "pallet", "is offered at home", (*op.Asset).Arriving)
	f.commit(f.n1, op.Accept, "pallet", `{}`)
	awaitAsset(t, partner, abroad, "has moved", hasMoved)
	f.saveSigned("way-receipt.json", "asset", "receipt", "pallet")

	// No address is left behind, since any port might be another program's by the time that the fixture is opened.
	assert.NoError(t, adminClient(f.n1).SetVia(patient(t), there.genesis.Network, op.Via{}))
	partner.Kill()
	f.commit(f.n1, op.Create, "leaving", `{}`)
	f.commit(f.n1, op.Export, "leaving", export)
}

// sibling starts n2 from a snapshot. It keeps the session of the forklift, and that of the robot moves to n1.
func (f *featuresFixture) sibling() {
	t, key := f.t, memberKeyOf(f.n1)
	changeFollower(t, f.n1, "add", initNode(t, f.n2, "m1", "n2", "--follower", "--member-key", key), key)
	awaitLedger(t, f.n1, "a trust value", func(s op.LedgerStatus) bool { return strings.HasPrefix(s.Trust, fmt.Sprint(s.Height, ":")) })
	harness.MustRun(t, "network", "join", "--dir", f.n2.Dir, "--genesis", filepath.Join(f.dir, genesisFile), "--trust", ledgerOf(f.n1).Trust)
	f.n2.Start().WaitLog("starts from a snapshot")
	nodes := []*harness.Node{f.n1, f.n2}
	awaitPeers(t, nodes, "the link", func(p mesh.PeerStatus) bool { return p.Connected })
	awaitAsset(t, f.n2, "contract", "has its price", func(a *op.Asset) bool { return a.Private["price"].Value != nil })
	publisher := harness.Dial(t, f.n2.MQTT, loginOf(""))
	for _, id := range []string{"robot", "forklift"} {
		leaveForEver(t, harness.Dial(t, f.n2.MQTT, loginOf(id)).Subscribe("jobs/"+id, 1))
	}
	leaveForEver(t, harness.Dial(t, f.n1.MQTT, loginOf("robot")))
	assert.Eventually(t, "the move to end", func() bool {
		status := roamingOf(f.n2).Roaming
		return status.MovedOut == 1 && status.Leaving == 0
	})
	publisher.Publish("jobs/robot", "stored", 1)
	publisher.Publish("jobs/forklift", "stored", 1)
	awaitPeers(t, nodes, "empty outboxes", func(p mesh.PeerStatus) bool { return p.Backlog == 0 })
	assert.Eventually(t, "the users on n2", func() bool { return strings.Contains(f.n2.Run("ban", "list").Stdout, "flooder") })
	f.removeFollowersAddress()
}

// contextEntities leaves two notifications in the queue of a subscription that is inactive, and so dials nothing.
func (f *featuresFixture) contextEntities(unreachable string) {
	c := f.entities
	c.must(http.StatusCreated, http.MethodPost, "/v2/entities", `{"id":"gate","type":"Gate","location":{"type":"geo:point","value":"52.52,13.405"},`+
		`"width":{"value":4.50,"metadata":{"unit":{"value":"m"}}},"name":{"value":"Tor Süd"}}`)
	c.must(http.StatusCreated, http.MethodPost, "/v2/registrations", `{"dataProvided":{"entities":[{"id":"remote","type":"Remote"}]},`+
		`"provider":{"http":{"url":"`+unreachable+`"},"supportedForwardingMode":"update"}}`)
	c.subscribe(notifyHTTP(unreachable))
	c.upsert(`{"id":"room","type":"Room","n":1}`)
	c.upsert(`{"id":"room","type":"Room","n":2}`)
	id := fromJSON[[]struct{ ID string }](f.t, []byte(c.get("/v2/subscriptions")))[0].ID
	c.must(http.StatusNoContent, http.MethodPatch, "/v2/subscriptions/"+id, `{"status":"inactive"}`)
	for _, path := range []string{
		"/v2/entities?attrs=*,dateCreated,dateModified", "/v2/entities?q=n==2", "/v2/registrations",
		"/v2/entities?georel=near%3BmaxDistance:100&geometry=point&coords=52.52,13.405",
	} {
		f.features.Entities[path] = []byte(c.get(path))
	}
}

func (f *featuresFixture) messages() {
	c := harness.Dial(f.t, f.n1.MQTT, loginOf("gateway"))
	c.Publish("outbound/1", "first", 1)
	c.Publish("outbound/1", "second", 1)
	c.Publish("lorry/berlin/gps", `{"lat":52.52,"lon":13.405}`, 1)
	c.Publish("lorry/paris/gps", `{"lat":48.857,"lon":2.352}`, 1)
	c.Publish("notes/17", "12 pallets", 1)
	leaveForEver(f.t, c)
}

func (f *featuresFixture) saveSigned(file string, command ...string) {
	f.save(file, []byte(f.n1.Run(command...).Expect(f.t, 0).Stdout))
	f.features.Signed[file] = verifiedAcross(f.t, f.dir, file)
}

func (f *featuresFixture) recordFeatures() {
	var page struct{ Items []struct{ Message string } }
	f.n1.Get("/v1/audit/records?action=publish&topic=notes/17", &page)
	f.saveSigned("message-receipt.json", "audit", "receipt", page.Items[0].Message)
	f.saveSigned("disclosing-receipt.json", "asset", "receipt", "contract", "--disclose", "price")
	f.saveSigned("trail.signed", "audit", "export", "--format", "signed")
	if f.features.Packets = waitingPackets(f.t, f.dir, f.n1); len(f.features.Packets) == 0 {
		f.t.Fatal("no packet waits for the partner")
	}
	for _, path := range []string{
		"/v1/assets", "/v1/assets?parent=pallet", "/v1/assets/pallet/events", "/v1/assets/contract/events", "/v1/events", "/v1/network",
		"/v1/users", "/v1/roles", "/v1/bans", "/v1/aliases", "/v1/audit/records?action=publish&topic=notes/17",
	} {
		var answer json.RawMessage
		f.n1.Get(path, &answer)
		f.features.Answers[path] = answer
	}
}
