package test

import (
	"syscall"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestAReplicaThatWakesUpReplacedLeavesTheBridgeToItsSuccessor(t *testing.T) {
	t.Parallel()
	remote := harness.Start(t)
	group := harness.StartGroups(t, 1, 3, "--set", "bridges=[{name: far, url: 'mqtt://"+remote.MQTT+"', protocol: 5, retry_min: 1ms, topics: {filter: door}}]")[0]
	paused := awaitReplicas(t, group, 3)
	awaitIdle(t, paused, "far")
	paused.Signal(syscall.SIGSTOP)
	successor := group.Without(paused).Active()
	awaitIdle(t, successor, "far")
	watcher, seen := harness.Dial(t, remote.MQTT, harness.Login{}).Subscribe("door", 1), len(successor.Log())

	paused.Signal(syscall.SIGCONT)
	paused.WaitLog("this replica has stopped serving")
	harness.Dial(t, awaitReplicas(t, group, 3).MQTT, harness.Login{}).Publish("door", "open", 1)
	watcher.Expect("door", "open")
	assert.NotContains(t, successor.Log()[seen:], "same client id")
}
