//go:build interop

package test

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropSessionsMoveBesideAReleasedSibling(t *testing.T) {
	t.Parallel()
	released := harness.Released(t)
	nodes := siblingNodes(t, 3, func(args ...string) { harness.Finish(t, harness.Program(t, released, args...)).Expect(t, 0) })
	a, b, old := nodes[0], nodes[1], nodes[2]
	a.Set("mesh.sessions=member", "mesh.routing=both").Start()
	b.Set("mesh.sessions=member", "mesh.routing=both").Start()
	old.Executable = released
	old.Start()
	awaitPeers(t, nodes, "the links", func(p mesh.PeerStatus) bool { return p.Connected })
	robot := harness.Login{ID: "robot", Persistent: true}
	harness.Dial(t, a.MQTT, robot).Subscribe("jobs", 1).Close()
	assert.Eventually(t, "the interest", func() bool { return roamingOf(old).Peers[0].Interests == 1 })
	pub := harness.Dial(t, old.MQTT, harness.Login{})
	pub.Publish("jobs", "before", 1)
	assert.Eventually(t, "the job to be queued", func() bool { return roamingOf(a).Queued == 1 })

	c := harness.Dial(t, b.MQTT, robot)
	assert.Equal(t, c.Connack.SessionPresent, true)
	c.Expect("jobs", "before")
	assert.Eventually(t, "the move to end", func() bool { return roamingOf(a).Roaming.Leaving == 0 })
	pub.Publish("jobs", "after", 1)
	c.Expect("jobs", "after")
	assert.NotContains(t, old.Log(), "refused")
}
