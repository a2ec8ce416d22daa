package ledger

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/comet"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// newOldNetwork makes n members that start under rules 1.
func newOldNetwork(t *testing.T, n int) []*site {
	sites, genesis := newNetwork(t, n)
	genesis.Rules = 1
	for _, s := range sites {
		assert.NoError(t, Join(s.dir, genesis, nil))
	}
	return sites
}

// crashAtUpgrade stops consensus in the block that brings in new rules, before or after the state is on disk.
type crashAtUpgrade struct {
	comet.Observer
	afterCommit bool
	crashed     chan struct{}
}

func (c crashAtUpgrade) Applied(b *state.Batch) error {
	if b.State.Rules > 1 && !c.afterCommit {
		close(c.crashed)
		return errors.New("crash")
	}
	return c.Observer.Applied(b)
}

func (c crashAtUpgrade) Committed(b *state.Batch) {
	if c.Observer.Committed(b); b.State.Rules > 1 {
		close(c.crashed)
		panic("crash") // CometBFT recovers from it, and has not saved its own state.
	}
}

func TestALoneNodeUpgradesByItselfThroughACrashAtThatHeight(t *testing.T) {
	for _, afterCommit := range []bool{false, true} {
		t.Run(fmt.Sprint("after the commit: ", afterCommit), func(t *testing.T) {
			t.Parallel()
			s := newOldNetwork(t, 1)[0]
			s.open()
			crash := crashAtUpgrade{s.engine.Observer, afterCommit, make(chan struct{})}
			s.engine.Observer = crash
			s.freePort()
			assert.Eventually(t, "the port is free", func() bool { return s.Start() == nil })
			select {
			case <-crash.crashed:
			case <-s.context().Done():
				t.Fatalf("no upgrade: %+v", s.Status())
			}
			s.halt()
			s.start()
			s.commit(op.Create, "a", "")
			assert.Equal(t, s.Status().Rules, 2)
		})
	}
}

func TestAVoteOnTheRulesWaitsOnDiskForAQuorum(t *testing.T) {
	t.Parallel()
	sites := newOldNetwork(t, 2)
	first, second := sites[0], sites[1]
	first.open()
	vote := func(body string) Request {
		return Request{Op: machine.CastVote, Body: []byte(body), User: "u", Admin: true}
	}
	for body, want := range map[string]string{
		`{"rules":99}`: "upgrade its binary", `{"rules":"2"}`: "whole number", `{"rules":0}`: "whole number", `{"rules":2,"expel":"m2"}`: "no other field",
	} {
		_, refusal := first.Prepare(vote(body))
		assert.ErrorContains(t, refusal, want)
	}
	ended, end := context.WithCancel(t.Context())
	end()
	outcomes, _ := first.Do(ended, first.prepare(vote(`{"rules":2,"op_id":"v"}`)))
	assert.Equal(t, outcomes[0].Waiting, true)
	first.halt()

	startAll(sites)
	assert.Eventually(t, "the vote is counted", func() bool {
		outcome, found, err := first.Outcome("m1/u", "v")
		return err == nil && found && !outcome.Waiting
	})
	assert.DeepEqual(t, first.Status().Upgrade.NotVoted, []string{"m2"})
	second.commit(machine.CastVote, "", `{"rules":2}`)
	assert.Eventually(t, "rules 2 are in force", func() bool { return first.Status().Rules == 2 && first.Status().Upgrade == nil })
}

func TestAFollowerCannotVoteOnTheRules(t *testing.T) {
	t.Parallel()
	validator := newOldNetwork(t, 1)[0]
	follower := newSite(t, op.Card{Member: "m1", Node: "f", Follower: true}, validator)
	assert.NoError(t, Join(follower.dir, assert.Must(ReadGenesis(validator.dir)), nil))
	follower.open()
	_, refusal := follower.Prepare(Request{Op: machine.CastVote, Body: []byte(`{"rules":2}`), Admin: true})
	assert.ErrorContains(t, refusal, "forbidden", "vote through a validator")
}
