package machine

import (
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
)

// RemoveExportLock breaks the newest rules until a test ends: an export leaves its asset free. The test must not be parallel.
func RemoveExportLock(t *testing.T) {
	sound, broken := versions[op.Rules], rules2()
	broken.ops[op.Export] = assetOp(func(s *asset.Step, a *op.Asset) *op.Refusal {
		refusal := asset.Export(s, a)
		a.Export = nil
		return refusal
	}, broken.ops[op.Export].fields...)
	versions[op.Rules] = broken.build()
	t.Cleanup(func() { versions[op.Rules] = sound })
}
