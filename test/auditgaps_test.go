package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/web/auditapi"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestAuditSaysWhatItCannotSearch(t *testing.T) {
	t.Parallel()
	first, n := harness.New(t), harness.New(t)
	genesis := harness.MustRun(t, "network", "create", initNode(t, first, "m1", "n1"))
	initNode(t, n, "m1", "n2", "--follower", "--member-key", memberKeyOf(first))
	n.WriteFile("genesis.json", genesis)
	harness.Dial(t, n.Start().MQTT, harness.Login{ID: "desk"}).Subscribe("t", 1)
	harness.Dial(t, n.MQTT, harness.Login{}).Publish("t", "secret", 1)
	payload, policy := n.WriteFile("payload", "secret"), n.WriteFile("policy.yaml", wardPolicy)
	n.Run("audit", "who", "--payload", payload).Expect(t, 0, "desk")
	n.Run("audit", "who", "other").Expect(t, 0, "Nobody was sent")

	n.Stop()
	initNode(t, n, "m1", "n2", "--follower", "--member-key", memberKeyOf(first), "--new-key")
	n.Start()
	for _, question := range []string{"who", "records", "undelivered", "export"} {
		n.Run("audit", question, "--payload", payload).Expect(t, 1, "cannot search the trail from", "another key")
	}
	n.Run("audit", "who", "t").Expect(t, 0, "desk")
	n.Run("audit", "who", "other").Expect(t, 0, "Nobody was sent")

	n.Kill()
	n.Start()
	for _, question := range [][]string{{"who", "other"}, {"denied"}, {"dropouts"}, {"check", "--policy", policy}} {
		n.Run(append([]string{"audit"}, question...)...).Expect(t, 1, "Nothing was found in the part", "did not stop cleanly")
	}
	n.Run("audit", "who", "other", "--since", time.Now().Add(time.Second).Format(time.RFC3339)).Expect(t, 0, "Nobody was sent")
	n.Run("audit", "trace", "00000000000000010000000000000001").Expect(t, 1, "its trail has gaps", "no node that answered")
	found := n.Run("audit", "who", "t", "--json").Expect(t, 0, "did not stop cleanly")
	list := fromJSON[auditapi.List[query.Tally]](t, []byte(found.Stdout))
	assert.Equal(t, list.Items[0].Client, "desk")
	assert.Equal(t, list.Gaps[0].Reason, query.GapCrash)

	for _, route := range []string{"export", "stream?after=0"} {
		response, err := http.Get(n.URL + "/v1/audit/" + route)
		assert.NoError(t, err)
		assert.Equal(t, response.Header.Get("Waybill-Audit-Gaps"), "crash")
		assert.NoError(t, response.Body.Close())
	}
}
