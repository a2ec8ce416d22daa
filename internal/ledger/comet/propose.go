package comet

// What gets into the mempool, and from there into this node's proposals. None of it is needed for safety.

import (
	"cmp"
	"context"
	"slices"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

const (
	// A block's time is that of the votes for the block before. If that is older than staleAfter, the proposer sends
	// a tick ahead of the ops, so that they get the present time.
	staleAfter = time.Second
	// It sends a second tick in a row only after an outage, or a slow link or a fast clock would starve the ops.
	outage = 10 * time.Second
)

// CheckTx never returns an error, which would panic its caller.
func (a *app) CheckTx(_ context.Context, req *abci.RequestCheckTx) (*abci.ResponseCheckTx, error) {
	if a.Failure() == nil && a.admissible(req.Tx, req.Type == abci.CheckTxType_New) {
		return &abci.ResponseCheckTx{}, nil
	}
	return &abci.ResponseCheckTx{Code: 1}, nil
}

func (a *app) admissible(tx []byte, isNew bool) bool {
	head, now := a.State.Head(), time.Now()
	if height, ok := machine.ParseTick(tx); ok {
		return height == head.Height && head.Due != 0 && head.Due <= op.TimeOf(now.Add(staleAfter))
	}
	pack, ok := machine.ParsePack(tx)
	node := head.Directory.Node(pack.Node)
	// An honest node stops at its member's cap. One that goes on gets no more room in blocks.
	if !ok || node == nil || head.UsedBy(node.Member, op.TimeOf(now))/2 > a.Genesis.DailyBytes+maxBlockBytes {
		return false
	}
	needed, err := state.Read(a.State, func(v state.View) (bool, error) {
		return pack.End() > row.NextOp(v, pack.Node, pack.Epoch) && !pack.Superseded(row.GetCurrentEpoch(v, pack.Node)), nil
	})
	return err == nil && needed && (!isNew || pack.Sender(head.Directory) != nil)
}

func (a *app) PrepareProposal(_ context.Context, req *abci.RequestPrepareProposal) (*abci.ResponsePrepareProposal, error) {
	txs := a.inOrder(req.Txs)
	if len(txs) > 0 && time.Since(req.Time) > staleAfter && (!a.ticked || a.sinceCommit() > outage) {
		txs = [][]byte{machine.Tick(req.Height - 1)}
	}
	if a.Propose != nil {
		txs = a.Propose(txs)
	}
	return &abci.ResponsePrepareProposal{Txs: txs}, nil
}

// inOrder puts each node's packs in order, since gossip does not keep it, and lets the nodes take turns. It drops
// from the mempool the packs that repeat others or follow a gap. Their node sends again what is still needed.
// It takes one epoch of each node, because that may supersede another, whose bytes this node would then pay for.
func (a *app) inOrder(offered [][]byte) (txs [][]byte) {
	type stream struct {
		node  string
		epoch uint64
	}
	type candidate struct {
		machine.Pack
		tx   []byte
		turn int
	}
	var packs []candidate
	for _, tx := range offered {
		if pack, ok := machine.ParsePack(tx); ok {
			packs = append(packs, candidate{Pack: pack, tx: tx})
		} else {
			txs = append(txs, tx)
		}
	}
	slices.SortStableFunc(packs, func(a, b candidate) int { return cmp.Compare(a.First, b.First) })
	next, turns, kept := map[stream]uint64{}, map[string]int{}, packs[:0]
	epochs := map[string]uint64{}
	for _, c := range packs {
		if epoch, chosen := epochs[c.Node]; chosen && epoch != c.Epoch && !c.IsSignal() {
			continue
		}
		s := stream{c.Node, c.Epoch}
		if next[s] == 0 {
			next[s], _ = a.State.NextOp(c.Node, c.Epoch) // After an error it is 0, and nothing is proposed.
		}
		if c.First > next[s] || c.End() <= next[s] {
			a.Withdraw(c.tx)
			continue
		}
		next[s], c.turn = c.End(), turns[c.Node]
		turns[c.Node]++
		if !c.IsSignal() {
			epochs[c.Node] = c.Epoch
		}
		kept = append(kept, c)
	}
	slices.SortStableFunc(kept, func(a, b candidate) int { return cmp.Compare(a.turn, b.turn) })
	for _, c := range kept {
		txs = append(txs, c.tx)
	}
	return txs
}
