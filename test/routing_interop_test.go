//go:build interop

package test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropAReleasedNodeFollowsAutoRouting(t *testing.T) {
	t.Parallel()
	binary, dir := harness.Released(t), t.TempDir()
	testnet := harness.Program(t, binary, "testnet", "--dir", dir, "--nodes", "2", "--base-port", strconv.Itoa(harness.Ports(t)))
	harness.Finish(t, testnet).Expect(t, 0)
	released, current := harness.Open(t, filepath.Join(dir, "n1")), harness.Open(t, filepath.Join(dir, "n2"))
	released.Executable = binary
	released.Start()
	current.Start()
	sub := harness.Dial(t, current.MQTT, harness.Login{}).Subscribe("steady", 1)
	awaitOnlyPeer(t, released, "the interest", func(p mesh.PeerStatus) bool { return p.Interests == 1 && p.Routing == "both" })

	// Each step sends a numbered message, which must be the next to arrive whatever the link's mode is doing.
	pub, sent := harness.Dial(t, released.MQTT, harness.Login{}), 0
	driveTo := func(mode string, step func()) {
		assert.Eventually(t, "the mode "+mode, func() bool {
			step()
			sent++
			pub.Publish("steady", fmt.Sprint(sent), 1)
			sub.Expect("steady", fmt.Sprint(sent))
			var status struct{ Peers [1]mesh.PeerStatus }
			released.Get("/v1/status", &status)
			return status.Peers[0].Routing == mode
		})
	}
	other := harness.Dial(t, current.MQTT, harness.Login{})
	driveTo("events", func() { other.Subscribe(fmt.Sprint("topic/", sent), 1) })
	sub.Subscribe("deferred", 1)
	pub.Publish("deferred", "in events", 1)
	sub.Expect("deferred", "in events")
	driveTo("both", func() { pub.Publish("unwanted", "x", 1) })
	pub.Publish("deferred", "in both", 1)
	sub.Expect("deferred", "in both")
	awaitOnlyPeer(t, released, "a clean link", func(p mesh.PeerStatus) bool { return p.Connected && p.Refusals == 0 && p.Backlog == 0 })
}
