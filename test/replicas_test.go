package test

// A node on several replicas, as its operator and its clients see it.

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/test/harness"
)

const serverUnavailable = 0x88

// awaitReplicas waits until one replica serves, and this many vote and have caught up.
func awaitReplicas(t *testing.T, group harness.Group, count int) (active *harness.Node) {
	t.Helper()
	assert.Eventually(t, "the replicas to catch up", func() bool {
		var list node.ReplicaList
		active = group.Active()
		active.Get("/v1/replicas", &list)
		behind := func(r replica.Status) bool { return r.Role == replica.Joining || !r.Connected || r.LagEntries > 0 }
		return len(slices.DeleteFunc(list.Replicas, behind)) == count
	})
	return active
}

func switchTo(t *testing.T, group harness.Group, next *harness.Node) {
	t.Helper()
	assert.Eventually(t, "the switch", func() bool {
		group.Active().Run("replica", "switch", next.Replication()) // It is refused until the replica is linked.
		return next.Ready()
	})
}

// newReplicaOf prepares a directory with a node's keys and no data.
func newReplicaOf(t *testing.T, n *harness.Node) *harness.Node {
	added := harness.New(t)
	for _, name := range []string{"node.key", "card.json", "genesis.json"} {
		added.WriteFile(name, string(contentOf(t, n.Dir, name)))
	}
	return added.Set("replication.listen=" + added.Replication())
}

func withWill(id string) harness.Login {
	return harness.Login{ID: id, Will: &paho.WillMessage{Topic: "gone/" + id, Payload: []byte("gone"), QoS: 1}}
}

func TestAStandbyTakesOverWithEverythingAndHoldsWillsForAGrace(t *testing.T) {
	t.Parallel()
	group := harness.StartGroups(t, 1, 3, "--set", "replication.will_grace=4s")[0]
	active := awaitReplicas(t, group, 3)
	standby := group.Without(active)[0]
	assert.Equal(t, standby.Do(http.MethodGet, "/readyz", "", nil), http.StatusServiceUnavailable)
	assert.Equal(t, standby.Do(http.MethodGet, "/v1/assets", "", nil), http.StatusServiceUnavailable)
	assert.Equal(t, standby.Do(http.MethodGet, "/healthz", "", nil), http.StatusOK)
	expectLoginRefused(t, standby.MQTT, harness.Login{}, serverUnavailable)
	standby.Run("status").Expect(t, 0, "this replica is a standby", active.Replication()+" active")
	var metrics string
	active.Get("/metrics", &metrics)
	assert.Contains(t, metrics, "waybill_replica_active 1", `waybill_replica_lag_seconds{replica="`+standby.Replication())

	worker := harness.Login{ID: "worker", Persistent: true}
	harness.Dial(t, active.MQTT, worker).Subscribe("jobs", 2).Subscribe("gone/#", 1).Close()
	harness.Dial(t, active.MQTT, withWill("returns"))
	harness.Dial(t, active.MQTT, withWill("lost"))
	publisher := harness.Dial(t, active.MQTT, harness.Login{ID: "publisher"})
	publisher.Retain("door", "open")
	publisher.Publish("jobs", "first", 2)
	commitOp(t, active, "ann", op.Create, "crate", `{}`)
	recorded := len(trailOf(active, "")) // Reading the trail syncs it.

	active.Kill()
	next := group.Active()
	harness.Dial(t, next.MQTT, withWill("returns"))
	resumed := harness.Dial(t, next.MQTT, worker)
	assert.Equal(t, resumed.Connack.SessionPresent, true)
	resumed.Expect("jobs", "first")
	resumed.Subscribe("door", 1).Expect("door", "open")
	resumed.Expect("gone/lost", "gone")
	resumed.Publish("jobs", "no other will came", 1)
	resumed.Expect("jobs", "no other will came")
	assert.Equal(t, commitOp(t, next, "ann", op.Update, "crate", `{"state":"moved"}`).Version, 2)
	records := trailOf(next, "")
	assert.Equal(t, slices.ContainsFunc(records[:recorded], func(r trail.Record) bool { return r.Topic == "door" }), true)
	next.Run("replica", "list").Expect(t, 0, "not connected")

	active.Start()
	awaitReplicas(t, group, 3)
	standby.Run("replica", "switch", active.Replication()).Expect(t, 0)
	assert.Equal(t, active.Ready(), true) // The command has waited for that.
	assert.Equal(t, commitOp(t, active, "ann", op.Update, "crate", `{"state":"back"}`).Version, 3)
	active.Run("audit", "verify", "--genesis", filepath.Join(active.Dir, "genesis.json")).Expect(t, 0)
}

