package mesh

import (
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/clocktest"
)

func TestAValueRetainedWhileTheClockIsAheadDoesNotOutrankLaterOnes(t *testing.T) {
	n := plan(t, "m1", "m1")
	machine := clocktest.New()
	nodeClock := machine.Open(t, nil)
	machine.SetSkew(clocktest.Year)
	nodeClock.Check()
	n.nodes[0].options.Clock = nodeClock
	a, b, _ := n.start()
	cut(a, b)
	a.client().Retain("t", "earlier")
	later := now().Add(10 * time.Millisecond)
	assert.Eventually(t, "the clock to move", func() bool { return now() > later })
	b.client().Retain("t", "later")
	heal(a, b)
	a.awaitRetained("t=later")
	b.awaitRetained("t=later")
}
