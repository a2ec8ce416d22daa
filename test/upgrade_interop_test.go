//go:build interop

package test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/harness"
)

// steadyLoad updates one asset through each of some nodes, across their restarts, and records what each says the app
// hash is at each height.
type steadyLoad struct {
	updates []atomic.Uint64 // that each node has confirmed
	stop    func()

	mu     sync.Mutex
	hashes map[int64]op.Hash
}

func startSteadyLoad(t *testing.T, nodes []*harness.Node) *steadyLoad {
	l := &steadyLoad{updates: make([]atomic.Uint64, len(nodes)), hashes: map[int64]op.Hash{}}
	var stopping atomic.Bool
	var running sync.WaitGroup
	l.stop = func() { stopping.Store(true); running.Wait() }
	t.Cleanup(l.stop)
	for i, n := range nodes {
		c, id := actingAs(n, "ann"), fmt.Sprint("counter", i)
		commitOp(t, n, "ann", op.Create, id, "{}")
		running.Go(func() {
			for t.Context().Err() == nil && !stopping.Load() {
				l.update(t, c, id, &l.updates[i])
			}
		})
	}
	return l
}

// update sends the next op until it has a result. Its op_id makes that safe.
func (l *steadyLoad) update(t *testing.T, c *client.Client, id string, done *atomic.Uint64) {
	for t.Context().Err() == nil {
		time.Sleep(20 * time.Millisecond) // This paces the load, and the tries while the node is down.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		event, err := c.Submit(ctx, op.Op{Op: op.Update, Asset: id, Body: op.Body{OpID: fmt.Sprint(id, "-", done.Load())}})
		if status, err := c.Status(ctx); err == nil {
			l.record(t, status)
		}
		if cancel(); err != nil {
			continue
		}
		if want := done.Add(1) + 1; event.Version != want {
			t.Errorf("%s: got version %d, want %d", id, event.Version, want)
		}
		return
	}
}

func (l *steadyLoad) record(t *testing.T, s *client.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if hash, seen := l.hashes[s.Ledger.Height]; seen && hash != s.Ledger.AppHash {
		t.Errorf("at height %d, %s has the app hash %s and another node %s", s.Ledger.Height, s.Node, s.Ledger.AppHash, hash)
	}
	l.hashes[s.Ledger.Height] = s.Ledger.AppHash
}

func (l *steadyLoad) awaitProgress(t *testing.T) {
	t.Helper()
	for i := range l.updates {
		want := l.updates[i].Load() + 3
		assert.Eventually(t, fmt.Sprint("more ops through n", i+1), func() bool { return l.updates[i].Load() >= want })
	}
}