// Nothing is stored for the subscription or the message, so only the lease can keep the old replica from acknowledging them.
func TestAReplicaThatWakesUpReplacedAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	group := harness.StartGroups(t, 1, 3)[0]
	paused := awaitReplicas(t, group, 3)
	conn := assert.Must(net.Dial("tcp", paused.MQTT))
	defer conn.Close()
	assert.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	assert.Must((&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true}).WriteTo(conn))
	assert.Equal(t, assert.Must(packets.ReadPacket(conn)).Content.(*packets.Connack).ReasonCode, 0)
	paused.Signal(syscall.SIGSTOP)
	group.Without(paused).Active()
	assert.Must((&packets.Subscribe{PacketID: 2, Subscriptions: []packets.SubOptions{{Topic: "jobs"}}, Properties: &packets.Properties{}}).WriteTo(conn))
	assert.Must((&packets.Publish{Topic: "nobody/listens", QoS: 1, PacketID: 1, Properties: &packets.Properties{}}).WriteTo(conn))
	paused.Signal(syscall.SIGCONT)
	for answer, err := packets.ReadPacket(conn); err == nil; answer, err = packets.ReadPacket(conn) {
		assert.Equal(t, answer.PacketType(), "DISCONNECT")
	}
	paused.WaitLog("this replica has stopped serving")
	awaitReplicas(t, group, 3)
}

func TestARunningNodeGrowsToThreeAndShrinksBack(t *testing.T) {
	t.Parallel()
	first := harness.Start(t)
	commitOp(t, first, "ann", op.Create, "crate", `{}`)
	first.Run("replica", "add", "127.0.0.1:1").Expect(t, 1, "no replication.listen")
	first.Stop()
	alone := slices.Clone(first.Args)
	first.Set("replication.listen=" + first.Replication()).Start()
	connected := harness.Dial(t, first.MQTT, harness.Login{})
	connected.Retain("door", "open")

	stranger := harness.Start(t)
	stranger.Stop()
	impostor := newReplicaOf(t, stranger).Start()
	first.Run("replica", "add", impostor.Replication()).Expect(t, 1, "another node's key")
	assert.Equal(t, impostor.Ready(), false)
	first.Run("replica", "add", harness.Loopback(first.Port+2)).Expect(t, 1, "not for replication")
	first.Run("replica", "add", "nowhere").Expect(t, 1, "HOST:PORT")
	harness.Run(t, "serve", "--dir", t.TempDir(), "--set", "replication.listen="+stranger.Replication()).Expect(t, 1, "has no node.key")
	mixed := newReplicaOf(t, first)
	mixed.WriteFile("node.key", string(contentOf(t, stranger.Dir, "node.key")))
	harness.Run(t, slices.Concat([]string{"serve", "--dir", mixed.Dir}, mixed.Args)...).Expect(t, 1, "not the card of the key", "from one of them")

	second, third := newReplicaOf(t, first).Start(), newReplicaOf(t, first).Start()
	second.Run("replica", "add", second.Replication()).Expect(t, 1, "not in a group")
	first.Run("replica", "add", second.Replication()).Expect(t, 0, "add a third")
	first.Run("replica", "add", " "+third.Replication()+"\r").Expect(t, 0)
	connected.Retain("window", "shut") // The connection has lasted.
	first.Stop()
	harness.Run(t, slices.Concat([]string{"serve", "--dir", first.Dir}, alone)...).Expect(t, 1, "must not serve by itself")

	group := harness.Group{second, third}
	last := group.Active()
	assert.Equal(t, commitOp(t, last, "ann", op.Update, "crate", `{"state":"moved"}`).Version, 2)
	for _, other := range []*harness.Node{first, group.Without(last)[0]} {
		last.Run("replica", "remove", other.Replication()).Expect(t, 0)
	}
	last.Stop()
	last.Start("--set", "replication.listen=")
	reader := harness.Dial(t, last.MQTT, harness.Login{})
	reader.Subscribe("door", 1).Expect("door", "open")
	reader.Subscribe("window", 1).Expect("window", "shut")
	assert.Equal(t, commitOp(t, last, "ann", op.Update, "crate", `{"state":"alone"}`).Version, 3)
	last.Run("replica", "list").Expect(t, 0, "has no replicas")
}

