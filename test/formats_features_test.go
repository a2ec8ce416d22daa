package test

// This file opens the second network of a fixture, which has what came after the first release: a replica, a pruned
// ledger, a node that began at a snapshot, users, private data, entities, a link, connectors and moving sessions.

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	featuresDir        = "features" // in a fixture
	partnerGenesisFile = "partner-genesis.json"
	adminPassword      = "secret"
)

// features says what that network holds, beside what its check spells out.
type features struct {
	Signed   map[string]json.RawMessage `json:"signed"`   // by file: what waybill verify finds
	Answers  map[string]json.RawMessage `json:"answers"`  // by path: what n1 answers
	Entities map[string]json.RawMessage `json:"entities"` // by path: what its NGSI listener answers
	Packets  [][]byte                   `json:"packets"`  // that wait for the linked network
}

// loginOf is that of a client of the admin, who may use every topic.
func loginOf(id string) harness.Login {
	return harness.Login{ID: id, User: "root", Password: adminPassword, Persistent: id != ""}
}

func asAdmin(n *harness.Node) *harness.Node {
	n.User, n.Password = "root", adminPassword
	return n
}

func adminClient(n *harness.Node) *client.Client {
	c := actingAs(n, n.User)
	c.Password = n.Password
	return c
}

// connectTo has a node's bridge and webhook carry outbound/#.
func connectTo(n *harness.Node, broker, receiver string) {
	n.Set("bridges=[{name: far, url: 'mqtt://"+broker+"', topics: {filter: outbound/#}}]", "webhooks=[{name: erp, url: '"+receiver+"', topics: outbound/#}]")
}

// ngsiAsDock calls as the managed user dock, whose password is its name.
func ngsiAsDock(t *testing.T, n *harness.Node) ngsiClient {
	c := withNGSI(t, n).in("plant")
	c.user = "dock"
	return c
}

func verifiedAcross(t *testing.T, dir, file string) json.RawMessage {
	t.Helper()
	return []byte(harness.MustRun(t, "verify", filepath.Join(dir, file), "--json",
		"--genesis", filepath.Join(dir, genesisFile), "--genesis", filepath.Join(dir, partnerGenesisFile)))
}

func waitingPackets(t *testing.T, dir string, n *harness.Node) (packets [][]byte) {
	partner := assert.Must(op.ParseGenesis(contentOf(t, dir, partnerGenesisFile)))
	for _, proof := range assert.Must(adminClient(n).LinkProofs(patient(t), client.ProofRequest{Network: partner.Network, Genesis: partner.Hash(), After: 2})) {
		packets = append(packets, proof.Packets...)
	}
	return packets
}

func checkFeatures(t *testing.T, dir string) {
	f := fromJSON[features](t, contentOf(t, dir, manifestFile))
	t.Run("signed", func(t *testing.T) {
		t.Parallel()
		for file, want := range f.Signed {
			mustHold(t, file, verifiedAcross(t, dir, file), want)
		}
	})
	t.Run("directory", func(t *testing.T) {
		t.Parallel()
		f.check(t, dir, unpackNode(t, dir, "n1"))
	})
	t.Run("backup", func(t *testing.T) {
		t.Parallel()
		f.checkBackup(t, dir)
	})
}

func (f features) checkBackup(t *testing.T, dir string) {
	restored := harness.New(t)
	restore(t, filepath.Join(dir, backupFile), restored.Dir, unpackNode(t, dir, "n1").Dir, acceptLoss).Expect(t, 0)
	f.check(t, dir, restored)
}

func (f features) check(t *testing.T, dir string, n1 *harness.Node) {
	far, receiver, entities := harness.Start(t), startReceiver(t, 10), ngsiAsDock(t, n1)
	bridged := harness.Dial(t, far.MQTT, harness.Login{}).Subscribe("outbound/#", 1)
	connectTo(n1, far.MQTT, receiver.URL)
	// It replays its log and goes on as an ordinary node. As a replica it would dial its old port, which may be another program's.
	asAdmin(n1).Start()
	for _, payload := range []string{"first", "second"} {
		bridged.Expect("outbound/1", payload)
		assert.Equal(t, receiver.next().body, payload)
	}
	for path, want := range f.Answers {
		var got json.RawMessage
		n1.Get(path, &got)
		mustHold(t, path, got, want)
	}
	f.checkEntities(t, entities, receiver)
	checkLogins(t, n1)
	assert.Eventually(t, "a restored validator to vote", func() bool {
		restored := restoreOf(n1)
		return restored == nil || !restored.Holding
	})
	assert.DeepEqual(t, waitingPackets(t, dir, n1), f.Packets)
	checkAssets(t, n1)

	n2 := asAdmin(unpackNode(t, dir, "n2"))
	changeFollower(t, n1, "rekey", initNode(t, n2, "m1", "n2", "--follower", "--member-key", memberKeyOf(n1)), memberKeyOf(n1))
	n2.Start()
	checkMovingSessions(t, n1, n2)
	checkLogins(t, n2)
	awaitAgreement(t, n1, n2)
	checkAssets(t, n2)
	n1.Run("audit", "verify").Expect(t, 0, "records 1 to")
}

