package comet

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

func TestOnlyItsOwnNodeSendsADirectPack(t *testing.T) {
	engines := twoEngines(t)
	a, b := engines[0], engines[1]
	pack := func(attempt uint64) []byte {
		p := machine.Pack{Node: "a", Epoch: 1, First: 1, Attempt: attempt, Entries: [][]byte{nil}}
		return p.Sign(a.Genesis.Network, a.Key)
	}
	direct, relayed := pack(1), pack(2)
	if !a.passesOn(direct) || b.passesOn(direct) {
		t.Errorf("its own node sends it: %v; the other: %v", a.passesOn(direct), b.passesOn(direct))
	}
	if !b.passesOn(relayed) || !b.passesOn(machine.Tick(1)) {
		t.Error("the other node holds back what it should pass on")
	}
}
