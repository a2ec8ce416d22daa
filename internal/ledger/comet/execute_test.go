package comet

import (
	"fmt"
	"testing"

	abci "github.com/cometbft/cometbft/abci/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

// The two proposals put different models under one revision, so nothing of the first may stay, even in a cache.
func TestAProposalThatIsNotDecidedLeavesNoTrace(t *testing.T) {
	e := twoEngines(t)[0]
	proposal := func(dataType string) *abci.RequestFinalizeBlock {
		pack := machine.Pack{Node: "a", Epoch: 1, First: 1}
		for _, entry := range []machine.Entry{
			{Op: machine.PutModel, Subject: "t", Body: fmt.Appendf(nil, `{"schema":{"properties":{"n":{"type":%q}}}}`, dataType)},
			{Op: op.Create, Subject: "x", Body: []byte(`{"type":"t","data":{"n":1}}`)},
		} {
			entry.Admin, entry.User = true, "u"
			pack.Entries = append(pack.Entries, entry.Append(nil))
		}
		return &abci.RequestFinalizeBlock{Hash: []byte(dataType), Height: 1, Time: e.Genesis.Time.Std(), Txs: [][]byte{pack.Sign(e.Genesis.Network, e.Key)}}
	}
	x := executor{state: e.State}
	x.begin(proposal("string"))
	x.wait()
	assert.Equal(t, x.last.batch.State.Commitment.Seq, 0)
	x.begin(proposal("number"))
	begun := x.last
	batch := assert.Must(x.result(proposal("number")))
	assert.Equal(t, batch, begun.batch)
	assert.Equal(t, batch.State.Commitment.Seq, 1)
}
