package test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
)

func TestFourValidatorsSurviveOneAndWaitForTwo(t *testing.T) {
	t.Parallel()
	nodes := startValidators(t, 4)
	n1, n2, n3, n4 := nodes[0], nodes[1], nodes[2], nodes[3]
	n1.Run("status").Expect(t, 0, "4 members; the ledger survives 1")
	ann := dialAs(t, n1, "ann").Subscribe("$reply/ann", 1)
	far := dialAs(t, n3, "far").Subscribe("$asset/+/events", 1)
	ann.Publish("$asset/a/create", "", 1)
	expectResult(t, ann, "")
	expectVersion(t, far, "$asset/a/events", "a", 1)

	n4.Kill()
	for version := uint64(2); version <= 5; version++ { // n4's turn to propose comes among these.
		ann.Publish("$asset/a/update", "", 1)
		expectResult(t, ann, "")
		expectVersion(t, far, "$asset/a/events", "a", version)
	}
	n4.Start()
	assert.Equal(t, awaitAgreement(t, nodes...).Seq, 5)

	n2.Kill()
	n4.Kill()
	awaitLedger(t, n1, "the loss of the quorum", func(s op.LedgerStatus) bool { return !s.Quorum })
	const waiting = 20
	for i := range waiting {
		ann.Publish("$asset/a/update", fmt.Sprintf(`{"message":%d}`, i), 1)
	}
	expectSilence(ann) // Local messages flow, and no result has come.
	n1.Run("status").Expect(t, 0, "no quorum", "waiting to commit")
	n3.Run("asset", "create", "b", "--op-id", "slow", "--wait", "3s").Expect(t, 1)
	n3.Run("asset", "attach", "a", n3.WriteFile("note", "x"), "--if-version", "99", "--wait", "1s").Expect(t, 1, "quorum")
	assert.Eventually(t, "the op to be journalled", func() bool {
		return n3.Do(http.MethodPost, "/v1/assets/b/create?wait=0s", `{"op_id":"slow"}`, nil) == http.StatusAccepted
	})
	assert.DeepEqual(t, n3.Do(http.MethodGet, "/v1/ops/slow?wait=0s", "", nil), http.StatusAccepted)
	n1.Kill() // What it acknowledged is on its disk.
	n1.Start()
	assert.Equal(t, ledgerOf(n1).Seq, 5)

	n2.Start()
	for updates := 0; updates < waiting; {
		if event := fromJSON[op.Event](t, far.Next().Payload); event.Asset == "a" {
			assert.DeepEqual(t, string(event.Body), fmt.Sprintf(`{"message":%d}`, updates))
			updates++
		}
	}
	n4.Start()
	assert.DeepEqual(t, awaitAgreement(t, nodes...).Seq, 5+waiting+1)
	var result op.Result
	n3.Get("/v1/ops/slow", &result)
	if !result.OK {
		t.Fatalf("got the result %+v, want success", result)
	}
	assert.Equal(t, result.Event.Asset, "b")
}
