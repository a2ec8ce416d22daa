package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

// trust is the point that the status shows once the ledger is idle.
func (s *site) trust() (trust receipt.Trust) {
	height := s.awaitIdle()
	s.awaitStatus("it shows a trust value", func(s op.LedgerStatus) bool {
		return trust.UnmarshalText([]byte(s.Trust)) == nil && trust.Height >= height
	})
	return trust
}

// joinWithTrust starts a node that has been told to begin at a snapshot.
func (s *site) joinWithTrust(seed *site, trust receipt.Trust) {
	assert.NoError(s.t, Join(s.dir, seed.Identity().Genesis, nil))
	assert.NoError(s.t, SetTrust(s.dir, trust))
	s.start()
	s.AddPeers(seed.Peers())
}

// addFollower gives s's member another node, which has not joined.
func (s *site) addFollower(name string) *site {
	follower := newSite(s.t, op.Card{Member: s.card.Member, Node: name, Follower: true}, s)
	s.change(s, op.NodeChange{Add: &follower.card})
	return follower
}

func (s *site) isPruned(height int64) bool {
	_, err := s.engine.Block(height)
	refusal, ok := errors.AsType[*op.Refusal](err)
	return ok && refusal.Code == op.Pruned
}

// updateUntilPruned commits until the node has pruned every block that it has now.
func (s *site) updateUntilPruned(id string) {
	height := s.awaitIdle() + 1
	assert.Eventually(s.t, "the blocks are pruned", func() bool {
		s.commit(op.Update, id, "")
		return s.isPruned(height)
	})
}

// proveState checks a receipt from the genesis file.
func (s *site) proveState(id string, trust receipt.Trust) *receipt.Receipt {
	s.t.Helper()
	r := assert.Must(s.StateReceipt(s.context(), id))
	proven, err := receipt.Verify(r, s.Identity().Genesis, trust)
	assert.NoError(s.t, err)
	assert.Equal(s.t, proven.Kind, receipt.OfState)
	return r
}

func TestNewcomersStartFromASnapshotOfAPrunedLedger(t *testing.T) {
	t.Parallel()
	sites, _ := newNetwork(t, 1)
	n1 := sites[0]
	n1.options.KeepBlocks = time.Millisecond
	n1.start()
	n1.commit(op.Create, "a", "")
	n1.commit(op.Create, "old", "")
	n2 := newSite(t, op.Card{Member: "m2", Node: "n2"}, nil)
	n1.commit(machine.CastVote, "", jsonOf(op.Vote{Admit: &n2.card}))
	follower := n1.addFollower("f")
	n1.updateUntilPruned("a")

	n2.options.hooks.StallTimeout = 200 * time.Millisecond
	n2.join(n1)
	stalled := n2.awaitStatus("it misses the pruned blocks", func(s op.LedgerStatus) bool { return strings.Contains(s.Stalled, "pruned block 1") })
	assert.Contains(t, stalled.Stalled, "--trust")
	n2.halt()
	n2.joinWithTrust(n1, n1.trust())
	n1.awaitPower(n2)
	n2.commit(op.Create, "b", "") // It needs the votes of both.
	n2.proveState("old", receipt.Trust{})
	_, err := n2.EventReceipt(n2.context(), "old", 1)
	assert.Equal(t, op.RefusalOf(err).Code, op.Pruned)

	// The change of validators is pruned in its turn, and the next newcomer gets it with a snapshot while ops flow.
	n1.updateUntilPruned("a")
	trust := n1.trust()
	n1.commit(op.Create, "flow", "")
	stop := n1.keepUpdating("flow")
	follower.joinWithTrust(n2, trust)
	follower.awaitStatus("it follows", func(s op.LedgerStatus) bool { return s.Quorum && !s.CatchingUp })
	stop()
	follower.halt()
	follower.start()
	follower.commit(op.Create, "c", "")
	agree(t, n1, n2, follower)
	for _, s := range []*site{n1, n2, follower} {
		assert.Equal(t, len(s.proveState("old", trust).Changes), 1)
		assert.Equal(t, s.isPruned(1), true)
	}
}

