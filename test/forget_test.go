package test

// A driver's name stays off the ledger, and leaves the haulier's nodes when she asks for that.

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// startHaulier runs four nodes, of two members whose users all have aliases. It returns the two of m1, and one of m2.
func startHaulier(t *testing.T) (own []*harness.Node, other *harness.Node) {
	dir := t.TempDir()
	harness.MustRun(t, "testnet", "--dir", dir, "--nodes", "4", "--members", "2", "--base-port", strconv.Itoa(harness.Ports(t)))
	for i := range 4 {
		n := harness.Open(t, filepath.Join(dir, fmt.Sprint("n", i+1))).Set(`ledger.aliases=["*"]`, "mesh.export=[]").Start()
		var status client.Status
		n.Get("/v1/status", &status)
		if status.Member == "m1" {
			own = append(own, n)
		} else {
			other = n
		}
	}
	return own, other
}

func retainedCount(n *harness.Node) int {
	var status struct{ Retained int }
	n.Get("/v1/status", &status)
	return status.Retained
}

func TestADriversNameStaysOffTheLedgerAndCanBeForgotten(t *testing.T) {
	t.Parallel()
	own, other := startHaulier(t)
	depot, yard := own[0], own[1]
	dora, phone := "d"+rand.Text(), rand.Text()

	// The dispatcher offers a pallet to her by name. She accepts it at one node, and updates it at the other.
	cab := harness.Dial(t, yard.MQTT, harness.Login{ID: phone + "-cab", User: dora}).Subscribe("$inbox/m1/"+dora, 1)
	commitOp(t, depot, "dispatcher", op.Create, "p1", `{}`)
	alias := op.Actor(fromJSON[op.Body](t, commitOp(t, depot, "dispatcher", op.Offer, "p1", `{"to":"m1/`+dora+`"}`).Body).To[0])
	assert.Contains(t, string(alias), "m1/alias-")
	assert.Eventually(t, "the alias on the sibling", func() bool {
		var listed string
		yard.Do(http.MethodGet, "/v1/aliases", "", &listed)
		return strings.Contains(listed, dora)
	})
	expectVersion(t, harness.Dial(t, yard.MQTT, harness.Login{User: dora}).Subscribe("$inbox/m1/"+dora, 1), "$inbox/m1/"+dora, "p1", 2)
	login := harness.Login{ID: phone, User: dora, Persistent: true, Will: &paho.WillMessage{Topic: "wills", Payload: []byte("gone"), Retain: true}}
	driver := harness.Dial(t, depot.MQTT, login).Subscribe("$reply/"+phone, 1).Subscribe("jobs", 1)
	driver.Publish("$asset/p1/accept", `{}`, 1)
	assert.Equal(t, expectResult(t, driver, "").Event.Actor, alias)
	assert.Equal(t, commitOp(t, yard, dora, op.Update, "p1", `{"state":"loaded"}`).Aliases[alias], op.Actor("m1/"+dora))
	depot.Run("asset", "list", "--holder", "m1/"+dora).Expect(t, 0, "p1")
	driver.Publish("$geo/location", "52.52,13.405", 1)
	driver.Retain("drivers/"+dora+"/status", "resting")
	assert.Eventually(t, "the retained message on the sibling", func() bool { return retainedCount(yard) == 1 })

	// A signed op cannot be rewritten, so it must use the alias.
	key := op.PublicKeyOf(assert.Key(5))
	assert.NoError(t, actingAs(depot, "").Register(patient(t), dora, op.Registration{Key: &key}))
	signer := assert.Must(actingAs(depot, "").Signer(patient(t), op.Actor("m1/"+dora), assert.Key(5)))
	_, err := actingAs(depot, dora).SubmitAs(patient(t), signer, op.Op{Op: op.Update, Asset: "p1"})
	assert.ErrorContains(t, err, "has an alias")
	signer.Actor = alias
	assert.Must(actingAs(depot, dora).SubmitAs(patient(t), signer, op.Op{Op: op.Update, Asset: "p1"}))
	awaitAgreement(t, depot, yard, other)
	assert.Equal(t, len(assert.Must(actingAs(other, "").Asset(patient(t), "p1")).Aliases), 0)
	assert.DeepEqual(t, filesHolding(t, other, dora), nil)
	depot.Run("audit", "records", "--by", dora).Expect(t, 0, phone)

	depot.Run("forget", dora).Expect(t, 0, "sessions: 1", "wills: 1", "locations: 1", "retained_messages: 1", "aliases: 1", "backups", string(alias))
	driver.WaitClosed()
	cab.WaitClosed()
	for _, n := range own {
		assert.DeepEqual(t, append(filesHolding(t, n, dora), filesHolding(t, n, phone)...), nil)
		assert.Equal(t, retainedCount(n), 0)
		n.Run("audit", "verify").Expect(t, 0, "verified")
	}
	depot.Run("audit", "records", "--topic", "drivers/+/status").Expect(t, 0, "drivers/forgotten-")
	verifies(t, other, depot.Run("asset", "receipt", "p1", "--version", "3").Expect(t, 0).Stdout, 0, nil, "accept by "+string(alias))
	depot.Run("asset", "reassign", "p1", "--to", "m1/dispatcher").Expect(t, 0)

	// A node that is away gets the order when it is back.
	eve := "e" + rand.Text()
	harness.Dial(t, yard.MQTT, harness.Login{ID: eve, User: eve, Persistent: true}).Subscribe("jobs", 1).Close()
	yard.Stop()
	assert.DeepEqual(t, storesHolding(t, yard, eve), []string{"audit", "broker"})
	depot.Run("forget", eve).Expect(t, 1, "has not carried out the erasure")
	yard.Start()
	for _, n := range []*harness.Node{yard, depot} {
		awaitPurge(t, n, eve)
	}
	for _, n := range []*harness.Node{depot, yard, other} {
		expectNoTrace(t, n, dora, phone, eve)
	}
}

func TestForgetRemovesAManagedLoginAndNamesThePasswordFile(t *testing.T) {
	t.Parallel()
	n, dora := startManaged(t), "d"+rand.Text()
	assert.Equal(t, n.Do(http.MethodPut, "/v1/users/"+dora, `{"password":"secret"}`, nil) < http.StatusMultipleChoices, true)
	login := harness.Login{User: dora, Password: "secret"}
	harness.Dial(t, n.MQTT, login).Close()
	n.Run("forget", dora).Expect(t, 0, "logins: 1", "audit_names: 1")
	assert.DeepEqual(t, filesHolding(t, n, dora), nil)
	_, err := harness.TryDial(t, n.MQTT, login)
	assert.Equal(t, err != nil, true)
	n.Run("forget", "root").Expect(t, 0, "passwords has the name")
	n.WriteFile("waybill.yaml", "\xff\xfe#\x00 \x00z\x00o\x00e\x00\n\x00") // in UTF-16
	n.Run("forget", "zoe").Expect(t, 0, "waybill.yaml has the name")
}

func TestForgetRefusesNamesThatAreNoPerson(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	harness.Dial(t, n.MQTT, harness.Login{}).Retain("lamp", "on")
	n.Run("forget", "local/").Expect(t, 1, "no user")
	n.Run("forget", "$bridge/cloud").Expect(t, 1, "belongs to the node")
	assert.Equal(t, retainedCount(n), 1)
}
