package test

// A node with replicas among its peers: how they reach it, and sessions that move to and from it.

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/test/harness"
)

// growSibling starts two siblings, and gives the first two more replicas while they are linked.
func growSibling(t *testing.T) (group harness.Group, sibling *harness.Node) {
	nodes := siblingNodes(t, 2, func(args ...string) { harness.MustRun(t, args...) })
	first, sibling := nodes[0], nodes[1]
	first.Port = harness.Ports(t) // It only places the replication listener.
	for _, n := range nodes {
		n.Set("mesh.sessions=member", "mesh.routing=both").Start()
	}
	first.Stop()
	first.Set("replication.listen=" + first.Replication()).Start()
	awaitPeers(t, nodes, "the link", isConnected)
	group = harness.Group{first}
	for range 2 {
		added := newReplicaOf(t, first)
		added.Set("mesh.sessions=member", "mesh.routing=both", "listen.mesh="+meshAddress(added), "listen.consensus="+harness.Loopback(added.Port+3))
		first.Run("replica", "add", added.Start().Replication()).Expect(t, 0)
		group = append(group, added)
	}
	awaitReplicas(t, group, 3)
	return group, sibling
}

func isConnected(p mesh.PeerStatus) bool { return p.Connected }

func meshAddress(n *harness.Node) string { return harness.Loopback(n.Port + 2) }

func TestASessionMovesToAndFromAReplicatedNodeThroughFailoversAndIsForgotten(t *testing.T) {
	t.Parallel()
	group, sibling := growSibling(t)
	for _, added := range group[1:] {
		assert.Eventually(t, "the sibling to store the new addresses", func() bool { return len(filesHolding(t, sibling, meshAddress(added))) > 0 })
	}
	user := "u" + rand.Text()
	robot, jobs := harness.Login{ID: "robot", User: user, Persistent: true}, 0
	queueJob := func(at *harness.Node) {
		assert.Eventually(t, "the last job to be done", func() bool { return roamingOf(at).Queued == 0 })
		harness.Dial(t, at.MQTT, robot).Close()
		jobs++
		harness.Dial(t, at.MQTT, harness.Login{}).Publish("jobs", fmt.Sprint(jobs), 2)
	}
	resume := func(at *harness.Node) {
		c := harness.Dial(t, at.MQTT, robot)
		assert.Equal(t, c.Connack.SessionPresent, true)
		c.Expect("jobs", fmt.Sprint(jobs))
	}

	// The claim meets a dead replica, and waits for the next.
	active := group.Active()
	harness.Dial(t, active.MQTT, robot).Subscribe("jobs", 2)
	queueJob(active)
	awaitPeers(t, []*harness.Node{active}, "the sibling to know of the session", func(p mesh.PeerStatus) bool { return p.Backlog == 0 })
	active.Kill()
	resume(sibling)

	// The session has come to a replica that dies at once.
	active.Start()
	active = awaitReplicas(t, group, 3)
	queueJob(sibling)
	conn := connectWithoutAcknowledging(t, active.MQTT, robot)
	active.Kill()
	assert.NoError(t, conn.Close())
	resume(group.Active())

	// The job is in the old node's remainder, in its outbox or in the new node's queue.
	active.Start()
	active = awaitReplicas(t, group, 3)
	awaitPeers(t, []*harness.Node{active, sibling}, "the link", isConnected)
	queueJob(active)
	assert.NoError(t, connectWithoutAcknowledging(t, sibling.MQTT, robot).Close())
	active.Run("forget", user).Expect(t, 0, "sessions: 1")
	for _, n := range append(group, sibling) {
		awaitPurge(t, n, user)
	}
}

// connectWithoutAcknowledging resumes a session, and reads nothing after the CONNACK.
func connectWithoutAcknowledging(t *testing.T, address string, login harness.Login) net.Conn {
	conn := assert.Must(net.Dial("tcp", address))
	assert.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	assert.Must((&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: login.ID, Username: login.User, UsernameFlag: true,
		Properties: &packets.Properties{SessionExpiryInterval: new(uint32(3600))},
	}).WriteTo(conn))
	assert.Equal(t, assert.Must(packets.ReadPacket(conn)).Content.(*packets.Connack).SessionPresent, true)
	return conn
}

// startGroupAlone starts the replicas of the first of two validators, and not those of the second.
func startGroupAlone(t *testing.T) (group, peer harness.Group) {
	groups := harness.NewGroups(t, 2, 3)
	return groups[0].Start(), groups[1]
}

// A vote holds the time of its signing, so a replica that signed it again would have another signature.
func TestAReplicaThatTakesOverInTheMiddleOfARoundKeepsTheVoteThatWasSigned(t *testing.T) {
	t.Parallel()
	group, peer := startGroupAlone(t)
	type vote struct {
		Height      int64 `json:",string"`
		Round, Step int
		Signature   string
	}
	lastSigned := func(n *harness.Node) (last vote) {
		for _, file := range assert.Must(filepath.Glob(filepath.Join(n.Dir, ledger.DataDir, "signed-*.json"))) {
			last = fromJSON[vote](t, contentOf(t, file))
		}
		return last
	}
	peer.Start()
	first := awaitReplicas(t, group, 3)
	commitOp(t, first, "ann", op.Create, "box", `{}`)
	for _, n := range peer {
		n.Kill()
	}
	harness.Dial(t, first.MQTT, harness.Login{User: "ann"}).Publish("$asset/box/close", "{}", 1)
	assert.Eventually(t, "a vote for a block that cannot commit", func() bool {
		const prevote = 2
		last := lastSigned(first)
		return last.Step >= prevote && last.Height > ledgerOf(first).Height
	})
	next := group.Without(first)[0]
	switchTo(t, group, next)
	assert.Eventually(t, "the ledger, which starts after the broker, to have that vote", func() bool { return lastSigned(next) == lastSigned(first) })
	peer.Start()
	commitOp(t, group.Active(), "ann", op.Create, "crate", `{}`)
	assert.Equal(t, len(awaitAgreement(t, group.Active(), peer.Active()).Evidence), 0)
}

func TestAPeerReachesTheActiveReplicaAtAStandbysAddress(t *testing.T) {
	t.Parallel()
	group, other := startGroupAlone(t)
	own := assert.Must(ledger.LoadIdentity(group[0].Dir, "", "")).Key
	peer := assert.Must(link.NewIdentity(assert.Must(ledger.LoadIdentity(other[0].Dir, "", "")).Key))
	for _, transport := range []link.Transport{link.TCP, link.QUIC} {
		assert.Eventually(t, "a handshake over "+string(transport), func() bool {
			standby := group.Without(group.Active())[0]
			conn, err := peer.Dial(t.Context(), transport, meshAddress(standby), link.Seed, func(key ed25519.PublicKey) bool { return key.Equal(own.Public()) })
			if err == nil {
				conn.Close("")
			}
			return err == nil
		})
	}
}