func TestASnapshotMustPassThroughTheTrustedPoint(t *testing.T) {
	t.Parallel()
	sites, _ := newNetwork(t, 1)
	n1 := sites[0]
	n1.start()
	n1.commit(op.Create, "a", "")
	follower := n1.addFollower("f")
	trust := n1.trust()
	follower.options.hooks.StallTimeout = time.Millisecond
	for problem, wrong := range map[string]receipt.Trust{
		"does not pass through the trusted point": {Height: trust.Height, Hash: op.Hash{1}},
		"before the trusted point":                {Height: trust.Height + 100, Hash: trust.Hash},
	} {
		follower.joinWithTrust(n1, wrong)
		status := follower.awaitStatus(problem, func(s op.LedgerStatus) bool { return strings.Contains(s.Stalled, problem) })
		assert.Equal(t, status.Height, 0)
		follower.halt() // It stops while it waits for a snapshot.
	}
	follower.joinWithTrust(n1, trust)
	agree(t, n1, follower)
	follower.proveState("a", trust)
}

func TestANodeThatFellBehindThePrunedBlocksOrLostItsStateReturnsBySnapshot(t *testing.T) {
	t.Parallel()
	sites, _ := newNetwork(t, 1)
	n1 := sites[0]
	n1.options.KeepBlocks = time.Millisecond
	n1.start()
	n1.commit(op.Create, "a", "")
	follower := n1.addFollower("f")
	follower.joinWithTrust(n1, n1.trust())
	follower.commit(op.Create, "b", "")
	follower.halt()

	n1.updateUntilPruned("a")
	follower.open()
	follower.enqueue(Request{Op: op.Create, Subject: "waited"})
	follower.halt()
	follower.joinWithTrust(n1, n1.trust())
	agree(t, n1, follower)
	follower.proveState("waited", receipt.Trust{})
	follower.halt()

	assert.NoError(t, os.RemoveAll(filepath.Join(follower.dir, DataDir, stateDir)))
	follower.start()
	assert.Contains(t, follower.awaitStatus("it cannot rebuild its state", func(s op.LedgerStatus) bool { return s.Failure != "" }).Failure, "--trust")
	follower.halt()
	follower.joinWithTrust(n1, n1.trust())
	agree(t, n1, follower)
	follower.proveState("a", receipt.Trust{})
}

// Under rules 1 there are no snapshots, as with peers of the first release. Nor is any block pruned.
func TestWithoutSnapshotsTheTrustedPointIsCheckedInTheBlocks(t *testing.T) {
	t.Parallel()
	n1 := newSite(t, op.Card{Member: "m1", Node: "n1"}, nil)
	right, wrong := newSite(t, op.Card{Member: "m2", Node: "n2", Follower: true}, nil), newSite(t, op.Card{Member: "m3", Node: "n3", Follower: true}, nil)
	genesis := genesisUnderRules1(n1.card, right.card, wrong.card)
	assert.NoError(t, Join(n1.dir, genesis, nil))
	n1.options.KeepBlocks = time.Millisecond
	n1.start()
	for i := range 8 {
		n1.commit(op.Create, fmt.Sprint(i), "")
	}
	trust := n1.trust()
	right.joinWithTrust(n1, trust)
	wrong.joinWithTrust(n1, receipt.Trust{Height: trust.Height, Hash: op.Hash{1}})
	right.awaitStatus("it catches up", func(s op.LedgerStatus) bool { return s.Seq == 8 && !s.CatchingUp })
	assert.Must(right.EventReceipt(right.context(), "0", 1))
	assert.Contains(t, wrong.awaitStatus("it stops", func(s op.LedgerStatus) bool { return s.Failure != "" }).Failure, "does not pass through the trusted point")
}

func genesisUnderRules1(cards ...op.Card) op.Genesis {
	genesis := assert.Must(op.NewGenesis(cards, time.Now()))
	genesis.Network, genesis.Rules = "", 1
	genesis.Network = "waybill-" + genesis.Hash().String()[:16]
	return genesis
}
