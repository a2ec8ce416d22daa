package state

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
	"github.com/waybill-broker/waybill/internal/store"
)

const testAssets = 100

// testState is the state of a network of one, on a disk that can lose power.
type testState struct {
	*Store
	fs      *vfs.MemFS
	memory  int64
	genesis op.Genesis
}

func newTestState(t *testing.T, memory int64) *testState {
	key := assert.Key(1)
	s := &testState{fs: vfs.NewCrashableMem(), memory: memory}
	s.genesis = assert.Must(op.NewGenesis([]op.Card{op.Card{Member: "m", Node: "n"}.Sign(key, key)}, time.Unix(1e9, 0)))
	assert.NoError(t, s.reopen())
	t.Cleanup(func() {
		if s.Store != nil {
			assert.NoError(t, s.Close())
		}
	})
	return s
}

func (s *testState) reopen() (err error) {
	s.fs = s.fs.CrashClone(vfs.CrashCloneCfg{})
	if s.Store != nil {
		err = s.Close()
	}
	if err == nil {
		s.Store, err = Open("state", store.Options{FS: s.fs, Memory: 4 << 20}, s.genesis)
	}
	if err == nil {
		s.opt.Memory = s.memory // It bounds only the dirty pages from here on.
	}
	return err
}

// commitRandom commits a block that is the same for the same height. Offers add leaves that withdrawals remove.
func (s *testState) commitRandom(t *testing.T) {
	height := s.Head().Height + 1
	r, pack := rand.New(rand.NewPCG(uint64(height), 1)), machine.Pack{Node: "n", Epoch: 1, First: assert.Must(s.NextOp("n", 1))}
	for range 10 {
		e := machine.Entry{Op: []op.Name{op.Create, op.Update, op.Offer, op.Withdraw}[r.IntN(4)], Subject: fmt.Sprint(r.IntN(testAssets)), User: "u"}
		if e.Op == op.Offer {
			e.Body = []byte(`{"to":"m/v"}`)
		}
		pack.Entries = append(pack.Entries, e.Append(nil))
	}
	block := machine.Block{Height: height, Time: s.genesis.Time, Txs: [][]byte{pack.Sign(s.genesis.Network, assert.Key(1))}}
	assert.NoError(t, s.Commit(assert.Must(s.Apply(block))))
}

func allPaths(v View) (paths []receipt.Path, err error) {
	for i := range testAssets {
		key := receipt.AssetKey(fmt.Sprint(i))
		if _, exists := row.GetCurrent(v, fmt.Sprint(i)); exists != tree.Has(v, key) {
			return nil, fmt.Errorf("the tree and the store disagree on asset %d", i)
		}
		paths = append(paths, tree.Prove(v, key))
	}
	return paths, nil
}

func TestProofsAreTheSameWhereverThePagesAre(t *testing.T) {
	// The first writes its pages with every block, the second now and then, and the third never.
	states := []*testState{newTestState(t, 1), newTestState(t, 16<<10), newTestState(t, 0)}
	writes := make([]int, len(states))
	for block := range 60 {
		for i, s := range states {
			s.commitRandom(t)
			if block%7 == 6 {
				assert.NoError(t, s.reopen())
			}
			if s.Head().pages.leaves == 0 {
				writes[i]++
			}
			assert.Equal(t, s.Head().Commitment.Hash(), states[0].Head().Commitment.Hash())
			assert.DeepEqual(t, assert.Must(Read(s.Store, allPaths)), assert.Must(Read(states[0].Store, allPaths)))
		}
	}
	if writes[0] != 60 || writes[1] == 0 || writes[1] > 30 || writes[2] != 0 {
		t.Errorf("the pages were written %v times", writes)
	}
}

func TestAReaderKeepsThePagesOfItsBlock(t *testing.T) {
	s := newTestState(t, 16<<10)
	s.commitRandom(t)
	assert.Must(Read(s.Store, func(v View) ([]receipt.Path, error) {
		before := assert.Must(allPaths(v))
		for range 30 {
			s.commitRandom(t)
		}
		assert.DeepEqual(t, assert.Must(allPaths(v)), before)
		return before, nil
	}))
}

func TestPendingLeavesAreAKeyAndAValueEachAndAreChecked(t *testing.T) {
	s := newTestState(t, 0)
	s.commitRandom(t)
	counter := row.Counters.Key().Name("n").Number(1)
	leaf, key := receipt.LeafOf(receipt.RowKey(counter), row.Key{}.Number(11)), []byte("T\x00\x00\x00\x00\x00\x00\x00\x01")
	value, _, err := s.db.Get(key)
	assert.NoError(t, err)
	assert.Contains(t, string(value), string(leaf.Key[:])+string(leaf.Value[:]))
	assert.NoError(t, s.db.UpdateSync(context.Background(), func(b *store.Batch) { b.Set(key, value[leafBytes:]) }))
	assert.Equal(t, errors.Is(s.reopen(), store.ErrDamaged), true)
}
