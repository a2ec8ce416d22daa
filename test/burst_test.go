package test

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// sendBurst has one client publish ops as fast as it can, and checks that a subscriber of the last node gets an event
// for each, in order. It returns the most memory that any node held, in MiB, or 0 where the system does not say.
func sendBurst(t *testing.T, nodes []*harness.Node, ops int) (peak int) {
	const assets = 1000
	events := dialAs(t, nodes[len(nodes)-1], "watcher").Subscribe("$asset/+/events", 1)
	sender := dialAs(t, nodes[0], "sender")
	sent := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < ops && err == nil; i++ {
			name := op.Update
			if i < assets {
				name = op.Create
			}
			_, err = sender.Paho.PublishWithOptions(t.Context(), &paho.Publish{
				Topic: fmt.Sprintf("$asset/a%d/%s", i%assets, name), QoS: 1, Payload: fmt.Appendf(nil, `{"data":{"n":%d}}`, i),
			}, paho.PublishOptions{Method: paho.PublishMethod_AsyncSend})
		}
		sent <- err
	}()
	for i := range ops {
		event := fromJSON[op.Event](t, events.Next().Payload)
		if event.Seq != uint64(i+1) || string(event.Body) != fmt.Sprintf(`{"data":{"n":%d}}`, i) {
			t.Fatalf("event %d is %d: %s", i+1, event.Seq, event.Body)
		}
	}
	assert.NoError(t, <-sent)
	assert.DeepEqual(t, awaitAgreement(t, nodes...).Seq, uint64(ops))
	if runtime.GOOS != "linux" {
		return 0
	}
	for _, n := range nodes {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID()))
		assert.NoError(t, err)
		kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
		assert.NoError(t, err)
		peak = max(peak, kib>>10)
	}
	return peak
}

func TestABurstOfOpsCommitsInOrder(t *testing.T) {
	t.Parallel()
	sendBurst(t, []*harness.Node{harness.Start(t)}, 10_000)
}