func TestWithoutAMajorityNothingIsAcknowledgedUntilTheLastReplicaIsRecovered(t *testing.T) {
	t.Parallel()
	group := harness.StartGroups(t, 1, 3)[0]
	left := awaitReplicas(t, group, 3)
	client := harness.Dial(t, left.MQTT, harness.Login{})
	client.Retain("door", "open")
	commitOp(t, left, "ann", op.Create, "crate", `{}`)
	for _, other := range group.Without(left) {
		other.Kill()
		assert.NoError(t, os.RemoveAll(filepath.Join(other.Dir, replica.Dir)))
	}
	_, err := client.Send(&paho.Publish{Topic: "window", Payload: []byte("shut"), QoS: 1, Retain: true})
	assert.Equal(t, err != nil, true)
	assert.Eventually(t, "the standby's status", func() bool { return left.Run("status").Status == 0 })
	left.Run("status").Expect(t, 0, "no replica is active")
	left.Run("replica", "switch").Expect(t, 1, "majority")

	command := []string{"replica", "recover", "--dir", left.Dir}
	harness.Run(t, command...).Expect(t, 2, "--accept-data-loss")
	harness.Run(t, append(command, "--accept-data-loss")...).Expect(t, 1, "in use")
	left.Stop()
	mosquitto := left.WriteFile("mosquitto.conf", "persistence true\n")
	assert.NoError(t, os.Rename(filepath.Join(left.Dir, "waybill.yaml"), filepath.Join(left.Dir, "kept.yaml")))
	harness.Run(t, "config", "import", mosquitto, "--dir", left.Dir, "--data").Expect(t, 1, "is a replica")
	assert.NoError(t, os.Rename(filepath.Join(left.Dir, "kept.yaml"), filepath.Join(left.Dir, "waybill.yaml")))

	// Deleting a replica's log is no way round that command, although no other replica is running to say so.
	logless := group.Without(left)[0]
	alone := []string{"serve", "--dir", logless.Dir, "--set", "replication.listen="}
	harness.Run(t, alone...).Expect(t, 1, "is not whole")
	harness.Run(t, "replica", "recover", "--dir", logless.Dir, "--accept-data-loss").Expect(t, 1, "is not whole")
	logless.Start().Run("replica", "list").Expect(t, 0, "joining", "the log is missing")
	logless.Stop()
	harness.Run(t, alone...).Expect(t, 1, "must not serve by itself")

	harness.MustRun(t, append(command, "--accept-data-loss")...)
	left.Start()
	harness.Dial(t, left.MQTT, harness.Login{}).Subscribe("door", 1).Expect("door", "open")
	assert.Equal(t, commitOp(t, left, "ann", op.Update, "crate", `{"state":"moved"}`).Version, 2)
}

// The directory names only the first replica of each node, and the ledger needs both nodes' votes.
func TestTwoGroupsFindEachOtherWithoutTheirFirstReplicas(t *testing.T) {
	t.Parallel()
	groups := harness.StartGroups(t, 2, 3)
	for i, group := range groups {
		switchTo(t, group, group[1])
		commitOp(t, group.Active(), "ann", op.Create, fmt.Sprint("crate-", i), `{}`)
	}
	robot := harness.Login{ID: "robot", Persistent: true}
	harness.Dial(t, groups[1].Active().MQTT, robot).Subscribe("jobs", 1).Close()
	awaitOnlyPeer(t, groups[0].Active(), "the interest", func(p mesh.PeerStatus) bool { return p.Connected && p.Interests > 0 })
	for _, group := range groups {
		group[0].Kill()
	}
	for _, group := range groups {
		group.Active().Kill()
	}
	for _, group := range groups {
		for _, n := range group[1:] {
			if !n.Running() {
				n.Start()
			}
		}
	}
	a, b := groups[0].Active(), groups[1].Active()
	harness.Dial(t, a.MQTT, harness.Login{}).Publish("jobs", "go", 1)
	harness.Dial(t, b.MQTT, robot).Expect("jobs", "go")
	commitOp(t, a, "ann", op.Update, "crate-0", `{"state":"moved"}`)
	assert.Equal(t, len(awaitAgreement(t, a, b).Evidence), 0)
}

func TestPrivateDataReachesEveryReplicaAndIsErasedFromAll(t *testing.T) {
	t.Parallel()
	group := harness.StartGroups(t, 1, 3)[0]
	first := awaitReplicas(t, group, 3)
	price, mark := rand.Text(), rand.Text()
	note := strings.Repeat("a line of the delivery note\n", 50_000) + mark
	commitOp(t, first, "ann", op.Create, "p1", privateBody("price", price))
	assert.Must(actingAs(first, "ann").Attach(patient(t), client.Attachment{Asset: "p1", Name: "note", Content: strings.NewReader(note)}))

	wiped := group.Without(first)[0] // One standby has it all from the log, and this one from a snapshot.
	wiped.Kill()
	for _, name := range []string{"replica", "broker", "audit", "ledger", "private"} {
		assert.NoError(t, os.RemoveAll(filepath.Join(wiped.Dir, name)))
	}
	wiped.Start()
	for _, next := range group.Without(first) {
		switchTo(t, group, next)
		awaitValue(t, next, "p1", "price", price)
		assert.Equal(t, assert.Must(fileOf(t, next, "p1", "note")), note)
	}
	commitOp(t, awaitReplicas(t, group, 3), "ann", op.Erase, "p1", `{"private":["price"],"files":["note"]}`)
	for _, n := range group {
		awaitPurge(t, n, price, mark)
	}
}
