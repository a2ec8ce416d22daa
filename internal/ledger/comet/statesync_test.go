package comet

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/evidence"
	sm "github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/types"
	"github.com/klauspost/compress/s2"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// commitAs commits one op for a node, and waits for the block that proves it.
func commitAs(t testing.TB, e *Engine, node string, key ed25519.PrivateKey, entry machine.Entry) {
	t.Helper()
	next := assert.Must(e.State.NextOp(node, 1))
	entry.Admin, entry.User = true, "u"
	pack := machine.Pack{Node: node, Epoch: 1, First: next, Entries: [][]byte{entry.Append(nil)}}
	assert.Eventually(t, "consensus runs", e.inConsensus)
	assert.Equal(t, e.Broadcast(pack.Sign(e.Genesis.Network, key)), true)
	assert.Eventually(t, "the op is committed and proven", func() bool {
		taken := assert.Must(e.State.NextOp(node, 1)) > next
		head := e.State.Head()
		block, err := e.Block(head.Height)
		return taken && err == nil && block.AppHash == head.Commitment.Hash()
	})
}

// manifestOf describes the state of an idle engine.
func manifestOf(e *Engine) manifest {
	return assert.Must(state.Read(e.State, func(v state.View) (manifest, error) { return e.newManifest(e.services.Load(), v, v.Height-1) }))
}

func verify(e *Engine, m manifest) (*startingPoint, error) {
	return verifyManifest(context.Background(), assert.Must(json.Marshal(m)), e.Genesis, receipt.Trust{})
}

// runningAlone is the only validator of a network, with an asset.
func runningAlone(t testing.TB) *Engine {
	key := assert.Key(1)
	genesis := assert.Must(op.NewGenesis([]op.Card{op.Card{Member: "a", Node: "a"}.Sign(key, key)}, time.Now()))
	e := newEngine(t, t.TempDir(), genesis, key)
	assert.NoError(t, e.Start())
	commitAs(t, e, "a", key, machine.Entry{Op: op.Create, Subject: "first"})
	return e
}

func TestAManifestGivesTheStateThatCometBFTHad(t *testing.T) {
	t.Parallel()
	a := runningAlone(t)
	sameTurns := func() {
		t.Helper()
		var start *startingPoint
		var live sm.State
		assert.Eventually(t, "both are of one height", func() bool {
			start, live = assert.Must(verify(a, manifestOf(a))), assert.Must(a.services.Load().states.Load())
			return start.Proof.Height == live.LastBlockHeight
		})
		assert.DeepEqual(t, start.state.Validators.Validators, live.LastValidators.Validators)
		assert.DeepEqual(t, start.state.NextValidators.Validators, live.Validators.Validators)
		assert.Equal(t, start.state.NextValidators.GetProposer().Address.String(), live.Validators.GetProposer().Address.String())
		assert.DeepEqual(t, start.state.ConsensusParams, live.ConsensusParams)
	}
	sameTurns()
	for i := byte(2); i <= 3; i++ {
		key, name := assert.Key(i), fmt.Sprint("a", i)
		card := op.Card{Member: "a", Node: name}.Sign(a.Key, key)
		change := op.NodeChange{Network: a.Genesis.Network, Member: "a", Serial: uint64(i - 1), Add: &card}.Sign(a.Key)
		commitAs(t, a, "a", a.Key, machine.Entry{Op: machine.ChangeNode, Body: assert.Must(json.Marshal(change))})
		added := newEngine(t, t.TempDir(), a.Genesis, key)
		assert.NoError(t, SetTrust(added.Dir, new(manifestOf(a).Proof).Trust(a.Genesis.Network)))
		assert.NoError(t, added.Start())
		added.AddPeers([]Peer{{Key: op.PublicKeyOf(a.Key), Consensus: a.Addr()}})
		assert.Eventually(t, "it has joined", added.inConsensus)
		commitAs(t, a, name, key, machine.Entry{Op: machine.Ready})
		sameTurns() // The proof is the header that hands over.
		for n := range 2 {
			commitAs(t, a, "a", a.Key, machine.Entry{Op: op.Create, Subject: fmt.Sprint(name, "-", n)})
			sameTurns()
		}
	}
}

func TestAnAlteredManifestIsRefused(t *testing.T) {
	t.Parallel()
	e := runningAlone(t)
	for name, alter := range map[string]func(*manifest){
		"the app hash":        func(m *manifest) { m.Proof.AppHash[0] ^= 1 },
		"the time":            func(m *manifest) { m.Last.Time = m.Last.Time.Add(-time.Hour) },
		"the height":          func(m *manifest) { m.Last.Height-- },
		"a made-up change":    func(m *manifest) { m.Changes = []receipt.Block{m.Proof} },
		"the block":           func(m *manifest) { m.Block[len(m.Block)-1] ^= 1 },
		"no block":            func(m *manifest) { m.Block = nil },
		"the votes":           func(m *manifest) { m.Commit[len(m.Commit)-1] ^= 1 },
		"the next power":      func(m *manifest) { m.NextValidators[0].Power++ },
		"no next validators":  func(m *manifest) { m.NextValidators = nil },
		"the next validators": func(m *manifest) { m.NextValidators[0].Key = op.PublicKeyOf(assert.Key(9)) },
	} {
		m := manifestOf(e)
		assert.Must(verify(e, m))
		alter(&m)
		if _, err := verify(e, m); err == nil {
			t.Errorf("%s: it passes", name)
		}
	}
}

