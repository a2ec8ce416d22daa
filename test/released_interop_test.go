//go:build interop

package test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

// The new node uses what the released one has never heard of: replicas, moving sessions, aliases and entities.
func TestInteropAReleasedAndANewNodeExchangeMessagesAndAssets(t *testing.T) {
	t.Parallel()
	binary, dir, port := harness.Released(t), t.TempDir(), harness.Ports(t)
	harness.Finish(t, harness.Program(t, binary, "testnet", "--dir", dir, "--nodes", "2", "--base-port", strconv.Itoa(port))).Expect(t, 0)
	released, current := harness.Open(t, filepath.Join(dir, "n1")), harness.Open(t, filepath.Join(dir, "n2"))
	released.Executable, current.Executable, current.Port = binary, binary, port+20
	released.Start()
	current.Start().Stop()
	current.Executable = ""
	entities := withNGSI(t, current)
	current.Set("mesh.sessions=member", "ledger.aliases=bob", "ngsi.tenants={default: {publish: ngsi}}", "replication.listen="+current.Replication())
	group := harness.Group{current.Start(), newReplicaOf(t, current)}
	group[1].WriteFile("waybill.yaml", string(contentOf(t, current.Dir, "waybill.yaml")))
	group[1].Set("ledger.aliases=bob").Start()
	awaitReplicas(t, group, 1).Run("replica", "add", group[1].Replication()).Expect(t, 0)

	exchangeMessages(t, released, current, "m1", "n1")
	exchangeMessages(t, current, released, "m2", "n2")
	entities.upsert(`{"id":"room","type":"Room","n":7}`)
	assert.Contains(t, string(harness.Dial(t, released.MQTT, harness.Login{}).Subscribe("ngsi/Room/+", 1).Next().Payload), `"value":7`)

	// What waits for a node that is down crosses after it has failed over to another address.
	harness.Dial(t, current.MQTT, harness.Login{ID: "yard", Persistent: true}).Subscribe("trucks", 2).Close()
	pub := harness.Dial(t, released.MQTT, harness.Login{})
	awaitRoute(t, pub, current, "trucks/known")
	switchTo(t, group, group[1])
	current = group[1]
	pub.Publish("trucks", "crossed", 2)
	harness.Dial(t, current.MQTT, harness.Login{ID: "yard", Persistent: true}).Expect("trucks", "crossed")

	events := harness.Dial(t, released.MQTT, harness.Login{}).Subscribe("$asset/+/events", 1)
	commitOp(t, released, "ann", op.Create, "pallet", `{"data":{"größe":1}}`)
	commitOp(t, released, "ann", op.Offer, "pallet", `{"to":"m2"}`)
	commitOp(t, current, "bob", op.Accept, "pallet", `{}`)
	for version := range uint64(3) {
		expectVersion(t, events, "$asset/pallet/events", "pallet", version+1)
	}
	assert.Contains(t, string(assert.Must(actingAs(released, "").Asset(patient(t), "pallet")).Holder), "m2/alias-")
	var refusal string
	assert.Equal(t, current.Do(http.MethodPost, "/v1/assets/secret/create", privateBody("price", "ours"), &refusal)/100, 4)
	assert.Contains(t, refusal, "rules 2")
	assert.Equal(t, awaitAgreement(t, current, released).Rules, 1)
	awaitPeers(t, []*harness.Node{released, current}, "a clean link", func(p mesh.PeerStatus) bool { return p.Connected && p.Refusals == 0 && p.Backlog == 0 })
}

// awaitRoute waits until the publisher's node knows of all the subscriptions that another node has so far.
func awaitRoute(t *testing.T, pub *harness.Client, to *harness.Node, topic string) {
	probe := harness.Dial(t, to.MQTT, harness.Login{}).Subscribe(topic, 1)
	assert.Eventually(t, "a route for "+topic, func() bool {
		pub.Publish(topic, "", 1)
		return len(probe.Messages) > 0
	})
}

// exchangeMessages sends each kind of message one way.
func exchangeMessages(t *testing.T, from, to *harness.Node, member, node string) {
	topic, fence := node+"/dock", "$geo/in/circle:52.52,13.405,500/"+node+"/road"
	sub := harness.Dial(t, to.MQTT, harness.Login{}).Subscribe(topic, 2).Subscribe(fence, 1)
	pub := harness.Dial(t, from.MQTT, harness.Login{Will: &paho.WillMessage{Topic: topic, Payload: []byte("gone"), QoS: 1}})
	awaitRoute(t, pub, to, node+"/known")
	for qos := range byte(3) {
		letter{Topic: topic, Payload: fmt.Sprint(qos), QoS: qos, ContentType: "text/plain"}.send(t, pub)
		m := sub.Expect(topic, fmt.Sprint(qos))
		assert.Equal(t, fmt.Sprint(m.QoS, " ", m.Properties.ContentType, " ", m.Properties.User.Get("origin")), fmt.Sprint(qos, " text/plain ", member, "/", node))
	}
	pub.Publish("$geo/at/48.857,2.352/"+node+"/road", "too far", 1)
	pub.Publish("$geo/at/52.521,13.405/"+node+"/road", "ice", 1)
	assert.Equal(t, string(sub.Next().Payload), "ice")

	pub.Retain(node+"/sign", "open")
	sub.Subscribe(node+"/sign", 1).Expect(node+"/sign", "open")
	feed := "$feed/" + node + "/scale"
	pub.Publish(feed, "12 kg", 1)
	sub.Subscribe("$from/1/"+feed+"/#", 1).Expect("$from/1/"+feed+"/1", "12 kg")
	pub.Drop()
	sub.Expect(topic, "gone")

	var page struct{ Items []struct{ Message string } }
	from.Get("/v1/audit/records?action=publish&topic="+node+"/sign", &page)
	assert.NotContains(t, from.Run("audit", "trace", page.Items[0].Message).Expect(t, 0, "n1", "n2").Stdout, "did not answer")
}
