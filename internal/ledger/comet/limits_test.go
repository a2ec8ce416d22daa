package comet

import (
	"testing"

	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

func TestAFullPackFitsABlockBesideTheVotesOfAllValidators(t *testing.T) {
	room := types.MaxDataBytes(maxBlockBytes, maxBlockBytes/16, op.MaxValidators)
	if need := types.ComputeProtoSizeForTxs([]types.Tx{make([]byte, machine.MaxPackBytes)}); room < need {
		t.Errorf("a block has room for %d bytes, and a full pack takes %d", room, need)
	}
}