// Four validators of the first release are replaced one at a time, and a fifth is left behind. Consensus itself compares
// their app hashes at every height: a node that differed could not take the next block.
func TestInteropUpgradeFromTheFirstRelease(t *testing.T) {
	released, dir := harness.Released(t), t.TempDir()
	runReleased := func(args ...string) harness.Result { return harness.Finish(t, harness.Program(t, released, args...)) }
	runReleased("testnet", "--dir", dir, "--nodes", "5", "--base-port", strconv.Itoa(harness.Ports(t))).Expect(t, 0)
	nodes := make([]*harness.Node, 5)
	for i := range nodes {
		nodes[i] = harness.Open(t, filepath.Join(dir, fmt.Sprint("n", i+1)))
		nodes[i].Executable = released
		nodes[i].Start()
	}
	four, n1, behind, genesis := nodes[:4], nodes[0], nodes[4], filepath.Join(nodes[0].Dir, "genesis.json")
	saveReceipt := func(n *harness.Node, name, query string) string {
		var proof json.RawMessage
		n.Get("/v1/assets/pallet/receipt"+query, &proof)
		return n.WriteFile(name, string(proof))
	}

	assert.NoError(t, actingAs(n1, "").PutModel(patient(t), op.Model{Type: "pallet", Schema: []byte(`{"title":"<p>","propertyNames":{"pattern":"(?i)^\\pL+$"}}`)}))
	assert.NoError(t, actingAs(n1, "").Register(patient(t), "<bob>", op.Registration{Services: []string{"haul"}}))
	commitOp(t, n1, "ann", op.Create, "pallet", `{"type":"pallet","data":{"größe":1}}`)
	commitOp(t, n1, "ann", op.Offer, "pallet", `{"to":"m5","expires":"1h"}`)
	oldReceipt := saveReceipt(n1, "old.json", "")
	load := startSteadyLoad(t, four)
	for _, n := range four {
		load.awaitProgress(t)
		n.Stop()
		n.Executable = ""
		n.Start()
	}
	load.awaitProgress(t)
	behind.Run("network", "upgrade").Expect(t, 1, "only rules 1")
	n1.Run("network", "rotate-key", "--member-key", filepath.Join(n1.Dir, "member.key")).Expect(t, 1, "network upgrade")

	for _, n := range four[:3] {
		n.Run("network", "upgrade").Expect(t, 0, "In force: rules 1")
	}
	assert.Eventually(t, "the releases and the votes in the status", func() bool {
		var s node.Status
		n1.Get("/v1/status", &s)
		return s.Peers[0].Version == s.Version && s.Peers[3].Version == "0.1.0" && fmt.Sprint(*s.Ledger.Upgrade) == "{2 [m1 m2 m3] [m4 m5] 4 [n5]}"
	})
	n1.Run("status").Expect(t, 0, "3 of the 4 votes", "not voted: m4, m5", "version 0.1.0")
	load.awaitProgress(t)

	// The last vote brings in rules 2, and all four crash at once.
	assert.NoError(t, actingAs(four[3], "").Vote(patient(t), op.Vote{Rules: 2}))
	for _, n := range four {
		n.Kill()
	}
	for _, n := range four {
		n.Start()
	}
	load.awaitProgress(t)
	lastOld := ledgerOf(n1).RulesSince - 1
	assert.Equal(t, ledgerOf(n1).Rules, 2)

	// The fifth stops at the last block of rules 1, keeps brokering, and keeps the ops that it is given.
	awaitLedger(t, behind, "the last block of rules 1", func(s op.LedgerStatus) bool { return s.Height == lastOld })
	subscriber := harness.Dial(t, behind.MQTT, harness.Login{}).Subscribe("door", 1)
	harness.Dial(t, behind.MQTT, harness.Login{}).Publish("door", "open", 1)
	subscriber.Expect("door", "open")
	behind.Run("asset", "accept", "pallet", "--wait", "1s")
	load.awaitProgress(t)
	assert.Equal(t, ledgerOf(behind).Height, lastOld)
	assert.Equal(t, ledgerOf(behind).Waiting > 0, true)
	behind.Kill()
	behind.Executable = ""
	behind.Start()
	load.stop()
	awaitAgreement(t, nodes...)
	assert.Equal(t, assert.Must(actingAs(n1, "").Asset(patient(t), "pallet")).Holder.Member(), "m5")

	// Each verifier checks the other release's receipts, and an event from before the upgrade can still be proven.
	harness.Run(t, "verify", oldReceipt, "--genesis", genesis).Expect(t, 0)
	for _, query := range []string{"", "?version=1"} {
		proof := saveReceipt(behind, "new.json", query)
		harness.Run(t, "verify", proof, "--genesis", genesis).Expect(t, 0)
		runReleased("verify", proof, "--genesis", genesis).Expect(t, 0)
	}

	// There is no way back, and a replay from the first block leads to the same state.
	n1.Stop()
	runReleased(n1.Serve()...).Expect(t, 1, "written by a newer Waybill")
	assert.NoError(t, os.RemoveAll(filepath.Join(n1.Dir, "ledger", "state")))
	n1.Start()
	commitOp(t, n1, "ann", op.Create, "last", "{}")
	assert.Equal(t, awaitAgreement(t, nodes...).RulesSince, lastOld+1)
}
