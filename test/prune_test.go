package test

import (
	"net/http"
	"testing"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestPrunedEventsAreGoneAndThePresentStays(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set("ledger.keep_events=200ms").Start()
	login := harness.Login{ID: "erp", Persistent: true}
	harness.Dial(t, n.MQTT, login).Subscribe("$asset/+/events", 1).Close()
	commitOp(t, n, "ann", op.Create, "a", `{"op_id":"first"}`)
	commitOp(t, n, "ann", op.Offer, "a", `{"to":"local/bob"}`)
	awaitLedger(t, n, "pruned events", func(s op.LedgerStatus) bool { return s.PrunedTo == 2 })
	n.Kill()
	n.Set("ledger.keep_events=0s").Start()

	for _, path := range []string{"/v1/events?after=0", "/v1/assets/a?version=1", "/v1/assets/a/events", "/v1/assets/a/receipt?version=2"} {
		var body string
		assert.Equal(t, n.Do(http.MethodGet, path, "", &body), http.StatusGone)
		assert.Contains(t, body, `"pruned"`)
	}
	c := actingAs(n, "ann")
	for _, err := range c.Watch(patient(t), client.WatchOptions{After: 1}) {
		assert.Equal(t, client.Code(err), op.Pruned)
	}
	proven := assert.Must(receipt.Verify(assert.Must(c.StateReceipt(patient(t), "a")), assert.Must(c.Genesis(patient(t))), receipt.Trust{}))
	assert.Equal(t, proven.State.Version, 2)
	commitOp(t, n, "ann", op.Create, "a", `{"op_id":"first"}`) // A retry still succeeds, and does nothing.

	// A session had its events queued before they went. The open offer and the state are still there for a new one.
	erp := harness.Dial(t, n.MQTT, login)
	expectVersion(t, erp, "$asset/a/events", "a", 1)
	expectVersion(t, erp, "$asset/a/events", "a", 2)
	expectVersion(t, harness.Dial(t, n.MQTT, harness.Login{User: "bob"}).Subscribe("$inbox/local/bob", 1), "$inbox/local/bob", "a", 2)
	expectVersion(t, harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("$asset/a/state", 1), "$asset/a/state", "a", 2)

	commitOp(t, n, "bob", op.Accept, "a", "{}")
	expectVersion(t, harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("$from/1/$asset/+/events", 1), "$from/1/$asset/a/events", "a", 3)
	for event, err := range c.Watch(patient(t), client.WatchOptions{}) {
		assert.NoError(t, err)
		assert.Equal(t, event.Seq, 3)
		break
	}
	n.Run("asset", "history", "a").Expect(t, 0, "accept")
}