func TestAStateSyncThatACrashCutShortIsFinished(t *testing.T) {
	t.Parallel()
	source := runningAlone(t)
	m := manifestOf(source)
	start := assert.Must(verify(source, m))
	for _, imported := range []bool{false, true} {
		e := newEngine(t, t.TempDir(), source.Genesis, assert.Key(2))
		path := filepath.Join(e.Dir, manifestFile)
		assert.NoError(t, os.WriteFile(path, assert.Must(json.Marshal(m)), 0o600))
		want := int64(0)
		if imported {
			want = m.Proof.Height
			assert.Must(state.Read(source.State, func(v state.View) (bool, error) { return true, e.State.Import(v.Export, start.trusted()) }))
		}
		assert.NoError(t, e.Start())
		assert.Eventually(t, "it runs", func() bool { return e.services.Load() != nil || e.Failure() != nil })
		assert.NoError(t, e.Failure())
		assert.Equal(t, e.State.Head().Height, want)
		assert.Equal(t, os.IsNotExist(os.Remove(path)), true)
	}
}

func TestEvidenceFromBeforeTheFirstBlockGetsNoVoteAndStopsNothing(t *testing.T) {
	t.Parallel()
	source := runningAlone(t)
	e := newEngine(t, t.TempDir(), source.Genesis, assert.Key(2))
	start := assert.Must(verify(source, manifestOf(source)))
	assert.NoError(t, e.startFrom(start))
	s := &services{}
	assert.NoError(t, s.openStores(e, openUnverified))
	defer s.db.Close()
	pool := evidencePool{assert.Must(evidence.NewPool(s.db.part("e"), s.states, s.blocks)), s.blocks}
	for height, checkable := range map[int64]bool{start.Last.Height: false, start.Proof.Height: true} {
		forged := assert.Must(types.NewMockDuplicateVoteEvidence(height, time.Now(), e.Genesis.Network))
		assert.Equal(t, pool.CheckEvidence(types.EvidenceList{forged}) != nil, checkable)
		proposal := &abci.RequestProcessProposal{Misbehavior: forged.ABCI()}
		a := &app{Engine: e, blocks: s.blocks, executor: executor{state: e.State}}
		assert.Equal(t, assert.Must(a.ProcessProposal(t.Context(), proposal)).IsAccepted(), checkable)
		a.executor.wait()
	}
}

func TestTheLayoutOfASnapshotStream(t *testing.T) {
	var compressed bytes.Buffer
	w := newStreamWriter(&compressed)
	assert.NoError(t, w.field([]byte("{}")))
	assert.NoError(t, w.row(row.ValidatorChanges.Key().Number(7), nil))
	assert.NoError(t, w.Close())
	assert.Equal(t, hex.EncodeToString(assert.Must(io.ReadAll(s2.NewReader(&compressed)))), "027b7d"+"09620000000000000007"+"00")
}

// FuzzSnapshotStream reads any bytes as rows, and expects those that it finds to be written the same way again.
func FuzzSnapshotStream(f *testing.F) {
	f.Add([]byte("\x01a\x02bc\x01d\x00"))
	f.Add([]byte("\x01a\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, plain []byte) {
		read := func(in io.Reader, visit func(key, value []byte) error) (rows []string, err error) {
			err = newStreamReader(in).rows(func(key, value []byte) error {
				rows = append(rows, string(key), string(value))
				return visit(key, value)
			})
			return rows, err
		}
		var compressed, again bytes.Buffer
		raw, rewritten := newStreamWriter(&compressed), newStreamWriter(&again)
		assert.Must(raw.Write(plain))
		assert.NoError(t, raw.Close())
		first, _ := read(&compressed, rewritten.row)
		assert.NoError(t, rewritten.Close())
		assert.DeepEqual(t, assert.Must(read(&again, func(_, _ []byte) error { return nil })), first)
	})
}

func FuzzManifest(f *testing.F) {
	e := runningAlone(f)
	good := manifestOf(e)
	f.Add(assert.Must(json.Marshal(good)))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if start, err := verifyManifest(t.Context(), encoded, e.Genesis, receipt.Trust{}); err == nil {
			assert.Equal(t, start.trusted(), state.Trusted{Height: good.Last.Height, Time: op.TimeOf(good.Last.Time), AppHash: good.Proof.AppHash})
		}
	})
}
