package test

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/clocktest"
	"github.com/waybill-broker/waybill/test/harness"
)

// A test cannot set the machine's clock, so it tells the node that its last run was a year ago.
func TestANodeKeepsItsOwnTimeAcrossAJumpAndACrash(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	n.Stop()
	s := assert.Must(store.Open(filepath.Join(n.Dir, node.BrokerStore), store.Options{}))
	saved, _, err := s.Get(store.NodeClock.Key())
	assert.NoError(t, err)
	state := fromJSON[map[string]json.RawMessage](t, saved)
	state["time"] = assert.Must(json.Marshal(time.Now().Add(-clocktest.Year)))
	assert.NoError(t, s.UpdateSync(t.Context(), func(batch *store.Batch) { batch.Set(store.NodeClock.Key(), assert.Must(json.Marshal(state))) }))
	assert.NoError(t, s.Close())

	n.Start().WaitLog("the system clock has jumped")
	harness.Dial(t, n.MQTT, harness.Login{}).Retain("$ttl/3600/door", "open")
	assert.Equal(t, len(trailOf(n, "action=publish&since="+time.Now().Add(-time.Hour).UTC().Format(time.RFC3339))), 1)
	n.Kill()
	n.Start()
	harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("door", 1).Expect("door", "open")
	assert.Equal(t, len(trailOf(n, "action=publish")), 1)
}
