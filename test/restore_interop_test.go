//go:build interop

package test

import (
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
)

// An op's block is followed by the one that proves it, so each stop comes at some step of a height that needs this vote.
func TestInteropAValidatorOfTwoIsRestoredInTheMiddleOfAHeight(t *testing.T) {
	t.Parallel()
	nodes := startValidators(t, 2)
	n := nodes[1]
	for i, stop := range []func(){n.Stop, n.Kill, n.Stop, n.Kill, n.Stop, n.Kill} {
		file, id := takeBackup(t, n), fmt.Sprint("a", i)
		commitOp(t, n, "ann", op.Create, id, "{}")
		stop()
		restore(t, file, n.Dir, n.Dir).Expect(t, 0)
		assert.Equal(t, commitOp(t, n.Start(), "ann", op.Update, id, "{}").Version, 2)
	}
	assert.Equal(t, len(awaitAgreement(t, nodes...).Evidence), 0)
}
