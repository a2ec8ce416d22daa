//go:build interop

package test

import (
	"path/filepath"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
)

func TestInteropAPalletCrossesBetweenNetworksOfFour(t *testing.T) {
	from, to := asLinkable(t, startValidators(t, 4)...), asLinkable(t, startValidators(t, 4)...)
	takePalletThereAndBack(t, from, to, func() {
		// The source changes its validators, and the destination loses a relayer.
		from.nodes[0].Run("network", "remove", "n4", "--member-key", filepath.Join(from.nodes[3].Dir, "member.key")).Expect(t, 0)
		to.nodes[3].Kill()
	})
	awaitAgreement(t, from.nodes[:3]...)
	awaitAgreement(t, to.nodes[:3]...)
	awaitLedger(t, to.nodes[0], "no open crossing", func(s op.LedgerStatus) bool { return s.Links[0].Outgoing+s.Links[0].Incoming == 0 })
}
