package ledger

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
)

func TestANodeThatRejoinsANetworkHasItsLedgerAndItsVotesBack(t *testing.T) {
	sites, first := newNetwork(t, 1)
	s := sites[0]
	votes := filepath.Join(s.dir, DataDir, "signed.json")
	assert.NoError(t, os.Mkdir(filepath.Dir(votes), 0o700))
	assert.NoError(t, os.WriteFile(votes, nil, 0o600))
	assert.NoError(t, Join(s.dir, assert.Must(op.NewGenesis(first.Cards, time.Now().Add(time.Hour))), nil))
	if exists(votes) {
		t.Fatal("it took its ledger into another network")
	}
	if assert.NoError(t, Join(s.dir, first, nil)); !exists(votes) {
		t.Error("it would vote again from the first block")
	}
}

func TestAChangeOfNodesIsNotJournalledWithoutTheMembersSignature(t *testing.T) {
	sites, genesis := newNetwork(t, 1)
	s := sites[0]
	s.open()
	change := op.NodeChange{Network: genesis.Network, Member: "m1", Serial: 1, Remove: "n9"}
	stranger := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for body, want := range map[string]op.Code{
		`{"note":"for ever"}`:              op.Invalid,
		`{"member":"m9"}`:                  op.NotFound,
		jsonOf(change.Sign(stranger)):      op.Unauthenticated,
		jsonOf(change.Sign(s.memberKey())): "",
	} {
		var got op.Code
		if _, refusal := s.Prepare(Request{Op: machine.ChangeNode, Body: parse.WithOpID([]byte(body), "1")}); refusal != nil {
			got = refusal.Code
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}
