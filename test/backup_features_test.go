package test

// This file restores nodes that use replicas, siblings and the other features.

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

// A fixture shows that an old backup is read. This shows that one taken now holds as much.
func TestABackupHoldsEveryFeature(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), featuresDir)
	writeFeatures(t, dir).checkBackup(t, dir)
}

func TestAReplicatedNodeIsRestoredAndGrowsAgain(t *testing.T) {
	t.Parallel()
	const warning = "stop the other replicas"
	group := harness.StartGroups(t, 1, 3)[0]
	active := awaitReplicas(t, group, 3)
	commitOp(t, active, "ann", op.Create, "kept", privateBody("price", "ours"))
	file := takeBackup(t, active)
	commitOp(t, active, "ann", op.Create, "lost", "{}")
	for _, n := range group {
		n.Kill()
	}
	restored, wiped, gone := group.Without(active)[0], active, group.Without(active)[1]
	restore(t, file, t.TempDir(), loseAllButTheKey(t, gone), acceptLoss).Expect(t, 0, warning)
	restore(t, file, restored.Dir, restored.Dir, acceptLoss).Expect(t, 0, warning)
	for _, name := range []string{"replica", "broker", "audit", "ledger", "private"} {
		assert.NoError(t, os.RemoveAll(filepath.Join(wiped.Dir, name)))
	}

	group = harness.Group{restored.Start(), wiped.Start()}
	awaitReplicas(t, group, 1).Run("replica", "add", wiped.Replication()).Expect(t, 0)
	switchTo(t, group, wiped)
	awaitValue(t, wiped, "kept", "price", "ours")
	assert.Equal(t, wiped.Do(http.MethodGet, "/v1/assets/lost", "", nil), http.StatusNotFound)
	assert.Equal(t, commitOp(t, wiped, "ann", op.Update, "kept", "{}").Seq, 2)
}

func TestARestoredNodeLearnsFromItsSiblingWhatHasChanged(t *testing.T) {
	t.Parallel()
	nodes := siblingNodes(t, 2, func(args ...string) { harness.MustRun(t, args...) })
	n1, n2 := nodes[0], nodes[1]
	for _, n := range nodes {
		withManagedUsers(n).Set("mesh.sessions=member").Start()
	}
	awaitLink := func() { awaitPeers(t, nodes, "the link", func(p mesh.PeerStatus) bool { return p.Connected }) }
	hasBan := func(n *harness.Node) bool {
		return n.Run("ban", "list", "--json").Expect(t, 0).Stdout != "{\"items\":[],\"next\":null}\n"
	}
	awaitLink()
	assert.Equal(t, n1.Do(http.MethodPut, "/v1/users/temp", `{"password":"temp"}`, nil)/100, 2)
	harness.Dial(t, n1.MQTT, loginOf("robot")).Subscribe("jobs", 1).Close()
	file := takeBackup(t, n1)

	n1.Run("user", "delete", "temp").Expect(t, 0)
	n1.Run("ban", "add", "client", "flooder").Expect(t, 0)
	harness.Dial(t, n2.MQTT, loginOf("robot")).Subscribe("alarms", 1).Close()
	assert.Eventually(t, "the ban and the move", func() bool { return hasBan(n2) && roamingOf(n1).Roaming.Leaving == 0 })
	awaitPeers(t, nodes, "empty outboxes", func(p mesh.PeerStatus) bool { return p.Backlog == 0 })
	n1.Kill()
	publisher := harness.Dial(t, n2.MQTT, loginOf(""))
	publisher.Publish("jobs", "while n1 was down", 1)
	restore(t, file, n1.Dir, n1.Dir).Expect(t, 0)
	n1.Start()
	awaitLink()

	assert.Eventually(t, "the ban and the deletion", func() bool {
		return hasBan(n1) && n1.Do(http.MethodGet, "/v1/users/temp", "", nil) == http.StatusNotFound
	})
	// The backup has the session as it was before it moved. The client gets the later one. Until the earlier has
	// ended, both collect.
	robot := harness.Dial(t, n1.MQTT, loginOf("robot"))
	robot.Expect("jobs", "while n1 was down")
	assert.Eventually(t, "the two copies of the session to become one", func() bool {
		return roamingOf(n1).Roaming.Leaving+roamingOf(n2).Roaming.Leaving == 0
	})
	for _, topic := range []string{"alarms", "jobs"} {
		publisher.Publish(topic, "new", 1)
		robot.Expect(topic, "new")
	}
	expectSilence(robot)
}