func (f features) checkEntities(t *testing.T, entities ngsiClient, receiver *webhookReceiver) {
	for path, want := range f.Entities {
		mustHold(t, path, []byte(entities.get(path)), want)
	}
	id := fromJSON[[]struct{ ID string }](t, []byte(entities.get("/v2/subscriptions")))[0].ID
	entities.must(http.StatusNoContent, http.MethodPatch, "/v2/subscriptions/"+id, `{"notification":{`+notifyHTTP(receiver.URL)+`}}`)
	entities.must(http.StatusNoContent, http.MethodPatch, "/v2/subscriptions/"+id, `{"status":"active"}`)
	entities.upsert(`{"id":"room","type":"Room","n":3}`)
	for _, want := range []string{"room 1", "room 2", "room 3"} {
		assert.Equal(t, receiver.next().body, want)
	}
}

func notifyHTTP(url string) string {
	return `"httpCustom":{"url":"` + url + `","payload":"${id} ${n}"}`
}

func checkLogins(t *testing.T, n *harness.Node) {
	dock := harness.Dial(t, n.MQTT, harness.Login{User: "dock", Password: "dock"})
	assert.Equal(t, mayPublish(t, dock, "dock/door"), true)
	assert.Equal(t, mayPublish(t, dock, "dock/secret"), false)
	expectLoginRefused(t, n.MQTT, harness.Login{ID: "flooder", User: "dock", Password: "dock"}, reasonBanned)
	expectLoginRefused(t, n.MQTT, harness.Login{User: "temp", Password: "temp"}, 0x86)
}

func checkAssets(t *testing.T, n *harness.Node) {
	c := adminClient(n)
	assert.Equal(t, n.Do(http.MethodGet, "/v1/assets/old?version=1", "", nil), http.StatusGone)
	contract := assert.Must(c.Asset(patient(t), "contract"))
	assert.Equal(t, string(contract.Private["price"].Value), `"1250 €"`)
	assert.Equal(t, string(contract.Private["discount"].Value), "")
	note := assert.Must(c.File(patient(t), "contract", "note", 0))
	defer note.Close()
	assert.Equal(t, string(assert.Must(io.ReadAll(note))), "the delivery note")
	results := assert.Must(c.SubmitAll(patient(t), []op.Op{
		{Op: op.Update, Asset: "old"}, // Its holder is the admin's alias.
		{Op: op.Offer, Asset: "carton", Body: op.Body{To: op.Addressees{"m1/dock"}}},
		{Op: op.Update, Asset: "leaving"},
	}))
	assert.DeepEqual(t, []op.Code{results[0].Code, results[1].Code, results[2].Code}, []op.Code{"", op.InContainer, op.Exported})
}

// checkMovingSessions has each node take the session that the other stored. One of them had moved before.
func checkMovingSessions(t *testing.T, n1, n2 *harness.Node) {
	awaitPeers(t, []*harness.Node{n1, n2}, "the link", func(p mesh.PeerStatus) bool { return p.Connected })
	publisher := harness.Dial(t, n1.MQTT, loginOf(""))
	for id, n := range map[string]*harness.Node{"robot": n2, "forklift": n1} {
		c := harness.Dial(t, n.MQTT, loginOf(id))
		c.Expect("jobs/"+id, "stored")
		publisher.Publish("jobs/"+id, "new", 1)
		c.Expect("jobs/"+id, "new")
	}
	// The gateway's session knows where each of its lorries was.
	depot := harness.Dial(t, n1.MQTT, loginOf("")).Subscribe("$geo/in/circle:52.52,13.405,100/lorry/+/door", 1)
	gateway := harness.Dial(t, n1.MQTT, loginOf("gateway"))
	gateway.Publish("lorry/paris/door", "far", 1)
	gateway.Publish("lorry/berlin/door", "near", 1)
	assert.Equal(t, string(depot.Next().Payload), "near")
}
