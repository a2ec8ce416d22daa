package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestANewcomerStartsFromASnapshotValidatesAndIsRestored(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, "--member", "m1", "--node", "n1", "--set", "ledger.keep_blocks=1ms")
	g := &growth{t: t, first: first, genesis: filepath.Join(first.Dir, "genesis.json")}
	for i := range 10 {
		commitOp(t, first, "ann", op.Create, fmt.Sprint("old-", i), "{}")
	}
	n := harness.New(t)
	g.run(first, "Admitted m2", "network", "admit", initNode(t, n, "m2", "n2"))
	awaitLedger(t, first, "a trust value", func(s op.LedgerStatus) bool { return strings.HasPrefix(s.Trust, fmt.Sprint(s.Height, ":")) })
	trust := ledgerOf(first).Trust
	first.Run("status").Expect(t, 0, "for --trust")

	join := []string{"network", "join", "--dir", n.Dir, "--genesis", g.genesis, "--seed", meshOf(first), "--trust"}
	harness.Run(t, append(join, "17")...).Expect(t, 2, "HEIGHT:HASH")
	harness.Run(t, append(join, trust)...).Expect(t, 0, "snapshot")
	n.Start().WaitLog("starts from a snapshot")
	g.awaitValidator(n)
	assert.Equal(t, n.Do("GET", "/v1/assets/old-0/receipt?version=1", "", nil), 410)

	file := takeBackup(t, n)
	commitOp(t, n, "ann", op.Create, "new", "{}")
	n.Stop()
	restore(t, file, n.Dir, n.Dir).Expect(t, 0)
	commitOp(t, n.Start(), "ann", op.Update, "new", "{}")
	assert.Equal(t, len(awaitAgreement(t, first, n).Evidence), 0)
	proof := first.WriteFile("old.json", n.Run("asset", "receipt", "old-0").Expect(t, 0).Stdout)
	harness.Run(t, "verify", proof, "--genesis", g.genesis, "--trust", trust).Expect(t, 0, "m1/n1", "m2/n2")
}
