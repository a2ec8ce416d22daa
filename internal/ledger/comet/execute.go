package comet

// Running blocks. A proposal is run while the validators vote on it, since it nearly always becomes the next block.

import (
	"bytes"

	abci "github.com/cometbft/cometbft/abci/types"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// execution is a block that is being run, or has been. It changes nothing until its batch is committed.
type execution struct {
	hash  []byte // of the block
	done  chan struct{}
	batch *state.Batch // set before done is closed, as is err
	err   error
}

// executor runs one block at a time. Only the goroutine that applies blocks uses it.
type executor struct {
	state *state.Store
	last  *execution // nil once its result has been taken
}

// begin starts on a block, unless it has already. It first waits for any other, whose result it drops.
func (x *executor) begin(req *abci.RequestFinalizeBlock) {
	if x.last != nil && bytes.Equal(x.last.hash, req.Hash) {
		return
	}
	x.wait()
	block := machine.Block{Height: req.Height, Time: op.TimeOf(req.Time), Txs: req.Txs}
	copy(block.Proposer[:], req.ProposerAddress)
	for _, m := range req.Misbehavior {
		block.Offences = append(block.Offences, machine.Offence{Address: [20]byte(m.Validator.Address), Height: m.Height, Time: op.TimeOf(m.Time)})
	}
	run := &execution{hash: req.Hash, done: make(chan struct{})}
	x.last = run
	go func() {
		defer close(run.done)
		run.err = catchPanic(func() (err error) {
			run.batch, err = x.state.Apply(block)
			return err
		})
	}()
}

// result is what a decided block does.
func (x *executor) result(req *abci.RequestFinalizeBlock) (*state.Batch, error) {
	x.begin(req)
	x.wait()
	run := x.last
	x.last = nil
	return run.batch, run.err
}

func (x *executor) wait() {
	if x.last != nil {
		<-x.last.done
	}
}
